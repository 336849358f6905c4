#include "server/replication/context.h"

namespace gyre::replication {
namespace {

v1::RangeMessage& Address(v1::RangeMessage& message, RangeId range, Ballot ballot) {
  message.set_range(Raw(range));
  Encode(ballot, message.mutable_ballot());
  return message;
}

}  // namespace

bool Context::IsUp(NodeId node, RangeId range) {
  return node == self.id || (node != kNoNode && PeerOf(node, range).up());
}

bool Context::QuorumIsUp(RangeId range) {
  return ring->PlacementOf(range).HasQuorum([&](NodeId node) { return IsUp(node, range); });
}

v1::RangeMessage& Context::Send(Peer& peer, RangeId range, Ballot ballot, bool can_wait) {
  return Address(*peer.Outgoing(0, can_wait).add_messages(), range, ballot);
}

v1::RangeMessage& Context::SendOnceSynced(NodeId to, RangeId range, Ballot ballot) {
  Peer* peer = to == self.id ? nullptr : &PeerOf(to, range);
  return Address(held.emplace_back(store.latest_batch(), peer).message, range, ballot);
}

void Context::Answer(Asker asker, v1::Response&& response) {
  response.set_tag(asker.tag);
  if (asker.peer == nullptr) return answers.push_back(std::move(response));

  // A peer that is down has given up on this attempt, or soon will.
  Peer& peer = *asker.peer;
  if (peer.up()) *peer.Outgoing(response.ByteSizeLong()).add_responses() = response;
}

}  // namespace gyre::replication
