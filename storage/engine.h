#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

namespace gyre::storage {

// Counts a data directory's disk batches from 1, across restarts.
using BatchNumber = uint64_t;

// Small values by name.
using Records = std::map<std::string, std::string, std::less<>>;

// Ends every message about a damaged data directory.
inline constexpr std::string_view kReplaceNodeAdvice =
    "This node must not serve from it again. Move the directory aside, start gyred on an empty "
    "one, and run `gyre replace` to copy its ranges from the other replicas.";

// Rows in key order, as they were when the cursor was made. Any one thread may use it.
class Cursor {
 public:
  virtual ~Cursor() = default;

  virtual bool Valid() const = 0;
  virtual void Next() = 0;
  virtual std::string_view key() const = 0;  // Both are valid until Next.
  virtual std::string_view value() const = 0;
};

// The keys from `begin` up to, but not including, `end`.
struct KeySpan {
  std::string begin;
  std::string end;
};

// Changes that reach the disk together or not at all. They apply in the order of these fields.
struct Batch {
  struct Row {
    std::string_view key;
    std::string_view value;  // Empty deletes the key.
  };
  using Run = std::vector<Row>;

  // The one exception: a crash may keep any of the runs without the rest. Each holds present rows
  // that ascend, in a span where no row has ever been.
  std::vector<Run> runs;
  std::vector<Row> writes;  // Of distinct keys.
  // Nothing is ever written to these again.
  std::vector<KeySpan> erasures;
  Records records;

  BatchNumber number = 0;
  std::string journal_row;
  // The journal's rows below this one will not be read again.
  BatchNumber journal_start = 0;
};

struct Usage {
  uint64_t keys = 0;
  uint64_t bytes = 0;
  uint64_t free_bytes = 0;  // On the file system.
};

// Ordered rows, named records and a journal, on disk: RocksDB in gyred, and memory in the
// simulator. Reads have no errors: an engine that cannot read ends the process.
class Engine {
 public:
  virtual ~Engine() = default;

  // Applies the batches in order, and returns once they are fsynced. One thread writes, while
  // others read. After an error nobody knows what the disk holds, and the process must end.
  virtual absl::Status WriteAll(std::span<const Batch* const> batches) = 0;
  absl::Status Write(const Batch& batch) { return WriteAll(std::array{&batch}); }

  // Names spans that were erased before this start. An engine that frees their space in the
  // background may have been stopped before it was done.
  virtual void Reclaim(std::span<const KeySpan> /*erased*/) {}

  // Leaves `value` empty if there is no such row.
  virtual void Read(std::string_view key, std::string& value) const = 0;
  // The cursor must not outlive the engine.
  virtual std::unique_ptr<Cursor> Scan(KeySpan span) const = 0;
  virtual Records ReadRecords() const = 0;
  // False if the journal has no such row.
  virtual bool ReadJournal(BatchNumber number, std::string& row) const = 0;

  // Estimates, which count rows only.
  virtual Usage usage() const = 0;
};

}  // namespace gyre::storage
