#include "server/runtime/loop.h"

namespace gyre::runtime {

Loop::Loop(Poller& poller, Node& node) : poller_(poller), node_(node) {
  node_.Tick(std::chrono::steady_clock::now());
  poller_.OnTick([this] { node_.Tick(poller_.now()); });
}

void Loop::Post(absl::AnyInvocable<void(Node&)> task) {
  poller_.Post([this, task = std::move(task)]() mutable { task(node_); });
}

void Loop::Submit(v1::Request&& request, replication::Done&& done) {
  node_.replicator().Submit(std::move(request), std::move(done));
  poller_.StayAwake();
}

void Loop::Turn(Outbox& out) {
  poller_.Poll();
  node_.Flush(out);
  out.Release();
  poller_.RunDeferred();
}

}  // namespace gyre::runtime
