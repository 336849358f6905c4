#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "storage/engine.h"

namespace gyre::runtime {

// Writes the batches of all loops, so that no loop waits for the disk. They go in the order of
// their numbers, and those that are ready together share one fsync. A write that fails ends the
// process on the spot, since nobody knows what the disk then holds.
class DiskThread {
 public:
  // `written` is the number of the engine's last batch.
  DiskThread(storage::Engine& engine, storage::BatchNumber written);
  ~DiskThread() { End(); }

  // The batch must stay valid until `synced`, which runs on the disk's thread.
  void Write(const storage::Batch& batch, absl::AnyInvocable<void()> synced);
  // Waits for what is being written.
  void End();

 private:
  struct Group {
    std::vector<const storage::Batch*> batches;
    std::vector<absl::AnyInvocable<void()>> synced;
  };

  void Run();
  bool Take(Group& group);  // False when it is time to stop.

  storage::Engine& engine_;

  std::mutex mutex_;  // Guards the next three.
  std::map<storage::BatchNumber, std::pair<const storage::Batch*, absl::AnyInvocable<void()>>>
      waiting_;
  storage::BatchNumber next_;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace gyre::runtime
