#include "server/runtime/socket.h"

#include <cerrno>
#include <system_error>

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

namespace gyre::runtime {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// A client that vanishes without a word is noticed after about two minutes.
constexpr int kKeepaliveIdleSeconds = 60;
constexpr int kKeepaliveIntervalSeconds = 6;

void SetOption(const Descriptor& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof(value));
}

Descriptor NewSocket(const Endpoint& endpoint) {
  Descriptor socket(::socket(endpoint.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
  if (socket.valid()) SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

absl::Status LastError() { return absl::UnavailableError(std::generic_category().message(errno)); }

std::optional<size_t> Moved(ssize_t result) {
  if (result > 0) return result;
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Descriptor> Listen(const Endpoint& endpoint) {
  Descriptor socket = NewSocket(endpoint);
  if (!socket.valid()) return LastError();
  SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (endpoint.storage.ss_family == AF_INET6) SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);

  // Accepted sockets inherit these.
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, kKeepaliveIdleSeconds);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, kKeepaliveIntervalSeconds);

  if (::bind(socket.get(), endpoint.raw(), endpoint.length) != 0) return LastError();
  if (::listen(socket.get(), SOMAXCONN) != 0) return LastError();
  return socket;
}

Descriptor Accept(const Descriptor& listening) {
  return Descriptor(::accept4(listening.get(), nullptr, nullptr, kSocketFlags));
}

Descriptor Connect(const Endpoint& endpoint) {
  Descriptor socket = NewSocket(endpoint);
  if (!socket.valid()) return {};
  const int result = ::connect(socket.get(), endpoint.raw(), endpoint.length);
  if (result != 0 && errno != EINPROGRESS) return {};
  return socket;
}

std::optional<size_t> ReadSome(const Descriptor& socket, std::span<char> room) {
  return Moved(::recv(socket.get(), room.data(), room.size(), 0));
}

std::optional<size_t> WriteSome(const Descriptor& socket, std::string_view bytes) {
  if (bytes.empty()) return 0;
  return Moved(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

void EndWriting(const Descriptor& socket) { ::shutdown(socket.get(), SHUT_WR); }

bool AllDelivered(const Descriptor& socket) {
  int unacknowledged = 0;
  return ::ioctl(socket.get(), SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0;
}

}  // namespace gyre::runtime
