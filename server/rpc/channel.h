#pragma once

#include <memory>
#include <string_view>

#include <absl/status/status.h>
#include <grpcpp/channel.h>
#include <grpcpp/support/status.h>

namespace gyre::rpc {

// A channel to another node's gRPC door, with a connection of its own. It dials when first used.
std::shared_ptr<grpc::Channel> NewPeerChannel(std::string_view address);

grpc::Status ToGrpc(const absl::Status& status);

}  // namespace gyre::rpc
