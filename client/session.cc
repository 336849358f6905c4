#include "client/session.h"

#include <algorithm>
#include <future>
#include <random>
#include <utility>

#include <fmt/core.h>

#include "base/check.h"
#include "base/text.h"
#include "proto/operation.h"
#include "proto/outcome.h"

namespace gyre::sdk {
namespace {

Instant Now() { return std::chrono::steady_clock::now(); }

// Capped, so that milliseconds::max() means "very long" and does not overflow.
Instant DeadlineAfter(std::chrono::milliseconds timeout) {
  return Now() + std::clamp<std::chrono::milliseconds>(timeout, 0s, std::chrono::years(1));
}

uint64_t RandomClientId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

}  // namespace

Session::Session(ClientOptions options)
    : options_(std::move(options)),
      dispatcher_(RandomClientId(), options_.endpoints, transport_),
      thread_([this] { Run(); }) {}

void Session::Drain() {
  if (!thread_.joinable()) return;
  GYRE_CHECK(!InCallback());
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    transport_.Interrupt();
  }
  thread_.join();
}

absl::Status Session::Connect() {
  std::unique_lock lock(mutex_);
  const Router& router = dispatcher_.router();
  changed_.wait_until(lock, DeadlineAfter(options_.timeout), [&] {
    return router.ring() != nullptr || (options_.fail_fast && router.Unreachable());
  });
  connected_ = router.ring() != nullptr;
  return connected_ ? absl::OkStatus() : NotApplied(router.Trouble());
}

void Session::Start(absl::StatusOr<v1::Operation> operation, Timeout timeout, Done done) {
  const Instant deadline = DeadlineAfter(timeout.value_or(options_.timeout));
  absl::Status refusal = operation.ok() ? Validate(*operation) : operation.status();

  std::unique_lock lock(mutex_);
  if (refusal.ok() && !AwaitRoom(lock, deadline)) {
    refusal = absl::AbortedError(fmt::format(
        "the client is full, with {} calls and {} in flight. Start fewer at once, or raise "
        "max_calls_in_flight or max_bytes_in_flight.",
        dispatcher_.calls_in_flight(), FormatBytes(dispatcher_.bytes_in_flight())));
  }
  const Instant now = Now();
  if (refusal.ok() && now >= deadline) {
    refusal = absl::AbortedError("the timeout left no time to send it");
  }
  if (!refusal.ok()) {
    refused_.push_back({std::move(done), NotApplied(refusal)});
    return transport_.Interrupt();
  }

  dispatcher_.Submit(*std::move(operation), deadline, std::move(done), now);
  // What callbacks start goes out together, after the last of them.
  if (InCallback()) return;
  if (deadline < sleeps_until_) transport_.Interrupt();
  transport_.FlushAndUnlock(dispatcher_, lock, now);
}

absl::StatusOr<v1::Result> Session::Call(absl::StatusOr<v1::Operation> operation, Timeout timeout) {
  if (InCallback()) {
    return NotApplied(absl::InvalidArgumentError(
        "a blocking call from a callback would wait for its own thread; use the Async form"));
  }
  std::promise<absl::StatusOr<v1::Result>> promise;
  std::future<absl::StatusOr<v1::Result>> future = promise.get_future();
  Start(std::move(operation), timeout,
        [promise = std::move(promise)](absl::StatusOr<v1::Result>&& result) mutable {
          promise.set_value(std::move(result));
        });
  return future.get();
}

void Session::Run() {
  std::unique_lock lock(mutex_);
  while (!closing_ || dispatcher_.calls_in_flight() > 0 || !refused_.empty()) {
    const Instant until = sleeps_until_ = dispatcher_.next_tick();
    transport_.FlushAndUnlock(dispatcher_, lock, Now());
    const std::optional<Transport::Event> event = transport_.Wait(until);
    lock.lock();

    const Instant now = Now();
    if (event) transport_.Handle(*event, dispatcher_, now);
    dispatcher_.Tick(now);
    if (!connected_) changed_.notify_all();
    RunCallbacks(lock);
  }
}

void Session::RunCallbacks(std::unique_lock<std::mutex>& lock) {
  std::vector<Completion> completions = dispatcher_.TakeCompletions();
  for (Completion& refusal : refused_) completions.push_back(std::move(refusal));
  refused_.clear();
  if (completions.empty()) return;

  lock.unlock();
  changed_.notify_all();
  for (Completion& completion : completions) completion.done(std::move(completion.result));
  completions.clear();  // What a callback captured may call us as it goes.
  lock.lock();
}

bool Session::AwaitRoom(std::unique_lock<std::mutex>& lock, Instant deadline) {
  const auto has_room = [&](size_t factor) {
    return dispatcher_.calls_in_flight() / factor < options_.max_calls_in_flight &&
           dispatcher_.bytes_in_flight() / factor < options_.max_bytes_in_flight;
  };
  // A callback cannot wait, and other threads may have taken the room that its own call left.
  if (InCallback()) return has_room(2);
  return changed_.wait_until(lock, deadline, [&] { return has_room(1); });
}

}  // namespace gyre::sdk
