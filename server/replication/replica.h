#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/replication/catch_up.h"
#include "server/replication/context.h"
#include "server/replication/election.h"
#include "server/replication/leader.h"
#include "server/replication/staging.h"

namespace gyre::replication {

// This node's copy of one range. It votes, follows a leader, or is one.
class Replica {
 public:
  Replica(Context& context, CatchUpQueue& catch_ups, RangeId range);

  // Null unless this node leads the range.
  Leader* leading() { return leading_ ? &*leading_ : nullptr; }
  // The leader that it hears, which may be this node, or kNoNode.
  NodeId leader() const { return leader_; }
  // It serves, or holds all that its leader has called committed.
  bool in_step() const;

  // Nothing unless this replica can answer the stale reads from what it knows to be committed.
  std::optional<v1::Response> ReadStale(const v1::Request& request);

  // `from` is a peer that is up, or this node for its own promise.
  void OnMessage(NodeId from, const v1::RangeMessage& message);
  // Rule 4, reading: true if we know of no later ballot.
  bool OnProbe(Ballot ballot);
  void OnConfirmed(NodeId from, uint64_t probe);
  void OnDurable(Position position);

  // The peer came or went, or messages to or from it were lost.
  void OnInterrupted(NodeId peer);
  // After the context's ring has changed. This node is still among the range's replicas.
  void OnRing();
  void Tick();
  void Review();

 private:
  const Placement& placement() const { return context_.ring->PlacementOf(range_); }
  v1::RangeMessage& Reply(NodeId to);

  void OnPoll(NodeId candidate, const v1::RangeMessage::Poll& poll);
  void OnPrepare(Ballot ballot, const v1::RangeMessage::Prepare& prepare);
  void OnOutbid(Ballot ballot);
  bool Supports(NodeId candidate, Position position);

  void OnFollowerMessage(NodeId from, const v1::RangeMessage& message);
  void HandOverIfReady();

  void OnLeaderMessage(Ballot ballot, const v1::RangeMessage& message);
  void OnAnnounce(const v1::RangeMessage::Announce& announce);
  void OnEntry(const v1::Entry& entry);
  void OnPart(const v1::RangeMessage::Part& part);
  void OnResign(NodeId successor);
  void FallOutOfStep();
  void SetLeader(NodeId leader);

  Context& context_;
  CatchUpQueue& catch_ups_;
  const RangeId range_;
  const storage::RangeState& state_;
  Epoch since_;

  NodeId leader_ = kNoNode;
  std::unique_ptr<Staging> staging_;
  Seq leader_committed_ = 0;
  bool awaited_ = false;      // The leader is waiting to hear of something that we have taken.
  bool out_of_step_ = false;  // The leader has been told, and will announce itself again.
  bool needs_whole_ = false;

  std::optional<Leader> leading_;
  Election election_;
};

// By range. Null where this node holds no replica.
using Replicas = std::vector<std::unique_ptr<Replica>>;

}  // namespace gyre::replication
