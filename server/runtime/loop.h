#pragma once

#include <future>
#include <type_traits>
#include <utility>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "base/units.h"
#include "gyre/v1/kv.pb.h"
#include "server/node.h"
#include "server/runtime/courier.h"
#include "server/runtime/poller.h"

namespace gyre::runtime {

// The main loop. It drives the node from one thread, and is the only way for other threads to reach
// it.
class Loop {
 public:
  // The node's outbox, holding effects back until the node has given all of them.
  class Outbox : public Node::Outbox {
   public:
    virtual void Release() = 0;
  };

  template <typename T>
  using Reply = absl::AnyInvocable<void(absl::StatusOr<T>)>;

  Loop(Poller& poller, Node& node, Courier& courier);

  // For any thread: has the loop run the task, which must not block. Tasks run in order. Once the
  // process is ending, they are destroyed instead.
  void Post(absl::AnyInvocable<void(Node&)> task);

  // For other threads: has the loop run `start(node, reply)`, and blocks until the Reply<T> is
  // called, then or later. Unavailable if the process ends first.
  template <typename T, typename Start>
  absl::StatusOr<T> Await(Start start) {
    std::promise<absl::StatusOr<T>> promise;
    std::future<absl::StatusOr<T>> future = promise.get_future();
    Reply<T> reply = [promise = std::move(promise)](absl::StatusOr<T> answer) mutable {
      promise.set_value(std::move(answer));
    };
    Post([&start, reply = std::move(reply)](Node& node) mutable { start(node, std::move(reply)); });
    try {
      return future.get();
    } catch (const std::future_error&) {
      return absl::UnavailableError("the node stopped before it could answer");
    }
  }

  // For other threads: what `question(node)` returns on the loop, be that a T or a StatusOr<T>.
  template <typename T, typename Question>
  absl::StatusOr<T> Ask(Question question) {
    return Await<T>([&question](Node& node, Reply<T> reply) { reply(question(node)); });
  }

  // For other threads: Courier::VisitAll.
  absl::Status VisitLanes(absl::FunctionRef<void(replication::Replicator&)> visit) {
    return courier_.VisitAll(visit);
  }

  // All that follows is for the loop's own thread.

  Poller& poller() { return poller_; }
  Node& node() { return node_; }

  // OK if the node has caught up and is not stopping. Otherwise says what it waits for.
  absl::Status Readiness();

  // Courier::Submit.
  void Submit(v1::Request&& request, replication::Done&& done);

  // Sleeps until something is ready or a tick is due, takes in all of it, and flushes once.
  void Turn(Outbox& out);

 private:
  Poller& poller_;
  Node& node_;
  Courier& courier_;
};

}  // namespace gyre::runtime
