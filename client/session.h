#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "client/core/dispatcher.h"
#include "client/transport.h"
#include "gyre/client.h"

namespace gyre::sdk {

using Timeout = std::optional<std::chrono::milliseconds>;

// Gives the dispatcher a lock, a clock and a thread. A caller writes to the socket itself, and the
// session's thread reads the response and runs the callback, so a call changes threads once.
class Session {
 public:
  // The options must be valid.
  explicit Session(ClientOptions options);
  ~Session() { Drain(); }

  // Waits until a node has answered.
  absl::Status Connect();
  // Waits until no call is left, and ends the thread.
  void Drain();

  // `operation` may be a refusal. `done` gets that too on the session's thread, like any outcome.
  void Start(absl::StatusOr<v1::Operation> operation, Timeout timeout, Done done);
  absl::StatusOr<v1::Result> Call(absl::StatusOr<v1::Operation> operation, Timeout timeout);

 private:
  void Run();
  void RunCallbacks(std::unique_lock<std::mutex>& lock);
  bool AwaitRoom(std::unique_lock<std::mutex>& lock, Instant deadline);
  bool InCallback() const { return std::this_thread::get_id() == thread_.get_id(); }

  const ClientOptions options_;

  std::mutex mutex_;
  std::condition_variable changed_;  // There may be a ring now, or room.
  Transport transport_;
  Dispatcher dispatcher_;
  std::vector<Completion> refused_;
  Instant sleeps_until_;
  bool connected_ = false;
  bool closing_ = false;

  std::thread thread_;  // Last, so that it starts once the rest exists.
};

}  // namespace gyre::sdk
