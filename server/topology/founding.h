#pragma once

// When an empty node may make a first ring. Mistakes here make two clusters of one.

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "base/units.h"
#include "server/topology/changes.h"
#include "server/topology/view.h"

namespace gyre::topology {

// Members call lost addresses each second, so this much silence shows that there are none.
inline constexpr Duration kFoundingSilence = 3s;

struct Founding {
  struct Seed {
    std::string address;
    NodeId answers = kNoNode;  // Who has just answered there. It is in the view.
  };

  View view;  // Without a ring.
  std::vector<Seed> seeds;
  bool loopback = false;
  Duration uptime{};
  uint32_t replicas = 0;
  uint32_t vnodes = 0;
};

// Equal for lists that differ only in order and repeats.
uint64_t DigestOfSeeds(std::vector<std::string> seeds);

// Without being asked, a node founds if it has no seeds and listens on loopback, or if it has the
// lowest id of two or more seeds that all answer, agree on the list and know of no cluster.
// Otherwise FailedPrecondition, with a message that completes "waiting ...".
absl::StatusOr<PlannedChange> FoundUnasked(const Founding& facts);

// `gyre init`: a cluster of every pending node.
absl::StatusOr<PlannedChange> FoundOnRequest(const Founding& facts);

}  // namespace gyre::topology
