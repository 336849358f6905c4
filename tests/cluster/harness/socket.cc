#include "tests/cluster/harness/socket.h"

#include <array>
#include <cerrno>
#include <utility>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/check.h"
#include "base/text.h"

namespace gyre::harness {
namespace {

// Makes a socket and binds or connects it, or returns -1.
int Open(std::string_view address, int (*attach)(int, const sockaddr*, socklen_t)) {
  const size_t colon = address.rfind(':');
  sockaddr_in target = {.sin_family = AF_INET};
  target.sin_port = htons(ParseInteger(address.substr(colon + 1)).value());
  const std::string host(address.substr(0, colon));
  GYRE_CHECK(inet_pton(AF_INET, host.c_str(), &target.sin_addr) == 1);

  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  GYRE_CHECK(descriptor >= 0);
  if (attach(descriptor, reinterpret_cast<sockaddr*>(&target), sizeof target) == 0) {
    return descriptor;
  }
  close(descriptor);
  return -1;
}

bool AreFree(const Doors& doors) {
  for (int distance = 0; distance <= 400; distance += 100) {
    const int descriptor = Open(doors.At(distance), bind);
    if (descriptor < 0) return false;
    close(descriptor);
  }
  return true;
}

}  // namespace

std::string Doors::At(int distance) const { return fmt::format("{}:{}", host, port + distance); }

std::string OwnLoopback() {
  const pid_t id = getpid();  // Below 2^22.
  return fmt::format("127.{}.{}.{}", 64 + (id >> 16), (id >> 8) & 0xff, id & 0xff);
}

Doors FreeDoors(int count, const std::string& host) {
  // Below the ports that the kernel hands to outgoing connections.
  static int next_port = 24000;
  for (int found = 0; found < count; ++next_port) {
    if (next_port % 500 == 100) {  // The next 400 are the other doors of the last 100.
      next_port += 400;
      found = 0;
    }
    GYRE_CHECK(next_port < 32000);
    found = AreFree({host, next_port}) ? found + 1 : 0;
  }
  return {host, next_port - count};
}

Connection::Connection(std::string_view address) : socket_(Open(address, connect)) {
  if (!open()) return;
  const int on = 1;
  const timeval patience = {.tv_sec = kPatience.count()};
  setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

Connection::~Connection() { Close(); }

bool Connection::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    // A failure leaves the socket open, since the other side may have said why it hung up.
    const ssize_t sent =
        TEMP_FAILURE_RETRY(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

std::optional<std::string> Connection::ReadLine() {
  while (received_.find("\r\n") == std::string::npos) {
    if (!Receive()) return std::nullopt;
  }
  std::optional<std::string> line = Read(received_.find("\r\n"));
  received_.erase(0, 2);
  return line;
}

std::optional<std::string> Connection::Read(size_t bytes) {
  while (received_.size() < bytes) {
    if (!Receive()) return std::nullopt;
  }
  std::string front = received_.substr(0, bytes);
  received_.erase(0, bytes);
  return front;
}

std::optional<std::string> Connection::ReadToEnd() {
  while (Receive()) {
  }
  if (timed_out_) return std::nullopt;
  return std::exchange(received_, "");
}

bool Connection::Receive() {
  if (!open()) return false;
  std::array<char, 16 * kKiB> buffer;
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_, buffer.data(), buffer.size(), 0));
  if (size <= 0) {
    timed_out_ = size < 0 && errno == EAGAIN;
    Close();
    return false;
  }
  received_.append(buffer.data(), size);
  return true;
}

void Connection::Close() {
  if (open()) close(std::exchange(socket_, -1));
}

void RedisClient::Send(const Words& command) {
  std::string frame = fmt::format("*{}\r\n", command.size());
  for (const std::string& word : command) frame += fmt::format("${}\r\n{}\r\n", word.size(), word);
  connection_.Send(frame);
}

std::string RedisClient::Receive() {
  std::optional<std::string> line = connection_.ReadLine();
  if (!line.has_value()) return std::string(kBroken);
  if (*line == "$-1") return std::string(kNil);
  if (!line->starts_with('$')) return *std::move(line);
  const std::optional<std::string> bulk = connection_.Read(ParseInteger(line->substr(1)).value());
  if (!bulk.has_value() || connection_.ReadLine() != "") return std::string(kBroken);
  return "$" + *bulk;
}

std::string RedisClient::Call(const Words& command) {
  Send(command);
  return Receive();
}

int HttpStatus(std::string_view address, std::string_view path) {
  Connection connection(address);
  connection.Send(
      fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", path, address));
  const std::string reply = connection.ReadToEnd().value_or("");
  if (!reply.starts_with("HTTP/1.1 ")) return 0;
  return ParseInteger(reply.substr(9, 3)).value_or(0);
}

}  // namespace gyre::harness
