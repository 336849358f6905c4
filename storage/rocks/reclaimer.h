#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include <rocksdb/table_properties.h>

#include "storage/engine.h"
#include "storage/rocks/database.h"

namespace gyre::storage {

// Marks each table file that holds an erasure for compaction, until the erased rows are gone. The
// mark is durable, so the work resumes after a restart.
std::shared_ptr<rocksdb::TablePropertiesCollectorFactory> CompactErasuresPromptly();

// Gives back the space of erased rows and of trimmed journal rows, on a thread of its own.
class Reclaimer {
 public:
  explicit Reclaimer(const Database& database);

  void OnWritten(const Batch& batch);

 private:
  void Run(const std::stop_token& stop);
  void ReclaimRows(std::span<const KeySpan> spans);
  void ReclaimJournal(BatchNumber start);

  const Database& database_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<KeySpan> erased_;
  BatchNumber journal_start_ = 1;

  std::jthread thread_;
};

}  // namespace gyre::storage
