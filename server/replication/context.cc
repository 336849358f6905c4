#include "server/replication/context.h"

#include "base/check.h"

namespace gyre::replication {
namespace {

v1::RangeMessage& Address(v1::RangeMessage& message, RangeId range, Ballot ballot) {
  message.set_range(Raw(range));
  Encode(ballot, message.mutable_ballot());
  return message;
}

}  // namespace

Peer& Context::PeerOf(NodeId node) {
  GYRE_CHECK(node != self.id);
  return peers.try_emplace(node, node, options, self, Peer::Sighting{}).first->second;
}

bool Context::IsUp(NodeId node) const {
  if (node == self.id) return true;
  const auto found = peers.find(node);
  return found != peers.end() && found->second.up();
}

v1::RangeMessage& Context::Send(Peer& peer, RangeId range, Ballot ballot, size_t bytes) {
  return Address(*peer.Outgoing(bytes).add_messages(), range, ballot);
}

v1::RangeMessage& Context::SendOnceSynced(NodeId to, RangeId range, Ballot ballot) {
  return Address(held.emplace_back(store.latest_batch(), to).message, range, ballot);
}

void Context::Answer(Asker asker, v1::Response&& response) {
  response.set_tag(asker.tag);
  if (asker.node == self.id) return answers.push_back(std::move(response));

  // A peer that is down has given up on this attempt, or soon will.
  Peer& peer = PeerOf(asker.node);
  if (peer.up()) *peer.Outgoing(response.ByteSizeLong()).add_responses() = response;
}

}  // namespace gyre::replication
