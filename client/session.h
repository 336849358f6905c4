#pragma once

#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "client/core/dispatcher.h"
#include "client/transport.h"
#include "gyre/client.h"
#include "keyspace/gateway.h"

namespace gyre::sdk {

using Timeout = std::optional<std::chrono::milliseconds>;

// The result of a request of one operation, or the status that the SDK gives for it.
absl::StatusOr<v1::Result> ResultOf(v1::Operation::KindCase kind, v1::Response& response);

// Gives the dispatcher a lock, a clock and a thread. A caller writes to the socket itself, and the
// session's thread reads the response and runs the callback, so a call changes threads once.
class Session final : keyspace::Gateway {
 public:
  // The options must be valid.
  explicit Session(ClientOptions options);
  ~Session() { Drain(); }

  // Waits until a node has answered.
  absl::Status Connect();
  // Waits until no call is left, and ends the thread. What only reads ahead or polls is dropped.
  void Drain();

  // `operation` may be a refusal. `done` gets that too on the session's thread, like any outcome.
  void Start(absl::StatusOr<v1::Operation> operation, Timeout timeout, keyspace::Done done);
  absl::StatusOr<v1::Result> Call(absl::StatusOr<v1::Operation> operation, Timeout timeout);

  Instant DeadlineOf(Timeout timeout) const;
  // As a request carries it, where 0 would mean the default.
  std::chrono::milliseconds RequestTimeout(Timeout timeout) const;

  // The state machines of keyspace/ run under the session's lock: in Step, in Await, and when the
  // gateway calls them back.
  keyspace::Gateway& gateway() { return *this; }
  std::unique_lock<std::mutex> Lock() { return std::unique_lock(mutex_); }

  // Runs `step`, which may wait on the lock, and sends what it submitted as one message for each
  // node. Refused in a callback, and once the session has drained.
  absl::Status Step(absl::FunctionRef<void(std::unique_lock<std::mutex>&)> step);

  // Runs `start(reply)` as a step, and waits for the reply. With `room_by`, it first waits for
  // room.
  template <typename T, typename Starter>
  absl::StatusOr<T> Await(Starter start, std::optional<Instant> room_by = std::nullopt) {
    std::promise<absl::StatusOr<T>> promise;
    std::future<absl::StatusOr<T>> future = promise.get_future();
    absl::Status status = Step([&](std::unique_lock<std::mutex>& lock) {
      if (room_by && !AwaitRoom(lock, *room_by)) return promise.set_value(NoRoom());
      ++awaited_;
      start([this, promise = std::move(promise)](absl::StatusOr<T> answer) mutable {
        --awaited_;
        promise.set_value(std::move(answer));
      });
    });
    if (!status.ok()) return status;
    return future.get();
  }

 private:
  const Ring* ring() override { return dispatcher_.router().ring().get(); }
  void Submit(v1::Request&& request, keyspace::Done&& done) override;

  void Run();
  void RunCallbacks(std::unique_lock<std::mutex>& lock);
  bool AwaitRoom(std::unique_lock<std::mutex>& lock, Instant deadline);
  std::string WhyFull() const;
  absl::Status NoRoom() const;
  bool InCallback() const;

  const ClientOptions options_;

  std::mutex mutex_;
  std::condition_variable changed_;  // There may be a ring now, or room.
  Transport transport_;
  Dispatcher dispatcher_;
  size_t errands_ = 0;  // The dispatcher's calls that came through the gateway.
  size_t awaited_ = 0;  // Callers of Await.
  uint64_t steps_ = 1;  // What one step submits is a party.
  Instant sleeps_until_;
  bool connected_ = false;
  bool closing_ = false;
  bool closed_ = false;

  std::thread thread_;  // Last, so that it starts once the rest exists.
};

}  // namespace gyre::sdk
