#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <absl/status/status.h>

#include "client/transfer/item.h"

namespace gyre::transfer {

class RedisConnection;

// The keys of a Redis server that did not become items.
struct LeftBehind {
  std::map<std::string, uint64_t> other_types;  // By the type's name.
  uint64_t vanished = 0;                        // Deleted or expired since they were listed.
  uint64_t too_large = 0;
  std::string first_too_large;
};

// Reads every string and hash of one server, each at one instant with its TTL. A key that is there
// throughout comes at least once.
//
// In a cluster, `importing` says that a slot is on its way to this node. Keys that are on their way
// out are passed over. FailedPrecondition if a whole slot has moved.
absl::Status ScanServer(RedisConnection& connection, bool importing, Sink sink, LeftBehind& left);

}  // namespace gyre::transfer
