#pragma once

// Clients that share no code with the product, and can send what a real one never would.

#include <optional>
#include <string>
#include <string_view>

#include "tests/cluster/harness/process.h"

namespace gyre::harness {

// Where a node listens: gRPC on `port`, and the other doors at their default distances.
struct Doors {
  std::string host;
  int port = 0;

  std::string grpc() const { return At(0); }
  std::string redis() const { return At(100); }
  std::string redis_cluster() const { return At(200); }
  std::string http() const { return At(300); }
  std::string link() const { return At(400); }
  std::string At(int distance) const;
};

// An address in 127.0.0.0/8 made from the process id, so that tests which run side by side never
// compete for a port or meet each other's nodes.
std::string OwnLoopback();

// Ports that are free for one node. Those of the next `count` - 1, one higher each, are free too.
Doors FreeDoors(int count = 1, const std::string& host = OwnLoopback());

// A blocking TCP connection to IPV4:PORT. Once it is refused or broken, every call fails.
class Connection {
 public:
  explicit Connection(std::string_view address);
  Connection(const Connection&) = delete;
  ~Connection();

  bool open() const { return socket_ >= 0; }

  bool Send(std::string_view bytes);
  // Without its CR LF.
  std::optional<std::string> ReadLine();
  std::optional<std::string> Read(size_t bytes);
  // Everything up to the other side's hang-up. Nothing, if it keeps the connection open.
  std::optional<std::string> ReadToEnd();

 private:
  bool Receive();
  void Close();

  int socket_ = -1;
  bool timed_out_ = false;
  std::string received_;
};

// Speaks RESP2. A reply is its type byte and then its text: "+OK", "-ERR ...", ":7" or "$pears".
class RedisClient {
 public:
  static constexpr std::string_view kNil = "nil";
  static constexpr std::string_view kBroken = "connection broken";

  explicit RedisClient(std::string_view address) : connection_(address) {}

  bool open() const { return connection_.open(); }

  void Send(const Words& command);
  std::string Receive();
  std::string Call(const Words& command);

 private:
  Connection connection_;
};

// The status of an HTTP GET, or 0 if there is no answer.
int HttpStatus(std::string_view address, std::string_view path);

}  // namespace gyre::harness
