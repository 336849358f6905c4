#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include <absl/functional/function_ref.h>

#include "server/replication/peer.h"

namespace gyre::replication {

// The conversations of one lane: one with each lane of another node that shares ranges with it.
// Peers are made at first mention, and stay valid as long as this is.
class Peers {
 public:
  // `options` and `self` must outlive it.
  Peers(const Options& options, const Self& self);

  // A message that lasts until the next flush, and that the frames of several peers may share.
  v1::RangeMessage& NewMessage() {
    return *google::protobuf::Arena::CreateMessage<v1::RangeMessage>(&arena_);
  }

  // Makes the node known, as it was last seen. Its peers that exist already keep their sightings.
  void Recall(NodeId node, Peer::Sighting sighting);
  std::map<NodeId, Peer::Sighting> Sightings() const;

  // Neither takes this node itself.
  Peer& At(NodeId node, uint32_t lane);
  Peer& For(NodeId node, const Ring& ring, RangeId range);

  // `peer` is the one at the frame's lane.
  Peer::Identity Identify(Peer& peer, const v1::Frame& frame);

  // Takes the sender's count of lanes from a genuine frame. A new count changes who speaks for
  // which range, so the node's peers go down first, and `on_down` hears of each.
  void LearnLanes(const v1::Frame& frame, absl::FunctionRef<void(const Peer&)> on_down);

  std::vector<Timekeeper::Offset> Clocks() const;  // One for each node that is up.

  void ForEach(absl::FunctionRef<void(Peer&)> visit);
  void Flush(const Ring& ring, Instant now, Outbox& out);

 private:
  struct Node {
    Peer::Sighting recalled;
    uint32_t lanes;  // Presumed to be as many as ours, until it says.
    storage::BatchNumber synced_at_boot = 0;
    std::array<std::unique_ptr<Peer>, kMostLanes> peers;  // By lane. Null until mentioned.
  };

  static Peer::Sighting LatestSighting(const Node& node);
  Node& NodeOf(NodeId id);
  Peer& At(NodeId id, Node& node, uint32_t lane);

  const Options& options_;
  const Self& self_;
  std::unique_ptr<char[]> first_block_;  // Of the arena. It serves again after every flush.
  google::protobuf::Arena arena_;
  std::map<NodeId, Node> nodes_;
};

}  // namespace gyre::replication
