#include "tests/support/memory_engine.h"

#include <utility>
#include <vector>

#include "base/check.h"

namespace gyre::storage {
namespace {

class CopiedCursor final : public Cursor {
 public:
  using Rows = std::vector<std::pair<std::string, std::string>>;

  explicit CopiedCursor(Rows rows) : rows_(std::move(rows)) {}

  bool Valid() const override { return index_ < rows_.size(); }
  void Next() override { ++index_; }
  std::string_view key() const override { return rows_.at(index_).first; }
  std::string_view value() const override { return rows_.at(index_).second; }

 private:
  const Rows rows_;
  size_t index_ = 0;
};

}  // namespace

absl::Status MemoryEngine::WriteAll(std::span<const Batch* const> batches) {
  for (const Batch* batch : batches) WriteOne(*batch);
  return absl::OkStatus();
}

void MemoryEngine::WriteOne(const Batch& batch) {
  WriteOnlyRuns(batch);
  for (const Batch::Row& row : batch.writes) WriteRow(row);
  for (const KeySpan& span : batch.erasures) {
    for (auto row = rows_.lower_bound(span.begin); row != rows_.end() && row->first < span.end;) {
      row_bytes_ -= row->first.size() + row->second.size();
      row = rows_.erase(row);
    }
  }
  for (const auto& [name, value] : batch.records) records_[name] = value;

  GYRE_CHECK(journal_.emplace(batch.number, batch.journal_row).second);
  journal_.erase(journal_.begin(), journal_.lower_bound(batch.journal_start));
}

void MemoryEngine::WriteOnlyRuns(const Batch& batch) {
  for (const Batch::Run& run : batch.runs) {
    GYRE_CHECK(rows_.lower_bound(run.front().key) == rows_.upper_bound(run.back().key));
    for (const Batch::Row& row : run) WriteRow(row);
  }
}

void MemoryEngine::WriteRow(const Batch::Row& row) {
  auto found = rows_.lower_bound(row.key);
  if (found != rows_.end() && found->first == row.key) {
    row_bytes_ -= row.key.size() + found->second.size();
    found = rows_.erase(found);
  }
  if (row.value.empty()) return;
  rows_.emplace_hint(found, row.key, row.value);
  row_bytes_ += row.key.size() + row.value.size();
}

void MemoryEngine::Read(std::string_view key, std::string& value) const {
  const auto found = rows_.find(key);
  value = found == rows_.end() ? std::string_view() : std::string_view(found->second);
}

std::unique_ptr<Cursor> MemoryEngine::Scan(KeySpan span) const {
  return std::make_unique<CopiedCursor>(
      CopiedCursor::Rows(rows_.lower_bound(span.begin), rows_.lower_bound(span.end)));
}

bool MemoryEngine::ReadJournal(BatchNumber number, std::string& row) const {
  const auto found = journal_.find(number);
  if (found == journal_.end()) return false;
  row = found->second;
  return true;
}

Usage MemoryEngine::usage() const { return {rows_.size(), row_bytes_, free_bytes_}; }

size_t MemoryEngine::journal_bytes() const {
  size_t bytes = 0;
  for (const auto& [number, row] : journal_) bytes += row.size();
  return bytes;
}

}  // namespace gyre::storage
