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
  grpc::Status Report(grpc::ServerContext* context, const v1::PeerRequest* request,
                      v1::NodeReport* report) override;
  grpc::Status Pin(grpc::ServerContext* context, const v1::PeerRequest* request,
                   v1::Delivered* delivered) override;
  grpc::Status Digest(grpc::ServerContext* context, const v1::PeerRequest* request,
                      v1::Digests* digests) override;

 private:
  // Has the loop run the task, if the request is meant for this node and names only real ranges.
  absl::Status OnLoop(const v1::PeerRequest& request, absl::AnyInvocable<void(Node&)> task);
  // The same, on the loop of each lane.
  absl::Status OnLanes(const v1::PeerRequest& request,
                       absl::FunctionRef<void(replication::Replicator&)> task);

  runtime::Loop& loop_;
};

}  // namespace gyre::rpc
