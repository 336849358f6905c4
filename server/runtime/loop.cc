#include "server/runtime/loop.h"

namespace gyre::runtime {

Loop::Loop(Poller& poller, Node& node, Courier& courier)
    : poller_(poller), node_(node), courier_(courier) {
  node_.Tick(std::chrono::steady_clock::now());
  poller_.OnTick([this] { node_.Tick(poller_.now()); });
}

void Loop::Post(absl::AnyInvocable<void(Node&)> task) {
  poller_.Post([this, task = std::move(task)]() mutable { task(node_); });
}

absl::Status Loop::Readiness() {
  if (node_.stopping()) return absl::UnavailableError("this node is stopping");
  if (node_.replicator().CaughtUp()) return absl::OkStatus();
  if (node_.replicator().ring() == nullptr) return node_.Routes().status();
  return absl::UnavailableError(
      "this node has not joined, or not caught up with a leader of each of its ranges. See why "
      "with: gyre status");
}

void Loop::Submit(v1::Request&& request, replication::Done&& done) {
  courier_.Submit(std::move(request), std::move(done));
}

void Loop::Turn(Outbox& out) {
  poller_.Poll();
  node_.Flush(out);
  out.Release();
  poller_.RunDeferred();
}

}  // namespace gyre::runtime
