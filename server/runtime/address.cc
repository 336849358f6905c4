#include "server/runtime/address.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include "base/text.h"

namespace gyre::runtime {
namespace {

absl::Status Malformed(std::string_view text, std::string_view problem) {
  return absl::InvalidArgumentError(
      fmt::format("the address '{}' {}; write HOST:PORT, such as 127.0.0.1:7400 or [::1]:7400",
                  Printable(text), problem));
}

bool IsHost(std::string_view host, std::string_view punctuation) {
  return !host.empty() && host.size() <= 255 && std::ranges::all_of(host, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

absl::StatusOr<std::vector<Endpoint>> LookUp(const Address& address, int flags) {
  const addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int error = ::getaddrinfo(address.host.c_str(), port.c_str(), &hints, &first)) {
    return absl::NotFoundError(
        fmt::format("cannot resolve '{}': {}", address.host, ::gai_strerror(error)));
  }
  const absl::Cleanup release = [first] { ::freeaddrinfo(first); };

  std::vector<Endpoint> endpoints;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
      if (found->ai_family != family) continue;
      Endpoint& endpoint = endpoints.emplace_back();
      endpoint.length = found->ai_addrlen;
      std::memcpy(&endpoint.storage, found->ai_addr, found->ai_addrlen);
    }
  }
  return endpoints;
}

const in6_addr& Ipv6Of(const sockaddr* raw) {
  return reinterpret_cast<const sockaddr_in6*>(raw)->sin6_addr;
}

// In host order. IPv6 has a spelling for these too.
std::optional<uint32_t> Ipv4Of(const sockaddr* raw) {
  if (raw->sa_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(raw)->sin_addr.s_addr);
  }
  if (IN6_IS_ADDR_V4MAPPED(&Ipv6Of(raw))) return ntohl(Ipv6Of(raw).s6_addr32[3]);
  return std::nullopt;
}

std::optional<std::string> FirstOutwardHost(int family) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return std::nullopt;
  const absl::Cleanup release = [first] { ::freeifaddrs(first); };

  for (const ifaddrs* found = first; found != nullptr; found = found->ifa_next) {
    const sockaddr* raw = found->ifa_addr;
    if (raw == nullptr || raw->sa_family != family) continue;
    if ((found->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING) continue;
    if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&Ipv6Of(raw))) continue;
    std::array<char, NI_MAXHOST> host{};
    const socklen_t length = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if (::getnameinfo(raw, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      return host.data();
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text,
                                       std::optional<uint16_t> default_port) {
  const bool bracketed = text.starts_with('[');
  const size_t host_end = text.find(bracketed ? ']' : ':');
  if (bracketed && host_end == std::string_view::npos) return Malformed(text, "lacks its ']'");
  if (!bracketed && std::ranges::count(text, ':') > 1) return Malformed(text, "has several colons");

  const std::string_view host = bracketed ? text.substr(1, host_end - 1) : text.substr(0, host_end);
  if (!IsHost(host, bracketed ? ".-_:%" : ".-_")) return Malformed(text, "has no valid host");
  if (ParseInteger(host).has_value()) return Malformed(text, "has a bare number for a host");

  const std::string_view rest = text.substr(host.size() + (bracketed ? 2 : 0));
  if (rest.empty()) {
    if (!default_port.has_value()) return Malformed(text, "has no port");
    return Address{std::string(host), *default_port};
  }
  const int64_t port = rest.starts_with(':') ? ParseInteger(rest.substr(1)).value_or(0) : 0;
  if (port < 1 || port > std::numeric_limits<uint16_t>::max()) {
    return Malformed(text, "has no port from 1 to 65535");
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

std::string Address::ToString() const {
  if (host.find(':') == std::string::npos) return fmt::format("{}:{}", host, port);
  return fmt::format("[{}]:{}", host, port);
}

bool Endpoint::loopback() const {
  if (const std::optional<uint32_t> ipv4 = Ipv4Of(raw())) return *ipv4 >> 24 == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&Ipv6Of(raw()));
}

bool Endpoint::wildcard() const {
  if (const std::optional<uint32_t> ipv4 = Ipv4Of(raw())) return *ipv4 == INADDR_ANY;
  return IN6_IS_ADDR_UNSPECIFIED(&Ipv6Of(raw()));
}

absl::StatusOr<std::vector<Endpoint>> Resolve(const Address& address) { return LookUp(address, 0); }

std::optional<Endpoint> ResolveNumeric(const Address& address) {
  const absl::StatusOr<std::vector<Endpoint>> endpoints = LookUp(address, AI_NUMERICHOST);
  if (!endpoints.ok()) return std::nullopt;
  return endpoints->front();
}

std::string HostOfThisMachine(const Endpoint& wildcard) {
  // The IPv6 wildcard takes IPv4 as well.
  std::optional<std::string> host = FirstOutwardHost(AF_INET);
  if (!host.has_value() && wildcard.storage.ss_family == AF_INET6) {
    host = FirstOutwardHost(AF_INET6);
  }
  return host.value_or("127.0.0.1");
}

}  // namespace gyre::runtime
