#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <sys/socket.h>

namespace gyre::runtime {

// An address as people write it: "db1:7400", "10.0.0.1:7400" or "[::1]:7400".
struct Address {
  // InvalidArgument if it is malformed, or lacks a port and there is no default.
  static absl::StatusOr<Address> Parse(std::string_view text,
                                       std::optional<uint16_t> default_port = std::nullopt);
  std::string ToString() const;

  std::string host;  // Without brackets.
  uint16_t port = 0;
};

// An address as the kernel takes it.
struct Endpoint {
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage); }
  bool loopback() const;
  bool wildcard() const;

  sockaddr_storage storage{};
  socklen_t length = 0;
};

// Never empty, and IPv4 comes first. May block for seconds.
absl::StatusOr<std::vector<Endpoint>> Resolve(const Address& address);
// Never blocks. Nothing if the host is a name.
std::optional<Endpoint> ResolveNumeric(const Address& address);

// A host at which other machines can reach a socket that listens on this wildcard.
std::string HostOfThisMachine(const Endpoint& wildcard);

}  // namespace gyre::runtime
