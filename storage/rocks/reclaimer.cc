#include "storage/rocks/reclaimer.h"

#include <string>
#include <utility>

#include <rocksdb/convenience.h>

#include "base/units.h"
#include "storage/keys.h"

namespace gyre::storage {
namespace {

// Each round flushes the memtable, so erasures that trickle in must share rounds.
constexpr Duration kRestBetweenRounds = 2s;

class ErasureDetector final : public rocksdb::TablePropertiesCollector {
 public:
  rocksdb::Status AddUserKey(const rocksdb::Slice& /*key*/, const rocksdb::Slice& /*value*/,
                             rocksdb::EntryType type, rocksdb::SequenceNumber /*seq*/,
                             uint64_t /*file_size*/) override {
    found_ = found_ || type == rocksdb::kEntryRangeDeletion;
    return rocksdb::Status::OK();
  }

  bool NeedCompact() const override { return found_; }

  rocksdb::Status Finish(rocksdb::UserCollectedProperties* /*properties*/) override { return {}; }
  rocksdb::UserCollectedProperties GetReadableProperties() const override { return {}; }
  const char* Name() const override { return "gyre.ErasureDetector"; }

 private:
  bool found_ = false;
};

class ErasureDetectorFactory final : public rocksdb::TablePropertiesCollectorFactory {
 public:
  rocksdb::TablePropertiesCollector* CreateTablePropertiesCollector(Context /*context*/) override {
    return new ErasureDetector;
  }

  const char* Name() const override { return "gyre.ErasureDetectorFactory"; }
};

}  // namespace

std::shared_ptr<rocksdb::TablePropertiesCollectorFactory> CompactErasuresPromptly() {
  return std::make_shared<ErasureDetectorFactory>();
}

Reclaimer::Reclaimer(const Database& database)
    : database_(database), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Reclaimer::OnWritten(const Batch& batch) {
  const std::lock_guard lock(mutex_);
  if (batch.erasures.empty() && batch.journal_start <= journal_start_) return;
  erased_.insert(erased_.end(), batch.erasures.begin(), batch.erasures.end());
  journal_start_ = batch.journal_start;
  wake_.notify_one();
}

void Reclaimer::Run(const std::stop_token& stop) {
  BatchNumber reclaimed_start = 1;
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return !erased_.empty() || journal_start_ > reclaimed_start; };
  while (wake_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    const std::vector<KeySpan> erased = std::exchange(erased_, {});
    reclaimed_start = journal_start_;
    lock.unlock();
    if (!erased.empty()) ReclaimRows(erased);
    ReclaimJournal(reclaimed_start);
    lock.lock();
    wake_.wait_for(lock, stop, kRestBetweenRounds, [] { return false; });
  }
}

void Reclaimer::ReclaimRows(std::span<const KeySpan> spans) {
  // Files that lie wholly inside a span go at once, unread. Open cursors keep theirs.
  std::vector<rocksdb::Slice> bounds;
  bounds.reserve(2 * spans.size());
  std::vector<rocksdb::RangePtr> ranges;
  ranges.reserve(spans.size());
  for (const KeySpan& span : spans) {
    ranges.emplace_back(&bounds.emplace_back(span.begin), &bounds.emplace_back(span.end));
  }
  database_.Require("free space in",
                    rocksdb::DeleteFilesInRanges(database_.get(), database_.rows(), ranges.data(),
                                                 ranges.size(), /*include_end=*/false));

  // Once the erasures are in a file, compaction takes them through the rest.
  rocksdb::FlushOptions flush;
  flush.wait = false;
  flush.allow_write_stall = true;
  database_.Require("free space in", database_->Flush(flush, database_.rows()));
}

void Reclaimer::ReclaimJournal(BatchNumber start) {
  const std::string key = NumberKey(start);
  const rocksdb::Slice end(key);
  database_.Require("trim", rocksdb::DeleteFilesInRange(database_.get(), database_.journal(),
                                                        nullptr, &end, /*include_end=*/false));
}

}  // namespace gyre::storage
