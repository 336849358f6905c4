#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "storage/engine.h"

namespace gyre::storage {

// A disk in memory, for one thread. It outlives the stores that are opened on it, so a crash is a
// batch that is never written. A copy is a cloned disk.
class MemoryEngine final : public Engine {
 public:
  absl::Status WriteAll(std::span<const Batch* const> batches) override;
  // What a crash in the middle of Write can leave.
  void WriteOnlyRuns(const Batch& batch);

  void Read(std::string_view key, std::string& value) const override;
  std::unique_ptr<Cursor> Scan(KeySpan span) const override;
  Records ReadRecords() const override { return records_; }
  bool ReadJournal(BatchNumber number, std::string& row) const override;
  Usage usage() const override;  // Exact.

  void set_free_bytes(uint64_t bytes) { free_bytes_ = bytes; }
  size_t journal_bytes() const;

 private:
  void WriteOne(const Batch& batch);
  void WriteRow(const Batch::Row& row);

  std::map<std::string, std::string, std::less<>> rows_;
  uint64_t row_bytes_ = 0;
  Records records_;
  std::map<BatchNumber, std::string> journal_;
  uint64_t free_bytes_ = uint64_t{1} << 40;
};

}  // namespace gyre::storage
