#include "tests/cluster/harness/dataset.h"

#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <mutex>

#include <absl/functional/function_ref.h>
#include <fmt/format.h>

namespace gyre::harness {
namespace {

// Keeps a bounded number of asynchronous calls in flight, and remembers the first failure.
class Window {
 public:
  // `start` makes the call for an index, whose callback must call Done.
  absl::Status Run(int count, absl::FunctionRef<void(int)> start) {
    std::unique_lock lock(mutex_);
    for (int index = 0; index < count && status_.ok(); ++index) {
      if (in_flight_ == kWidth) changed_.wait(lock, [&] { return in_flight_ <= kWidth / 2; });
      ++in_flight_;
      lock.unlock();
      start(index);
      lock.lock();
    }
    changed_.wait(lock, [&] { return in_flight_ == 0; });
    return status_;
  }

  void Done(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    status_.Update(status);
    if (--in_flight_ <= kWidth / 2) changed_.notify_one();
  }

 private:
  static constexpr int kWidth = 1024;

  std::mutex mutex_;
  std::condition_variable changed_;
  int in_flight_ = 0;
  absl::Status status_;
};

absl::Status Wrong(const std::string& key, std::string_view how) {
  return absl::DataLossError(fmt::format("{} {}", key, how));
}

}  // namespace

std::string Dataset::Key(int index) const { return fmt::format("{}{}", prefix, index); }

std::string Dataset::Value(int index) const {
  std::string value(value_bytes + sizeof(uint64_t), '\0');
  // A xorshift generator: the standard ones cost more to seed than a value does to write.
  uint64_t state = ((uint64_t{1} + version) << 32 | index) * 0x9e3779b97f4a7c15;
  for (size_t at = 0; at < value_bytes; at += sizeof state) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    std::memcpy(&value[at], &state, sizeof state);
  }
  value.resize(value_bytes);
  return value;
}

absl::Status Dataset::Write(Client& client) const {
  Window window;
  return window.Run(keys, [&](int index) {
    client.PutAsync(Key(index), Value(index), {},
                    [&](const absl::StatusOr<Revision>& put) { window.Done(put.status()); });
  });
}

absl::Status Dataset::Delete(Client& client) const {
  Window window;
  return window.Run(keys, [&](int index) {
    client.DeleteAsync(Key(index), {},
                       [&](const absl::StatusOr<bool>& existed) { window.Done(existed.status()); });
  });
}

absl::Status Dataset::CheckPresent(Client& client) const {
  Window window;
  return window.Run(keys, [&](int index) {
    client.GetAsync(Key(index), {}, [&, index](const absl::StatusOr<Entry>& entry) {
      if (!entry.ok()) return window.Done(Wrong(Key(index), entry.status().ToString()));
      if (entry->value != Value(index)) return window.Done(Wrong(Key(index), "has a wrong value"));
      window.Done(absl::OkStatus());
    });
  });
}

absl::Status Dataset::CheckAbsent(Client& client) const {
  Window window;
  return window.Run(keys, [&](int index) {
    client.GetAsync(Key(index), {}, [&, index](const absl::StatusOr<Entry>& entry) {
      if (entry.ok()) return window.Done(Wrong(Key(index), "is present"));
      window.Done(absl::IsNotFound(entry.status()) ? absl::OkStatus() : entry.status());
    });
  });
}

}  // namespace gyre::harness
