#include "storage/rocks/database.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <thread>

#include <fmt/core.h>
#include <rocksdb/cache.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/table_properties_collectors.h>
#include <spdlog/spdlog.h>

#include "base/text.h"
#include "storage/rocks/hashed_memtable.h"
#include "storage/rocks/wal_file_system.h"

namespace gyre::storage {
namespace {

constexpr int kMemtablesPerFamily = 3;

// With the value cache's third, these add up to the whole budget when every memtable is full.
struct MemoryShares {
  explicit MemoryShares(size_t total)
      : rows_memtable(std::min(total / 10, 256 * kMiB)),
        journal_memtable(rows_memtable / 4),
        records_memtable(rows_memtable / 16),
        block_cache(total - total / 3 -
                    kMemtablesPerFamily * (rows_memtable + journal_memtable + records_memtable)) {}

  size_t rows_memtable;
  size_t journal_memtable;
  size_t records_memtable;
  size_t block_cache;
};

// A flush or a compaction that fails leaves RocksDB serving reads, perhaps from damaged files.
class ExitOnBackgroundError final : public rocksdb::EventListener {
 public:
  explicit ExitOnBackgroundError(const Database& database) : database_(database) {}

  void OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* status) override {
    // Whoever asked for a write is told that it failed.
    if (reason == rocksdb::BackgroundErrorReason::kWriteCallback) return;
    database_.Require("reorganize", *status);
  }

 private:
  const Database& database_;
};

rocksdb::DBOptions DatabaseOptions(const DataDirectoryOptions& given, const MemoryShares& memory) {
  rocksdb::DBOptions options;
  // The default mode stops quietly at the first bad byte, and so forgets synced writes.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  // Bounds what a start replays, also for column families that fill slowly.
  options.max_total_wal_size = 2 * memory.rows_memtable;
  options.allow_concurrent_memtable_write = false;  // There is one writer.

  options.max_open_files = given.open_files;
  options.max_background_jobs =
      std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 2, 3, 8);
  // Otherwise a table's dirty pages go out all at once, ahead of the next batch's fsync.
  options.bytes_per_sync = kMiB;
  options.avoid_unnecessary_blocking_io = true;  // A cursor's end must not delete files itself.
  options.advise_random_on_open = false;         // Lets the kernel read ahead of a scan.
  options.max_manifest_file_size = 16 * kMiB;

  options.info_log_level = rocksdb::InfoLogLevel::WARN_LEVEL;
  options.max_log_file_size = 4 * kMiB;
  options.keep_log_file_num = 3;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  return options;
}

rocksdb::ColumnFamilyOptions FamilyOptions(size_t memtable_bytes,
                                           const rocksdb::BlockBasedTableOptions& table) {
  rocksdb::ColumnFamilyOptions options;
  options.write_buffer_size = memtable_bytes;
  options.max_write_buffer_number = kMemtablesPerFamily;
  options.level_compaction_dynamic_level_bytes = true;
  options.compression = rocksdb::kNoCompression;
  // A slow disk batch holds up every range, so reads pay for a backlog long before writes do.
  options.level0_slowdown_writes_trigger = 64;
  options.level0_stop_writes_trigger = 128;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

// In the order of Database's accessors.
std::vector<rocksdb::ColumnFamilyDescriptor> Families(const MemoryShares& memory) {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(memory.block_cache, /*num_shard_bits=*/2);
  table.block_size = 8 * kKiB;
  table.checksum = rocksdb::kXXH3;
  // Indexes and filters count toward the budget, in pieces small enough to evict and reload.
  table.cache_index_and_filter_blocks = true;
  table.pin_l0_filter_and_index_blocks_in_cache = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;

  rocksdb::ColumnFamilyOptions records = FamilyOptions(memory.records_memtable, table);

  // Its keys only rise, so its files never overlap: they sink without being rewritten, and are
  // deleted whole.
  rocksdb::ColumnFamilyOptions journal = FamilyOptions(memory.journal_memtable, table);
  journal.level0_file_num_compaction_trigger = 1;

  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(/*bits_per_key=*/10));
  table.partition_filters = true;
  rocksdb::ColumnFamilyOptions rows = FamilyOptions(memory.rows_memtable, table);
  rows.memtable_factory = NewHashedMemtableFactory(memory.rows_memtable);
  rows.bottommost_compression = rocksdb::kLZ4Compression;
  // Long stretches of deleted keys slow scans down and hold space.
  rows.table_properties_collector_factories.push_back(rocksdb::NewCompactOnDeletionCollectorFactory(
      /*sliding_window_size=*/32'768, /*deletion_trigger=*/24'576));

  return {{rocksdb::kDefaultColumnFamilyName, rows}, {"records", records}, {"journal", journal}};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& path,
                                                         const DataDirectoryOptions& options,
                                                         bool create) {
  std::unique_ptr<Database> database(new Database(path));
  const MemoryShares memory(options.memory_bytes);
  rocksdb::DBOptions db_options = DatabaseOptions(options, memory);
  database->env_ = rocksdb::NewCompositeEnv(NewWalFileSystem());
  db_options.env = database->env_.get();
  db_options.create_if_missing = create;
  db_options.create_missing_column_families = create;
  db_options.listeners.push_back(std::make_shared<ExitOnBackgroundError>(*database));

  rocksdb::DB* db = nullptr;
  const rocksdb::Status status =
      rocksdb::DB::Open(db_options, path, Families(memory), &database->families_, &db);
  database->db_.reset(db);
  if (!status.ok()) return database->Explain("open", status);
  return database;
}

Database::~Database() {
  for (rocksdb::ColumnFamilyHandle* family : families_) db_->DestroyColumnFamilyHandle(family);
}

rocksdb::Options Database::BulkTableOptions() const {
  rocksdb::Options options = db_->GetOptions(rows());
  // The disk thread writes these while clients wait. Compaction compresses them in time.
  options.bottommost_compression = rocksdb::kNoCompression;
  return options;
}

uint64_t Database::RowsProperty(const std::string& name) const {
  uint64_t value = 0;
  db_->GetIntProperty(rows(), name, &value);
  return value;
}

absl::Status Database::Explain(std::string_view action, const rocksdb::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  const std::string cause = fmt::format("cannot {} the data in {}: {}.", action,
                                        Printable(path_.native()), status.ToString());
  // A file or a column family that has gone is reported as an invalid argument.
  if (status.IsCorruption() || status.IsPathNotFound() || status.IsInvalidArgument()) {
    return absl::DataLossError(fmt::format("{} It is damaged. {}", cause, kReplaceNodeAdvice));
  }
  if (status.IsNoSpace()) {
    return absl::ResourceExhaustedError(cause + " Free some space, then start gyred again.");
  }
  return absl::UnavailableError(cause +
                                " Fix that and start gyred again. If the disk is failing, start "
                                "gyred on an empty directory elsewhere and run `gyre replace`.");
}

void Database::Require(std::string_view action, const rocksdb::Status& status) const {
  if (status.ok()) return;
  spdlog::critical("{}", MessageOf(Explain(action, status)));
  spdlog::default_logger()->flush();
  std::_Exit(EXIT_FAILURE);
}

}  // namespace gyre::storage
