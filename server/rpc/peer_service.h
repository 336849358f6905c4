#pragma once

#include "gyre/v1/peer.grpc.pb.h"
#include "server/runtime/loop.h"

namespace gyre::rpc {

// The Peer service, as peer.proto documents it. It runs on gRPC's threads.
class PeerService final : public v1::Peer::Service {
 public:
  explicit PeerService(runtime::Loop& loop) : loop_(loop) {}

  grpc::Status Gossip(grpc::ServerContext* context, const v1::GossipMessage* message,
                      v1::Delivered* delivered) override;

 private:
  runtime::Loop& loop_;
};

}  // namespace gyre::rpc
