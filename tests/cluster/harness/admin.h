#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "gyre/v1/admin.pb.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace gyre::harness {

// As a user of a generated stub would make it, but with room for the largest value.
std::shared_ptr<grpc::Channel> Dial(const std::string& address);

// The Admin service of one node. An empty status if the node does not answer.
v1::ClusterStatus GetStatus(const std::string& address);
absl::StatusOr<v1::Plan> StartChange(const std::string& address, const v1::ChangeRequest& request);

// Empty if the status lists no such node.
v1::NodeStatus Find(const v1::ClusterStatus& status, std::string_view name);

// Whether the ring has that many members and is not changing, all of them are up and caught up, and
// each range is led by its preferred leader.
bool IsSettled(const v1::ClusterStatus& status, int members);

}  // namespace gyre::harness
