#pragma once

#include <string_view>

#include <absl/status/status.h>

namespace gyre::storage {

// Rows in key order, as they were when the cursor was made. Any one thread may use it.
class Cursor {
 public:
  virtual ~Cursor() = default;

  virtual bool Valid() const = 0;
  virtual void Next() = 0;
  virtual std::string_view key() const = 0;  // Both are valid until Next.
  virtual std::string_view value() const = 0;
};

// Changes that reach the disk together or not at all.
struct Batch {};

// An ordered map on disk: RocksDB in gyred, and memory in the simulator.
class Engine {
 public:
  virtual ~Engine() = default;

  // Returns once the batch is fsynced. One thread writes, while others read. After an error nobody
  // knows what the disk holds, and the process must end.
  virtual absl::Status Write(const Batch& batch) = 0;
};

}  // namespace gyre::storage
