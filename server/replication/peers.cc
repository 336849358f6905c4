#include "server/replication/peers.h"

#include <algorithm>

#include "base/check.h"

namespace gyre::replication {
namespace {

constexpr size_t kFirstBlockBytes = 256 * kKiB;

}  // namespace

Peers::Peers(const Options& options, const Self& self)
    : options_(options),
      self_(self),
      first_block_(std::make_unique_for_overwrite<char[]>(kFirstBlockBytes)),
      arena_(first_block_.get(), kFirstBlockBytes) {}

Peers::Node& Peers::NodeOf(NodeId id) {
  GYRE_CHECK(id != self_.id);
  const auto [found, added] = nodes_.try_emplace(id);
  if (added) found->second.lanes = self_.lane.count;
  return found->second;
}

Peer& Peers::At(NodeId id, Node& node, uint32_t lane) {
  std::unique_ptr<Peer>& peer = node.peers.at(lane);
  if (peer == nullptr)
    peer = std::make_unique<Peer>(id, lane, options_, self_, arena_, node.recalled);
  return *peer;
}

Peer& Peers::At(NodeId node, uint32_t lane) { return At(node, NodeOf(node), lane); }

Peer& Peers::For(NodeId node, const Ring& ring, RangeId range) {
  Node& known = NodeOf(node);
  return At(node, known, LaneOf(ring, range, known.lanes));
}

void Peers::Recall(NodeId node, Peer::Sighting sighting) {
  Peer::Sighting& recalled = NodeOf(node).recalled;
  if (sighting.synced > recalled.synced) recalled = sighting;
}

Peer::Sighting Peers::LatestSighting(const Node& node) {
  Peer::Sighting latest = node.recalled;
  for (const std::unique_ptr<Peer>& peer : node.peers) {
    if (peer != nullptr && peer->sighting().synced > latest.synced) latest = peer->sighting();
  }
  return latest;
}

std::map<NodeId, Peer::Sighting> Peers::Sightings() const {
  std::map<NodeId, Peer::Sighting> sightings;
  for (const auto& [id, node] : nodes_) sightings[id] = LatestSighting(node);
  return sightings;
}

Peer::Identity Peers::Identify(Peer& peer, const v1::Frame& frame) {
  if (frame.boot() == peer.sighting().boot) return Peer::Identity::kGenuine;
  // A process syncs a batch before it speaks, so each start of one directory counts higher than
  // anything that any of its lanes has said before.
  const Peer::Sighting latest = LatestSighting(NodeOf(peer.id()));
  if (frame.boot() != latest.boot && frame.synced_at_boot() <= latest.synced) {
    return Peer::Identity::kRolledBack;
  }
  return peer.IdentifyNewProcess(frame.boot());
}

void Peers::LearnLanes(const v1::Frame& frame, absl::FunctionRef<void(const Peer&)> on_down) {
  Node& node = NodeOf(NodeId{frame.from()});
  // A late frame from an earlier process does not speak for the present one.
  if (frame.synced_at_boot() < node.synced_at_boot) return;
  node.synced_at_boot = frame.synced_at_boot();
  if (frame.lanes() == node.lanes) return;

  for (const std::unique_ptr<Peer>& peer : node.peers) {
    if (peer != nullptr && peer->OnLinkDown()) on_down(*peer);
  }
  node.lanes = frame.lanes();
}

std::vector<Timekeeper::Offset> Peers::Clocks() const {
  std::vector<Timekeeper::Offset> clocks;
  for (const auto& [id, node] : nodes_) {
    const auto up = std::ranges::find_if(node.peers, [](const std::unique_ptr<Peer>& peer) {
      return peer != nullptr && peer->up();
    });
    if (up != node.peers.end()) clocks.push_back((*up)->clock_offset);
  }
  return clocks;
}

void Peers::ForEach(absl::FunctionRef<void(Peer&)> visit) {
  for (auto& [id, node] : nodes_) {
    for (const std::unique_ptr<Peer>& peer : node.peers) {
      if (peer != nullptr) visit(*peer);
    }
  }
}

void Peers::Flush(const Ring& ring, Instant now, Outbox& out) {
  const auto in_touch = [](const std::unique_ptr<Peer>& peer) {
    return peer != nullptr && (peer->up() || peer->calling());
  };
  for (auto& [id, node] : nodes_) {
    // Others, such as pending or removed nodes, are answered for as long as they call.
    if (std::ranges::none_of(node.peers, in_touch) && ring.FindMember(id) == nullptr) continue;
    for (uint32_t lane = self_.lane.index % node.lanes; lane < node.lanes;
         lane += self_.lane.count) {
      At(id, node, lane).Flush(ring, now, out);
    }
  }
  arena_.Reset();
}

}  // namespace gyre::replication
