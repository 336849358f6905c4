#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "base/units.h"
#include "gyre/types.h"

namespace gyre::transfer {

struct LoaderOptions {
  // A batch ends with the item that reaches either. Larger ones give each range more to do in one
  // request, and cost memory.
  size_t batch_items = 20'000;
  size_t batch_bytes = 8 * kMiB;
  // How long a batch that is not full waits for more.
  Duration linger = 500ms;
  // How long it goes on trying while not one item is written, and how long it pauses between tries.
  Duration patience = 30s;
  Duration pause = 200ms;
};

// Writes items in batches, on a thread of its own, while the caller gathers the next batch. Of
// several items with one key, the last always wins.
class Loader {
 public:
  // As Client::MultiPut.
  using Put =
      std::function<absl::StatusOr<std::vector<absl::StatusOr<Revision>>>(std::vector<Item>)>;

  explicit Loader(Put put, const LoaderOptions& options = {});
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  // Waits for room. Once a batch has failed for good, these return why: Aborted if nothing at all
  // was written, and otherwise Unknown.
  absl::Status Add(Item item);
  // Waits until everything is written.
  absl::Status Finish();

  // After Finish: how many items are known to be written.
  uint64_t written() const { return written_; }

 private:
  bool Full() const;
  void Run();
  absl::Status Write(std::vector<Item> batch);
  absl::Status GiveUp(const absl::Status& cause) const;

  const Put put_;
  const LoaderOptions options_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Item> next_;
  size_t next_bytes_ = 0;
  bool finishing_ = false;
  absl::Status failure_;

  // The thread's own.
  uint64_t written_ = 0;
  bool in_doubt_ = false;

  std::thread thread_;
};

}  // namespace gyre::transfer
