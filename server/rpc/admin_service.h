#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "gyre/v1/admin.grpc.pb.h"
#include "server/rpc/peer_service.h"
#include "server/runtime/loop.h"
#include "server/topology/view.h"

namespace gyre::rpc {

// The Admin service, as admin.proto documents it. It runs on gRPC's threads, and only gathers: the
// judging is in server/topology.
class AdminService final : public v1::Admin::Service {
 public:
  AdminService(runtime::Loop& loop, PeerService& self) : loop_(loop), self_(self) {}

  grpc::Status GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest* request,
                         v1::ClusterStatus* status) override;
  grpc::Status Init(grpc::ServerContext* context, const v1::InitRequest* request,
                    v1::Plan* plan) override;
  grpc::Status Change(grpc::ServerContext* context, const v1::ChangeRequest* request,
                      v1::Plan* plan) override;
  grpc::Status SafeToStop(grpc::ServerContext* context, const v1::SafeToStopRequest* request,
                          v1::SafeToStopResponse* response) override;
  grpc::Status Verify(grpc::ServerContext* context, const v1::VerifyRequest* request,
                      grpc::ServerWriter<v1::VerifyProgress>* writer) override;

 private:
  struct Survey {
    topology::View view;
    std::vector<v1::NodeReport> reports;
  };

  template <typename Response>
  struct Method;

  absl::StatusOr<topology::View> Look();
  absl::StatusOr<Survey> TakeSurvey(grpc::ServerContext& context);
  v1::VerifyProgress VerifyOnce(grpc::ServerContext& context, const topology::View& view,
                                std::span<const RangeId> ranges);

  // Sends all requests at once, and returns the answers of the nodes that gave one in time.
  template <typename Response>
  std::map<NodeId, Response> AskAll(grpc::ServerContext& context, const topology::View& view,
                                    const Method<Response>& method,
                                    const std::vector<v1::PeerRequest>& requests);
  std::shared_ptr<v1::Peer::Stub> StubFor(const std::string& address);
  void DropStub(const std::string& address);

  runtime::Loop& loop_;
  PeerService& self_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<v1::Peer::Stub>> stubs_;
};

}  // namespace gyre::rpc
