#include "server/runtime/disk_thread.h"

#include <cstdlib>

#include <pthread.h>
#include <spdlog/spdlog.h>

#include "base/check.h"
#include "base/text.h"

namespace gyre::runtime {

DiskThread::DiskThread(storage::Engine& engine, Poller& poller, Poller::Task synced)
    : engine_(engine), poller_(poller), synced_(std::move(synced)), thread_([this] { Run(); }) {}

DiskThread::~DiskThread() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void DiskThread::Write(const storage::Batch& batch) {
  {
    const std::scoped_lock lock(mutex_);
    GYRE_CHECK(waiting_ == nullptr);
    waiting_ = &batch;
  }
  changed_.notify_one();
}

const storage::Batch* DiskThread::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waiting_ != nullptr || stopping_; });
  return std::exchange(waiting_, nullptr);
}

void DiskThread::Run() {
  ::pthread_setname_np(::pthread_self(), "gyre-disk");
  while (const storage::Batch* batch = Take()) {
    if (const absl::Status status = engine_.Write(*batch); !status.ok()) {
      spdlog::critical("exiting, because a write to the disk failed: {}", MessageOf(status));
      std::_Exit(EXIT_FAILURE);
    }
    poller_.Post([this] { synced_(); });
  }
}

}  // namespace gyre::runtime
