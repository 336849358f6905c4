#include "server/rpc/gossip_sender.h"

#include <algorithm>

#include "gyre/v1/peer.grpc.pb.h"
#include "server/rpc/channel.h"

namespace gyre::rpc {
namespace {

constexpr size_t kMaxDestinations = 256;
constexpr int kMaxCallsPerDestination = 16;
constexpr Duration kCallTimeout = 1s;
// A channel that has delivered nothing for this long is replaced. gRPC would take far longer to
// give up on a silent connection, or to look again for a name that did not resolve.
constexpr Duration kPatience = 1s;
// A channel that is left alone for this long is closed, or it would dial a dead node for ever.
constexpr Duration kIdleTime = 60s;

}  // namespace

struct GossipSender::Destination {
  std::unique_ptr<v1::Peer::Stub> stub;
  int calls = 0;
  Instant last_used;
  Instant failing_since = Instant::max();  // When the first call that failed in a row was made.
};

struct GossipSender::Call {
  grpc::ClientContext context;
  v1::Delivered delivered;
  grpc::Status status;
};

GossipSender::GossipSender(runtime::Poller& poller, CompletionQueue& queue)
    : poller_(poller), queue_(queue) {
  poller_.OnTick([this] {
    std::erase_if(destinations_, [this](const auto& entry) {
      return poller_.now() - entry.second->last_used > kIdleTime;
    });
  });
}

void GossipSender::Send(std::string_view address, const v1::GossipMessage& message) {
  const Instant now = poller_.now();
  std::shared_ptr<Destination> destination = DestinationAt(address);
  destination->last_used = now;
  if (destination->calls == kMaxCallsPerDestination) return;
  ++destination->calls;

  auto call = std::make_shared<Call>();
  call->context.set_deadline(std::chrono::system_clock::now() + kCallTimeout);
  destination->stub->AsyncGossip(&call->context, message, queue_.get())
      ->Finish(&call->delivered, &call->status, Then([destination, call, now](bool /*ok*/) {
        --destination->calls;
        destination->failing_since =
            call->status.ok() ? Instant::max() : std::min(destination->failing_since, now);
      }));
}

std::shared_ptr<GossipSender::Destination> GossipSender::DestinationAt(std::string_view address) {
  if (const auto found = destinations_.find(address); found != destinations_.end()) {
    if (found->second->failing_since > poller_.now() - kPatience) return found->second;
    destinations_.erase(found);
  }
  if (destinations_.size() == kMaxDestinations) {
    destinations_.erase(std::ranges::min_element(
        destinations_, {}, [](const auto& entry) { return entry.second->last_used; }));
  }
  auto destination = std::make_shared<Destination>();
  destination->stub = v1::Peer::NewStub(NewPeerChannel(address));
  destinations_.emplace(address, destination);
  return destination;
}

}  // namespace gyre::rpc
