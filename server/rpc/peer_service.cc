#include "server/rpc/peer_service.h"

#include "server/rpc/channel.h"

namespace gyre::rpc {

grpc::Status PeerService::Gossip(grpc::ServerContext* /*context*/, const v1::GossipMessage* message,
                                 v1::Delivered* /*delivered*/) {
  // Waiting for the loop bounds the messages that queue for it.
  const auto deliver = [message](Node& node) {
    node.OnGossip(*message);
    return true;
  };
  return ToGrpc(loop_.Ask<bool>(deliver).status());
}

}  // namespace gyre::rpc
