#include "client/session.h"

#include <algorithm>
#include <random>
#include <vector>

#include <fmt/core.h>

#include "base/check.h"
#include "base/text.h"
#include "proto/operation.h"
#include "proto/outcome.h"

namespace gyre::sdk {
namespace {

// The session whose callbacks this thread runs.
thread_local const Session* running_session = nullptr;

Instant Now() { return std::chrono::steady_clock::now(); }

uint64_t RandomClientId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

absl::Status WouldWaitForItself() {
  return NotApplied(absl::InvalidArgumentError(
      "a blocking call from a callback would wait for its own thread; use the Async form"));
}

}  // namespace

absl::StatusOr<v1::Result> ResultOf(v1::Operation::KindCase kind, v1::Response& response) {
  if (absl::Status status = StatusOf(kind, response); !status.ok()) return status;
  return std::move(*response.mutable_results(0));
}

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
  changed_.wait_until(lock, DeadlineOf(std::nullopt), [&] {
    return router.ring() != nullptr || (options_.fail_fast && router.Unreachable());
  });
  connected_ = router.ring() != nullptr;
  return connected_ ? absl::OkStatus() : NotApplied(router.Trouble());
}

void Session::Start(absl::StatusOr<v1::Operation> operation, Timeout timeout, keyspace::Done done) {
  const Instant deadline = DeadlineOf(timeout);
  const absl::Status valid = operation.ok() ? Validate(*operation) : operation.status();
  v1::Request request;
  if (valid.ok()) *request.add_operations() = *std::move(operation);

  std::unique_lock lock(mutex_);
  const bool has_room = valid.ok() && AwaitRoom(lock, deadline);
  const Instant now = Now();
  if (!valid.ok()) {
    dispatcher_.Refuse(std::move(done), v1::Response::INVALID, std::string(valid.message()));
  } else if (!has_room) {
    dispatcher_.Refuse(std::move(done), v1::Response::NOT_APPLIED, WhyFull());
  } else {
    dispatcher_.Submit(std::move(request), deadline, std::move(done), now);
  }
  // What callbacks start goes out together, after the last of them.
  if (InCallback()) return;
  if (deadline < sleeps_until_ || dispatcher_.has_completions()) transport_.Interrupt();
  transport_.FlushAndUnlock(dispatcher_, lock, now);
}

absl::StatusOr<v1::Result> Session::Call(absl::StatusOr<v1::Operation> operation, Timeout timeout) {
  if (InCallback()) return WouldWaitForItself();
  std::promise<v1::Response> promise;
  std::future<v1::Response> future = promise.get_future();
  const auto kind = operation.ok() ? operation->kind_case() : v1::Operation::KIND_NOT_SET;
  Start(std::move(operation), timeout,
        [promise = std::move(promise)](v1::Response&& response) mutable {
          promise.set_value(std::move(response));
        });
  v1::Response response = future.get();
  return ResultOf(kind, response);
}

// Capped, so that milliseconds::max() means "very long" and does not overflow.
Instant Session::DeadlineOf(Timeout timeout) const {
  return Now() + std::clamp<std::chrono::milliseconds>(timeout.value_or(options_.timeout), 0s,
                                                       std::chrono::years(100));
}

std::chrono::milliseconds Session::RequestTimeout(Timeout timeout) const {
  return std::clamp<std::chrono::milliseconds>(timeout.value_or(options_.timeout), 1ms,
                                               std::chrono::days(30));
}

absl::Status Session::Step(absl::FunctionRef<void(std::unique_lock<std::mutex>&)> step) {
  if (InCallback()) return WouldWaitForItself();
  std::unique_lock lock(mutex_);
  if (closed_) return absl::CancelledError("the client has been destroyed");
  step(lock);
  ++steps_;
  if (closed_) return absl::OkStatus();
  if (dispatcher_.next_tick() < sleeps_until_) transport_.Interrupt();
  transport_.FlushAndUnlock(dispatcher_, lock, Now());
  return absl::OkStatus();
}

void Session::Submit(v1::Request&& request, keyspace::Done&& done) {
  const Instant now = Now();
  const Instant deadline =
      now + (request.timeout_ms() == 0 ? options_.timeout : request.timeout_ms() * 1ms);
  ++errands_;
  dispatcher_.Submit(
      std::move(request), deadline,
      [this, done = std::move(done)](v1::Response&& response) mutable {
        const std::lock_guard lock(mutex_);
        --errands_;
        done(std::move(response));
        ++steps_;
      },
      now, Dispatcher::Party{steps_});
}

void Session::Run() {
  running_session = this;
  std::unique_lock lock(mutex_);
  while (!closing_ || awaited_ > 0 || dispatcher_.calls_untold() > errands_) {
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
  closed_ = true;
}

void Session::RunCallbacks(std::unique_lock<std::mutex>& lock) {
  std::vector<Completion> completions = dispatcher_.TakeCompletions();
  if (completions.empty()) return;

  lock.unlock();
  changed_.notify_all();
  for (Completion& completion : completions) completion.done(std::move(completion.response));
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

std::string Session::WhyFull() const {
  return fmt::format(
      "the client is full, with {} calls and {} in flight. Start fewer at once, or raise "
      "max_calls_in_flight or max_bytes_in_flight.",
      dispatcher_.calls_in_flight(), FormatBytes(dispatcher_.bytes_in_flight()));
}

absl::Status Session::NoRoom() const { return NotApplied(WhyFull()); }

bool Session::InCallback() const { return running_session == this; }

}  // namespace gyre::sdk
