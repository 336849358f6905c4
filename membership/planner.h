#pragma once

// Pure functions from what a cluster should look like to the rings that take it there.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "gyre/v1/ring.pb.h"
#include "membership/ring.h"

namespace gyre {

struct PlannedLayout {
  v1::Layout layout;
  std::vector<std::string> warnings;  // For the operator, as when zones defeat weights.
};

// Both give each member a share of replicas and of leaders that follows its weight. Both are
// InvalidArgument for no members, a repeated id, a weight that is not positive, or counts that no
// ring can have. They are deterministic, and usually take under 10 ms for 1024 vnodes; a hard plan
// takes about half a second.

absl::StatusOr<PlannedLayout> PlanFirstLayout(std::span<const v1::Member> members,
                                              uint32_t replicas, uint32_t vnodes);

// `members` and `replicas` are what is wanted afterwards. Copies as little as it can: a newcomer
// of the same zone and weight as a member that leaves takes exactly its place, also in the list.
absl::StatusOr<PlannedLayout> PlanNextLayout(const v1::Layout& current,
                                             std::span<const v1::Member> members,
                                             uint32_t replicas);

}  // namespace gyre
