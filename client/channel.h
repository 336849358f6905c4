#pragma once

#include <memory>
#include <string>

#include <absl/status/status.h>

namespace grpc {
class Channel;
class Status;
}  // namespace grpc

namespace gyre::sdk {

// InvalidArgument unless it is HOST:PORT or [IPV6]:PORT.
absl::Status CheckAddress(const std::string& address);

// A channel that shares nothing with earlier ones: no back-off, cached name or dead connection.
// With `pings`, calls that have no deadline end within 10 s of the node's going silent.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, bool pings = false);

// The same code, with a few plain words in place of gRPC's account of a failed connection.
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace gyre::sdk
