#include "server/rpc/completion_queue.h"

#include <pthread.h>

namespace gyre::rpc {
namespace {

using Continuation = absl::AnyInvocable<void(bool)>;

}  // namespace

void* Then(Continuation then) { return new Continuation(std::move(then)); }

CompletionQueue::CompletionQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue)
    : queue_(std::move(queue)) {}

void CompletionQueue::Stop() {
  queue_->Shutdown();
  thread_.join();
}

void CompletionQueue::Start(runtime::Poller& poller) {
  thread_ = std::thread([this, &poller] {
    ::pthread_setname_np(::pthread_self(), "gyre-grpc");
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) {
      std::unique_ptr<Continuation> then(static_cast<Continuation*>(tag));
      poller.Post([then = std::move(then), ok] { (*then)(ok); });
    }
  });
}

}  // namespace gyre::rpc
