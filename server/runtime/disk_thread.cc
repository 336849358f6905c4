#include "server/runtime/disk_thread.h"

#include <cstdlib>

#include <pthread.h>
#include <spdlog/spdlog.h>

#include "base/check.h"
#include "base/text.h"

namespace gyre::runtime {

DiskThread::DiskThread(storage::Engine& engine, storage::BatchNumber written)
    : engine_(engine), next_(written + 1), thread_([this] { Run(); }) {}

void DiskThread::End() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void DiskThread::Write(const storage::Batch& batch, absl::AnyInvocable<void()> synced) {
  {
    const std::scoped_lock lock(mutex_);
    GYRE_CHECK(batch.number >= next_);
    waiting_[batch.number] = {&batch, std::move(synced)};
  }
  changed_.notify_one();
}

bool DiskThread::Take(Group& group) {
  group.batches.clear();
  group.synced.clear();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waiting_.contains(next_) || stopping_; });
  for (; auto ready = waiting_.extract(next_); ++next_) {
    group.batches.push_back(ready.mapped().first);
    group.synced.push_back(std::move(ready.mapped().second));
  }
  return !group.batches.empty();
}

void DiskThread::Run() {
  ::pthread_setname_np(::pthread_self(), "gyre-disk");
  for (Group group; Take(group);) {
    if (const absl::Status status = engine_.WriteAll(group.batches); !status.ok()) {
      spdlog::critical("exiting, because a write to the disk failed: {}", MessageOf(status));
      std::_Exit(EXIT_FAILURE);
    }
    for (absl::AnyInvocable<void()>& synced : group.synced) synced();
  }
}

}  // namespace gyre::runtime
