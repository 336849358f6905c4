#include "client/transfer/loader.h"

#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/strip.h>

#include "client/transfer/item.h"

namespace gyre::transfer {
namespace {

using Outcomes = std::vector<absl::StatusOr<Revision>>;

bool IsTransient(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsUnknown(status);
}

// Those that failed, except where a later item has the same key: sent again, it would undo that.
std::vector<Item> StillToWrite(std::vector<Item> batch, const Outcomes& outcomes) {
  absl::flat_hash_set<std::string> later_keys;
  std::vector<Item> left;
  for (size_t i = batch.size(); i-- > 0;) {
    if (later_keys.insert(batch[i].key).second && !outcomes[i].ok()) {
      left.push_back(std::move(batch[i]));
    }
  }
  return left;
}

}  // namespace

Loader::Loader(Put put, const LoaderOptions& options)
    : put_(std::move(put)), options_(options), thread_([this] { Run(); }) {}

Loader::~Loader() { Finish().IgnoreError(); }

bool Loader::Full() const {
  return next_.size() >= options_.batch_items || next_bytes_ >= options_.batch_bytes;
}

absl::Status Loader::Add(Item item) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !Full() || !failure_.ok(); });
  if (!failure_.ok()) return failure_;
  next_bytes_ += SizeOf(item);
  next_.push_back(std::move(item));
  if (Full()) changed_.notify_all();
  return absl::OkStatus();
}

absl::Status Loader::Finish() {
  {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
  return failure_;
}

// One batch at a time, because two in flight could hold the same key.
void Loader::Run() {
  std::unique_lock lock(mutex_);
  while (failure_.ok() && !(finishing_ && next_.empty())) {
    changed_.wait_for(lock, options_.linger, [this] { return Full() || finishing_; });
    std::vector<Item> batch = std::exchange(next_, {});
    next_bytes_ = 0;
    changed_.notify_all();
    lock.unlock();
    absl::Status status = Write(std::move(batch));
    lock.lock();
    failure_ = std::move(status);
  }
  changed_.notify_all();
}

absl::Status Loader::Write(std::vector<Item> batch) {
  Instant progressed = std::chrono::steady_clock::now();
  while (!batch.empty()) {
    const absl::StatusOr<Outcomes> outcomes = put_(batch);
    if (!outcomes.ok()) return GiveUp(outcomes.status());

    absl::Status cause;
    size_t applied = 0;
    for (const absl::StatusOr<Revision>& outcome : *outcomes) {
      if (outcome.ok()) {
        ++applied;
        continue;
      }
      in_doubt_ |= absl::IsUnknown(outcome.status());
      if (cause.ok() || IsTransient(cause)) cause = outcome.status();
    }
    written_ += applied;
    if (cause.ok()) break;

    const Instant now = std::chrono::steady_clock::now();
    if (applied > 0) progressed = now;
    if (!IsTransient(cause) || now - progressed > options_.patience) return GiveUp(cause);
    batch = StillToWrite(std::move(batch), *outcomes);
    std::this_thread::sleep_for(options_.pause);
  }
  return absl::OkStatus();
}

absl::Status Loader::GiveUp(const absl::Status& cause) const {
  // These speak of one item, and would mislead about the whole.
  const absl::string_view reason =
      absl::StripPrefix(absl::StripPrefix(cause.message(), "not applied: "), "outcome unknown: ");
  return written_ > 0 || in_doubt_ ? absl::UnknownError(reason) : absl::AbortedError(reason);
}

}  // namespace gyre::transfer
