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
  explicit Destination(std::string_view address)
      : channel(NewPeerChannel(address)), stub(v1::Peer::NewStub(channel)) {}

  bool Is(grpc_connectivity_state state) const {
    return channel->GetState(/*try_to_connect=*/false) == state;
  }

  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Peer::Stub> stub;
  // One that was replaced while still connecting. Where every look-up is slow, it ends first.
  std::shared_ptr<Destination> elder;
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
  const auto found = destinations_.find(address);
  if (found == destinations_.end()) {
    if (destinations_.size() == kMaxDestinations) {
      destinations_.erase(std::ranges::min_element(
          destinations_, {}, [](const auto& entry) { return entry.second->last_used; }));
    }
    return destinations_[std::string(address)] = std::make_shared<Destination>(address);
  }

  std::shared_ptr<Destination>& current = found->second;
  if (current->failing_since > poller_.now() - kPatience) return current;

  std::shared_ptr<Destination> elder = std::move(current->elder);
  if (elder != nullptr && elder->Is(GRPC_CHANNEL_READY)) {
    elder->failing_since = Instant::max();
    return current = std::move(elder);
  }
  if (elder == nullptr || !elder->Is(GRPC_CHANNEL_CONNECTING)) {
    elder = current->Is(GRPC_CHANNEL_CONNECTING) ? current : nullptr;
  }
  current = std::make_shared<Destination>(address);
  current->elder = std::move(elder);
  return current;
}

}  // namespace gyre::rpc
