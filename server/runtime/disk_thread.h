#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "server/runtime/poller.h"
#include "storage/engine.h"

namespace gyre::runtime {

// Writes and syncs one batch at a time, so that the loop never waits for the disk. A write that
// fails ends the process on the spot, since nobody knows what the disk then holds.
class DiskThread {
 public:
  // The poller's thread runs `synced` after each batch.
  DiskThread(storage::Engine& engine, Poller& poller, Poller::Task synced);
  // Waits for the batch that is being written.
  ~DiskThread();

  // The batch must stay valid until `synced`.
  void Write(const storage::Batch& batch);

 private:
  void Run();
  const storage::Batch* Take();  // Null when it is time to stop.

  storage::Engine& engine_;
  Poller& poller_;
  Poller::Task synced_;

  std::mutex mutex_;  // Guards the next two.
  const storage::Batch* waiting_ = nullptr;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace gyre::runtime
