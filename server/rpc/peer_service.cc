#include "server/rpc/peer_service.h"

#include <algorithm>
#include <map>
#include <thread>
#include <vector>

#include "server/rpc/channel.h"
#include "server/topology/digests.h"

namespace gyre::rpc {
namespace {

// The order to take a snapshot travels on the link, among the entries, and may be overtaken.
constexpr Duration kSnapshotPoll = 10ms;
constexpr int kSnapshotPolls = 25;

std::vector<RangeId> RangesOf(const v1::SnapshotGroup& group) {
  std::vector<RangeId> ranges;
  for (const uint32_t range : group.ranges()) ranges.push_back(static_cast<RangeId>(range));
  return ranges;
}

}  // namespace

grpc::Status PeerService::Gossip(grpc::ServerContext* /*context*/, const v1::GossipMessage* message,
                                 v1::Delivered* /*delivered*/) {
  // Waiting for the loop bounds the messages that queue for it.
  const auto deliver = [message](Node& node) {
    node.OnGossip(*message);
    return true;
  };
  return ToGrpc(loop_.Ask<bool>(deliver).status());
}

grpc::Status PeerService::Report(grpc::ServerContext* /*context*/, const v1::PeerRequest* request,
                                 v1::NodeReport* report) {
  return ToGrpc(OnLoop(*request, [report](Node& node) { *report = node.Report(); }));
}

grpc::Status PeerService::Pin(grpc::ServerContext* /*context*/, const v1::PeerRequest* request,
                              v1::Delivered* /*delivered*/) {
  return ToGrpc(OnLanes(*request, [&group = request->group()](replication::Replicator& lane) {
    lane.PinSnapshots(group.id(), RangesOf(group));
  }));
}

grpc::Status PeerService::Digest(grpc::ServerContext* context, const v1::PeerRequest* request,
                                 v1::Digests* digests) {
  std::vector<RangeId> missing = RangesOf(request->group());
  std::map<RangeId, replication::Snapshot> snapshots;
  const auto collect = [&](replication::Replicator& lane) {
    for (const RangeId range : missing) {
      auto snapshot = lane.TakeSnapshot(request->group().id(), range);
      if (snapshot) snapshots[range] = *std::move(snapshot);
    }
  };
  for (int poll = 0; poll < kSnapshotPolls && !missing.empty(); ++poll) {
    if (poll > 0) std::this_thread::sleep_for(kSnapshotPoll);
    if (const absl::Status status = OnLanes(*request, collect); !status.ok()) return ToGrpc(status);
    std::erase_if(missing, [&](RangeId range) { return snapshots.contains(range); });
  }

  for (auto& [range, snapshot] : snapshots) {
    const auto digest =
        topology::DigestOf(range, std::move(snapshot), [&] { return context->IsCancelled(); });
    if (!digest) return grpc::Status::CANCELLED;
    *digests->add_digests() = *digest;
  }
  return grpc::Status::OK;
}

absl::Status PeerService::OnLanes(const v1::PeerRequest& request,
                                  absl::FunctionRef<void(replication::Replicator&)> task) {
  const absl::Status checked = OnLoop(request, [](Node& /*node*/) {});
  return checked.ok() ? loop_.VisitLanes(task) : checked;
}

absl::Status PeerService::OnLoop(const v1::PeerRequest& request,
                                 absl::AnyInvocable<void(Node&)> task) {
  const auto checked = [&](Node& node) -> absl::StatusOr<bool> {
    if (NodeId{request.to()} != node.id()) {
      return absl::FailedPreconditionError("another node has this address now");
    }
    const RingPtr& ring = node.replicator().ring();
    const auto unknown = [&](uint32_t range) { return !ring || range > ring->range_count(); };
    if (std::ranges::any_of(request.group().ranges(), unknown)) {
      return absl::InvalidArgumentError("this node's ring has no such range");
    }
    task(node);
    return true;
  };
  return loop_.Ask<bool>(checked).status();
}

}  // namespace gyre::rpc
