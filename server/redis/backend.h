#pragma once

#include <cstdint>

#include "keyspace/gateway.h"
#include "server/redis/clients.h"
#include "server/redis/cursors.h"
#include "server/redis/slot_map.h"

namespace gyre::redis {

enum class Port {
  kMain,     // Poses as one large server.
  kCluster,  // Poses as one node of a Redis Cluster.
};

// What the sessions of all of a node's loops have in common.
struct Shared {
  // The seed must differ from node to node, and from start to start.
  explicit Shared(uint64_t seed) : cursors(seed) {}

  const Instant started = std::chrono::steady_clock::now();
  Clients clients;
  Cursors cursors;
};

// The node, as the sessions of one loop see it.
class Backend : public keyspace::Gateway {
 public:
  // Null until there is a cluster. Another pointer means another map.
  virtual const SlotMapPtr& slot_map() = 0;
  virtual Shared& shared() = 0;

 protected:
  ~Backend() = default;
};

}  // namespace gyre::redis
