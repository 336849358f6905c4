#include "tests/cluster/harness/admin.h"

#include <algorithm>

#include <grpcpp/create_channel.h>

#include "base/limits.h"
#include "gyre/v1/admin.grpc.pb.h"
#include "tests/cluster/harness/wait.h"

namespace gyre::harness {

std::shared_ptr<grpc::Channel> Dial(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Otherwise a new channel inherits the back-off of one that found the node down.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

v1::ClusterStatus GetStatus(const std::string& address) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  v1::ClusterStatus status;
  if (!v1::Admin::NewStub(Dial(address))->GetStatus(&context, {}, &status).ok()) return {};
  return status;
}

absl::StatusOr<v1::Plan> StartChange(const std::string& address, const v1::ChangeRequest& request) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  v1::Plan plan;
  const grpc::Status status = v1::Admin::NewStub(Dial(address))->Change(&context, request, &plan);
  if (status.ok()) return plan;
  return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
}

v1::NodeStatus Find(const v1::ClusterStatus& status, std::string_view name) {
  const auto node = std::ranges::find(status.nodes(), name, &v1::NodeStatus::name);
  return node == status.nodes().end() ? v1::NodeStatus() : *node;
}

bool IsSettled(const v1::ClusterStatus& status, int members) {
  const v1::Layout& layout = status.ring().current();
  if (!status.healthy() || status.has_change() || layout.members_size() != members) return false;
  for (int range = 0; range < layout.owners_size(); ++range) {
    if (status.leaders(range) != layout.members(layout.owners(range)).id()) return false;
  }
  return true;
}

}  // namespace gyre::harness
