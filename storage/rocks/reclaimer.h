#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "storage/engine.h"
#include "storage/rocks/database.h"

namespace gyre::storage {

// Gives back the space of erased rows and of trimmed journal rows, on a thread of its own.
class Reclaimer {
 public:
  explicit Reclaimer(const Database& database);
  ~Reclaimer();

  void OnWritten(const Batch& batch);
  // For spans that were erased before this start.
  void Resume(std::span<const KeySpan> erased);

 private:
  void Run();
  void DeleteWholeFiles(std::span<const KeySpan> spans);
  void FlushMemtables();
  void CompactIfWorthwhile(bool more_may_come);
  uint64_t FileBytesIn(const KeySpan& span) const;
  void TrimJournal(BatchNumber start);

  const Database& database_;
  std::vector<KeySpan> garbage_;  // Erased, and maybe still in files. Only for the thread.

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> stopping_ = false;
  std::vector<KeySpan> erased_;
  std::vector<KeySpan> resumed_;
  BatchNumber journal_start_ = 1;

  std::thread thread_;
};

}  // namespace gyre::storage
