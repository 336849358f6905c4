#pragma once

#include <string_view>

#include "server/redis/backend.h"
#include "server/redis/transaction.h"

namespace gyre::redis {

// The version whose commands and replies the door has. Clients choose features by it.
inline constexpr std::string_view kRedisVersion = "7.2.4";

// What commands know of their connection. It changes only while no other command is under way.
struct Connection {
  // Tools send READONLY to any server, so the main port takes no notice. And what is read after
  // WATCH must be no older than the watch.
  bool reads_stale() const { return read_only && port == Port::kCluster && !transaction.begun(); }
  std::string_view mode() const { return port == Port::kCluster ? "cluster" : "standalone"; }

  Backend& backend;
  const Port port;
  Client client;
  Transaction transaction;
  bool read_only = false;
  bool hung_up = false;  // What the client sends from here on is ignored.
};

}  // namespace gyre::redis
