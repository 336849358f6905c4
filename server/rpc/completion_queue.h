#pragma once

#include <memory>
#include <thread>

#include <absl/functional/any_invocable.h>
#include <grpcpp/completion_queue.h>

#include "server/runtime/poller.h"

namespace gyre::rpc {

// The tag for an asynchronous gRPC operation, which must use it exactly once. When the operation
// ends the loop runs `then`, unless the process is ending. It should own what the operation uses.
void* Then(absl::AnyInvocable<void(bool ok)> then);

// The one thread that does gRPC's network I/O. It hands every completion to the loop, so that calls
// keep their state there without locks. (The callback API's threads nap for 100 ms when idle.)
class CompletionQueue {
 public:
  explicit CompletionQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue);

  // Once the server has started.
  void Start(runtime::Poller& poller);
  // Once it has been shut down. Waits for all operations to end.
  void Stop();

  grpc::ServerCompletionQueue* get() { return queue_.get(); }

 private:
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::thread thread_;
};

}  // namespace gyre::rpc
