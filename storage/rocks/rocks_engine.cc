#include "storage/rocks/rocks_engine.h"

#include <algorithm>
#include <future>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/write_batch.h>

#include "base/check.h"
#include "storage/keys.h"
#include "storage/rocks/database.h"
#include "storage/rocks/reclaimer.h"

namespace gyre::storage {
namespace {

// From this size a run is cheaper as a table file of its own than through the WAL and a memtable.
constexpr size_t kSmallestIngestedRun = 256 * kKiB;
// Each file has an fsync of its own, and these overlap.
constexpr size_t kTableWriters = 4;
constexpr size_t kLargestKeptWriteBatch = 4 * kMiB;

size_t SizeOf(const Batch::Run& run) {
  size_t bytes = 0;
  for (const Batch::Row& row : run) bytes += row.key.size() + row.value.size();
  return bytes;
}

class RocksCursor final : public Cursor {
 public:
  RocksCursor(const Database& database, rocksdb::ColumnFamilyHandle* family, KeySpan span)
      : database_(database), span_(std::move(span)), begin_(span_.begin), end_(span_.end) {
    rocksdb::ReadOptions options;
    options.iterate_lower_bound = &begin_;
    options.iterate_upper_bound = &end_;
    options.fill_cache = false;  // A copy reads each block once, and must not evict the hot ones.
    iterator_.reset(database->NewIterator(options, family));
    iterator_->Seek(begin_);
    RequireNoError();
  }

  bool Valid() const override { return iterator_->Valid(); }

  void Next() override {
    iterator_->Next();
    RequireNoError();
  }

  std::string_view key() const override { return iterator_->key().ToStringView(); }
  std::string_view value() const override { return iterator_->value().ToStringView(); }

 private:
  // An error must never pass for the end of the rows.
  void RequireNoError() const {
    if (!iterator_->Valid()) database_.Require("read", iterator_->status());
  }

  const Database& database_;
  const KeySpan span_;
  const rocksdb::Slice begin_;
  const rocksdb::Slice end_;
  std::unique_ptr<rocksdb::Iterator> iterator_;
};

class RocksEngine final : public Engine {
 public:
  RocksEngine(Descriptor lock, std::unique_ptr<Database> database, std::filesystem::path incoming)
      : lock_(std::move(lock)),
        owned_database_(std::move(database)),
        database_(*owned_database_),
        incoming_(std::move(incoming)),
        bulk_options_(database_.BulkTableOptions()),
        reclaimer_(database_) {}

  absl::Status WriteAll(std::span<const Batch* const> batches) override {
    for (const Batch* batch : batches) {
      const rocksdb::Status status = WriteRuns(batch->runs);
      if (!status.ok()) return database_.Explain("write", status);
      AddAtomicPart(*batch);
    }
    if (const rocksdb::Status status = Sync(); !status.ok())
      return database_.Explain("write", status);
    for (const Batch* batch : batches) reclaimer_.OnWritten(*batch);
    return absl::OkStatus();
  }

  void Reclaim(std::span<const KeySpan> erased) override { reclaimer_.Resume(erased); }

  void Read(std::string_view key, std::string& value) const override {
    if (!Get(database_.rows(), key, value)) value.clear();
  }

  std::unique_ptr<Cursor> Scan(KeySpan span) const override {
    return std::make_unique<RocksCursor>(database_, database_.rows(), std::move(span));
  }

  Records ReadRecords() const override {
    Records records;
    for (RocksCursor all(database_, database_.records(), {"", "\xff"}); all.Valid(); all.Next()) {
      records.emplace(all.key(), all.value());
    }
    return records;
  }

  bool ReadJournal(BatchNumber number, std::string& row) const override {
    return Get(database_.journal(), NumberKey(number), row);
  }

  Usage usage() const override {
    using Properties = rocksdb::DB::Properties;
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(database_.path(), error);
    return {.keys = database_.RowsProperty(Properties::kEstimateNumKeys),
            .bytes = database_.RowsProperty(Properties::kLiveSstFilesSize) +
                     database_.RowsProperty(Properties::kCurSizeAllMemTables),
            .free_bytes = error ? 0 : space.available};
  }

 private:
  bool Get(rocksdb::ColumnFamilyHandle* family, std::string_view key, std::string& value) const {
    const rocksdb::Status status = database_->Get(rocksdb::ReadOptions(), family, key, &value);
    if (status.IsNotFound()) return false;
    database_.Require("read", status);
    return true;
  }

  // Ingests the large runs, and adds the small ones to the write batch. A run lies in a span that
  // has never had a row, so its file overlaps no memtable and usually sinks to the last level.
  rocksdb::Status WriteRuns(const std::vector<Batch::Run>& runs) {
    std::vector<const Batch::Run*> large;
    std::vector<std::string> files;
    for (const Batch::Run& run : runs) {
      if (SizeOf(run) < kSmallestIngestedRun) {
        for (const Batch::Row& row : run) Add(row);
      } else {
        large.push_back(&run);
        files.push_back(incoming_ / fmt::format("{}.sst", ++last_incoming_));
      }
    }
    if (files.empty()) return rocksdb::Status::OK();

    const auto write_share = [&](size_t first) {
      rocksdb::Status status;
      for (size_t i = first; i < files.size() && status.ok(); i += kTableWriters) {
        status = WriteTable(*large[i], files[i]);
      }
      return status;
    };
    std::vector<std::future<rocksdb::Status>> writers;
    for (size_t first = 0; first < std::min(files.size(), kTableWriters); ++first) {
      writers.push_back(std::async(std::launch::async, write_share, first));
    }
    for (std::future<rocksdb::Status>& writer : writers) {
      if (rocksdb::Status status = writer.get(); !status.ok()) return status;
    }

    rocksdb::IngestExternalFileOptions options;
    options.move_files = true;
    options.write_global_seqno = false;
    return database_->IngestExternalFile(database_.rows(), files, options);
  }

  rocksdb::Status WriteTable(const Batch::Run& run, const std::string& path) const {
    rocksdb::SstFileWriter writer(rocksdb::EnvOptions(), bulk_options_, database_.rows());
    rocksdb::Status status = writer.Open(path);
    for (auto row = run.begin(); status.ok() && row != run.end(); ++row) {
      status = writer.Put(row->key, row->value);
    }
    return status.ok() ? writer.Finish() : status;
  }

  void AddAtomicPart(const Batch& batch) {
    for (const Batch::Row& row : batch.writes) Add(row);
    for (const KeySpan& span : batch.erasures) {
      Added(write_batch_.DeleteRange(database_.rows(), span.begin, span.end));
    }
    for (const auto& [name, value] : batch.records) {
      Added(write_batch_.Put(database_.records(), name, value));
    }
    Added(write_batch_.Put(database_.journal(), NumberKey(batch.number), batch.journal_row));
  }

  rocksdb::Status Sync() {
    rocksdb::WriteOptions options;
    options.sync = true;
    rocksdb::Status status = database_->Write(options, &write_batch_);
    if (write_batch_.GetDataSize() > kLargestKeptWriteBatch) write_batch_ = rocksdb::WriteBatch();
    write_batch_.Clear();
    return status;
  }

  void Add(const Batch::Row& row) {
    Added(row.value.empty() ? write_batch_.Delete(database_.rows(), row.key)
                            : write_batch_.Put(database_.rows(), row.key, row.value));
  }

  // A write batch refuses only what is gigabytes long.
  static void Added(const rocksdb::Status& status) { GYRE_CHECK(status.ok()); }

  const Descriptor lock_;
  const std::unique_ptr<Database> owned_database_;
  const Database& database_;
  const std::filesystem::path incoming_;  // For table files on their way in.
  const rocksdb::Options bulk_options_;
  uint64_t last_incoming_ = 0;
  rocksdb::WriteBatch write_batch_;
  Reclaimer reclaimer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> OpenRocksEngine(const std::filesystem::path& path,
                                                        const DataDirectoryOptions& options,
                                                        bool create, Descriptor lock) {
  absl::StatusOr<std::unique_ptr<Database>> database = Database::Open(path, options, create);
  if (!database.ok()) return database.status();

  const std::filesystem::path incoming = path / "incoming";
  std::error_code error;
  std::filesystem::remove_all(incoming, error);
  if (!error) std::filesystem::create_directory(incoming, error);
  if (error) return (*database)->Explain("open", rocksdb::Status::IOError(error.message()));

  return std::make_unique<RocksEngine>(std::move(lock), *std::move(database), incoming);
}

}  // namespace gyre::storage
