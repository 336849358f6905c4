#include "gyre/streams.h"

#include <condition_variable>
#include <utility>

#include "client/operations.h"
#include "client/session.h"
#include "gyre/client.h"
#include "keyspace/scanner.h"
#include "keyspace/watcher.h"
#include "proto/outcome.h"

namespace gyre {

struct Scanner::State {
  std::shared_ptr<sdk::Session> session;
  std::shared_ptr<keyspace::Scanner> scanner;
};

Scanner::Scanner(std::unique_ptr<State> state) : state_(std::move(state)) {}
Scanner::Scanner(Scanner&& other) noexcept = default;
Scanner& Scanner::operator=(Scanner&& other) noexcept = default;
Scanner::~Scanner() = default;

Scanner Client::Scan(std::string_view prefix, const ScanOptions& options) {
  v1::ScanRequest request;
  request.set_prefix(prefix.data(), prefix.size());
  if (options.after) request.set_after(*options.after);
  request.set_limit(options.limit);
  request.set_keys_only(options.keys_only);
  auto scanner = std::make_shared<keyspace::Scanner>(session_->gateway(), std::move(request),
                                                     session_->RequestTimeout(options.timeout));
  return Scanner(std::make_unique<Scanner::State>(Scanner::State{session_, std::move(scanner)}));
}

absl::StatusOr<std::vector<Item>> Scanner::Next() {
  absl::StatusOr<keyspace::Items> page = state_->session->Await<keyspace::Items>(
      [this](auto reply) { state_->scanner->Next(std::move(reply)); });
  if (!page.ok()) return page.status();

  std::vector<Item> items;
  items.reserve(page->size());
  for (v1::Item& item : *page) items.push_back(sdk::ItemIn(item));
  return items;
}

struct Watcher::State {
  // Until `ready` says so or the deadline passes, which is no error.
  absl::Status Await(Instant deadline, absl::FunctionRef<bool()> ready) {
    constexpr Duration kTickInterval = 100ms;
    for (;;) {
      bool done = false;
      const Instant tick = std::min(deadline, std::chrono::steady_clock::now() + kTickInterval);
      absl::Status status = session->Step([&](std::unique_lock<std::mutex>& lock) {
        done = news->wait_until(lock, tick, ready);
        // A busy watch never waits that long.
        if (const Instant now = std::chrono::steady_clock::now(); now >= next_tick) {
          next_tick = now + kTickInterval;
          watcher->Tick();
        }
      });
      if (!status.ok() || done || tick == deadline) return status;
    }
  }

  std::shared_ptr<sdk::Session> session;
  // Shared with the watcher, which the session's thread may hold for a moment longer than we do.
  std::shared_ptr<std::condition_variable> news = std::make_shared<std::condition_variable>();
  std::shared_ptr<keyspace::Watcher> watcher;
  Instant next_tick;
};

Watcher::Watcher(std::unique_ptr<State> state) : state_(std::move(state)) {}
Watcher::Watcher(Watcher&& other) noexcept = default;
Watcher& Watcher::operator=(Watcher&& other) noexcept = default;
Watcher::~Watcher() = default;

absl::StatusOr<Watcher> Client::Watch(std::string_view prefix, const WatchOptions& options) {
  return StartWatch(prefix, /*whole_key=*/false, options);
}

absl::StatusOr<Watcher> Client::WatchKey(std::string_view key, const WatchOptions& options) {
  return StartWatch(key, /*whole_key=*/true, options);
}

absl::StatusOr<Watcher> Client::StartWatch(std::string_view keys, bool whole_key,
                                           const WatchOptions& options) {
  v1::WatchRequest request;
  *(whole_key ? request.mutable_key() : request.mutable_prefix()) = keys;
  request.set_bookmark(options.bookmark);

  auto state = std::make_unique<Watcher::State>();
  state->session = session_;
  absl::StatusOr<std::shared_ptr<keyspace::Watcher>> started;
  absl::Status status = session_->Step([&](std::unique_lock<std::mutex>& /*lock*/) {
    started = keyspace::Watcher::Start(session_->gateway(), request,
                                       [news = state->news] { news->notify_one(); });
  });
  status.Update(started.status());
  if (!status.ok()) return status;

  const keyspace::Watcher& watcher = *(state->watcher = *std::move(started));
  absl::Status outcome;
  status = state->Await(session_->DeadlineOf(options.timeout), [&] {
    outcome = watcher.in_place() ? absl::OkStatus() : watcher.status();
    if (watcher.in_place() || !outcome.ok()) return true;
    outcome = watcher.trouble();
    outcome.Update(NotApplied("a range did not answer in time. See `gyre status`, or allow more."));
    return false;
  });
  status.Update(outcome);
  if (!status.ok()) return status;
  return Watcher(std::move(state));
}

absl::StatusOr<std::vector<KeyChange>> Watcher::Next(std::chrono::milliseconds wait) {
  keyspace::Items taken;
  absl::Status end;
  absl::Status status = state_->Await(state_->session->DeadlineOf(wait), [&] {
    end = state_->watcher->status();
    taken = state_->watcher->Take();
    return !taken.empty() || !end.ok();
  });
  status.Update(end);
  if (!status.ok()) return status;

  std::vector<KeyChange> changes;
  changes.reserve(taken.size());
  for (v1::Item& item : taken) changes.push_back({sdk::ItemIn(item), item.deleted()});
  return changes;
}

std::string Watcher::Bookmark() const {
  const std::unique_lock lock = state_->session->Lock();
  return state_->watcher->Bookmark();
}

}  // namespace gyre
