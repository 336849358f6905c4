#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "keyspace/gateway.h"
#include "server/redis/arguments.h"

namespace gyre::redis {

// One call of SCAN.
struct Scan {
  std::vector<RangeId> ranges;  // Those that are left, in order.
  std::string from;             // In the first of them.
  // The place in the first was lost, and may be again, as when a client changes node at each call.
  // The scan would never end unless this call got past that range.
  bool place_lost = false;
  ScanOptions options;
};

struct Scanned {
  std::vector<std::string> keys;
  std::optional<RangeId> next;  // Nothing at the end.
  std::string from;
};

// Reads until it has looked at `options.count` keys or the ranges end, several ranges at a time
// where they hold few. `done` runs once nothing is in flight, perhaps inside this call.
void RunScan(keyspace::Gateway& gateway, Scan scan,
             absl::AnyInvocable<void(absl::StatusOr<Scanned>)> done);

}  // namespace gyre::redis
