#include "storage/rocks/reclaimer.h"

#include <algorithm>
#include <string>
#include <utility>

#include <rocksdb/convenience.h>

#include "base/units.h"
#include "storage/keys.h"

namespace gyre::storage {
namespace {

constexpr std::string_view kAction = "free space in";

// A round flushes the memtables, so erasures that trickle in must share rounds.
constexpr Duration kRestBetweenRounds = 1s;

// Compacting one span can rewrite much of what lies around it. Below this share of all table bytes,
// garbage is left to the compactions that writes cause anyway.
constexpr double kWorthCompacting = 0.03;
// While erasures keep coming, it is cheaper to compact once, at their end.
constexpr double kWorthCompactingAtOnce = 0.5;

// Joins neighbours, so that a file across several of them lies wholly inside one.
std::vector<KeySpan> Coalesced(std::vector<KeySpan> spans) {
  std::ranges::sort(spans, {}, &KeySpan::begin);
  std::vector<KeySpan> joined;
  for (KeySpan& span : spans) {
    if (joined.empty() || joined.back().end < span.begin) {
      joined.push_back(std::move(span));
    } else {
      joined.back().end = std::max(joined.back().end, span.end);
    }
  }
  return joined;
}

}  // namespace

Reclaimer::Reclaimer(const Database& database) : database_(database), thread_([this] { Run(); }) {}

Reclaimer::~Reclaimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Reclaimer::OnWritten(const Batch& batch) {
  const std::lock_guard lock(mutex_);
  if (batch.erasures.empty() && batch.journal_start <= journal_start_) return;
  erased_.insert(erased_.end(), batch.erasures.begin(), batch.erasures.end());
  journal_start_ = batch.journal_start;
  wake_.notify_one();
}

void Reclaimer::Resume(std::span<const KeySpan> erased) {
  const std::lock_guard lock(mutex_);
  resumed_.insert(resumed_.end(), erased.begin(), erased.end());
  wake_.notify_one();
}

void Reclaimer::Run() {
  BatchNumber trimmed_to = 1;
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] {
      return stopping_ || !erased_.empty() || !resumed_.empty() || journal_start_ > trimmed_to;
    });
    if (stopping_) return;
    const std::vector<KeySpan> erased = Coalesced(std::exchange(erased_, {}));
    const bool has_new_garbage = !erased.empty() || !resumed_.empty();
    garbage_.insert(garbage_.end(), erased.begin(), erased.end());
    garbage_.insert(garbage_.end(), resumed_.begin(), resumed_.end());
    resumed_.clear();
    trimmed_to = journal_start_;

    lock.unlock();
    TrimJournal(trimmed_to);
    if (!erased.empty()) {
      // In this order, or the file that holds an erasure could be among those deleted.
      DeleteWholeFiles(erased);
      FlushMemtables();
    }
    lock.lock();

    if (wake_.wait_for(lock, kRestBetweenRounds, [this] { return stopping_.load(); })) return;
    const bool more_may_come = !erased_.empty();
    lock.unlock();
    if (has_new_garbage) CompactIfWorthwhile(more_may_come);
    lock.lock();
  }
}

// Files that lie wholly inside a span go at once, unread. Open cursors keep theirs.
void Reclaimer::DeleteWholeFiles(std::span<const KeySpan> spans) {
  std::vector<rocksdb::Slice> bounds;
  bounds.reserve(2 * spans.size());
  std::vector<rocksdb::RangePtr> ranges;
  ranges.reserve(spans.size());
  for (const KeySpan& span : spans) {
    ranges.emplace_back(&bounds.emplace_back(span.begin), &bounds.emplace_back(span.end));
  }
  database_.Require(kAction,
                    rocksdb::DeleteFilesInRanges(database_.get(), database_.rows(), ranges.data(),
                                                 ranges.size(), /*include_end=*/false));
}

// All of them, because any one keeps the logs, and the erased rows in those, from being deleted.
void Reclaimer::FlushMemtables() {
  rocksdb::FlushOptions options;
  options.allow_write_stall = true;  // Otherwise it waits for compactions, for however long.
  const rocksdb::Status status =
      database_->Flush(options, {database_.rows(), database_.records(), database_.journal()});
  // RocksDB refuses while it is behind with flushes of its own, which do as well.
  if (!status.IsTryAgain()) database_.Require(kAction, status);
}

void Reclaimer::CompactIfWorthwhile(bool more_may_come) {
  uint64_t garbage_bytes = 0;
  std::erase_if(garbage_, [&](const KeySpan& span) {
    const uint64_t bytes = FileBytesIn(span);
    garbage_bytes += bytes;
    return bytes == 0;
  });
  const double share = more_may_come ? kWorthCompactingAtOnce : kWorthCompacting;
  const uint64_t all_bytes = database_.RowsProperty(rocksdb::DB::Properties::kLiveSstFilesSize);
  if (garbage_bytes < share * all_bytes) return;

  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.allow_write_stall = true;
  options.canceled = &stopping_;
  for (const KeySpan& span : std::exchange(garbage_, {})) {
    if (FileBytesIn(span) == 0) continue;  // It went with an earlier one.
    const rocksdb::Slice begin(span.begin);
    const rocksdb::Slice end(span.end);
    const rocksdb::Status status = database_->CompactRange(options, database_.rows(), &begin, &end);
    if (stopping_) return;
    if (status.IsTryAgain()) {
      Resume({&span, 1});
    } else {
      database_.Require(kAction, status);
    }
  }
}

uint64_t Reclaimer::FileBytesIn(const KeySpan& span) const {
  const rocksdb::Range range(span.begin, span.end);
  uint64_t bytes = 0;
  database_.Require(kAction, database_->GetApproximateSizes(database_.rows(), &range, 1, &bytes));
  return bytes;
}

void Reclaimer::TrimJournal(BatchNumber start) {
  const std::string key = NumberKey(start);
  const rocksdb::Slice end(key);
  database_.Require(kAction, rocksdb::DeleteFilesInRange(database_.get(), database_.journal(),
                                                         nullptr, &end, /*include_end=*/false));
}

}  // namespace gyre::storage
