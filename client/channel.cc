#include "client/channel.h"

#include <array>
#include <string_view>
#include <utility>

#include <fmt/core.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/status.h>

#include "base/limits.h"
#include "base/text.h"

namespace gyre::sdk {
namespace {

constexpr std::array<std::pair<std::string_view, const char*>, 7> kPlainWords = {{
    {"Connection refused", "connection refused"},
    {"DNS resolution failed", "no such host"},
    {"No route to host", "no route to the host"},
    {"Network is unreachable", "no route to the host"},
    {"failed to connect", "it does not speak gRPC, or hung up"},
    {"Socket closed", "it hung up"},
    {"Connection reset", "it hung up"},
}};

}  // namespace

absl::Status CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon != std::string::npos) {
    const std::string_view host = std::string_view(address).substr(0, colon);
    const int64_t port = ParseInteger(std::string_view(address).substr(colon + 1)).value_or(0);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    const std::string_view name = bracketed ? host.substr(1, host.size() - 2) : host;
    const bool is_name = name.find_first_of(bracketed ? "/[]?#, " : "/[]?#, :") == name.npos;
    if (!name.empty() && is_name && port > 0 && port <= 65535) return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      fmt::format("\"{}\" is not an address; write HOST:PORT, such as db1:7400 or [::1]:7400",
                  Printable(address)));
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, bool pings) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // Only we know when a retry is safe.
  if (pings) {
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 5000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 5000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  // The scheme keeps a host named "unix" from being read as one.
  return grpc::CreateCustomChannel("dns:///" + address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

absl::Status FromGrpc(const grpc::Status& status) {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  if (code == absl::StatusCode::kDeadlineExceeded) return {code, "no answer"};
  if (code == absl::StatusCode::kUnimplemented)
    return {code, "it is no Gyre node, or too old for this"};
  if (code == absl::StatusCode::kUnavailable) {
    for (const auto& [jargon, words] : kPlainWords) {
      if (status.error_message().find(jargon) != std::string::npos) return {code, words};
    }
  }
  return {code, status.error_message()};
}

}  // namespace gyre::sdk
