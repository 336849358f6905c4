#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "keyspace/gateway.h"

namespace gyre::keyspace {

// Ascending, and adjacent. All of the ring's, unless the prefix holds a whole {tag}.
std::vector<RangeId> RangesOf(const Ring& ring, std::string_view prefix = {});

// Takes a list or a clear through every page of some ranges, a few ranges at a time.
struct Walk {
  std::vector<RangeId> ranges;
  v1::Operation operation;              // Its span needs only the prefix.
  std::chrono::milliseconds timeout{};  // For each page. 0 means the default.
  // May be null. Ranges are interleaved. An error ends the walk.
  absl::AnyInvocable<absl::Status(v1::Page&)> on_page;
};

// `done` gets the sum of the pages' counts, or the first error, once nothing is in flight. A clear
// that fails after it has deleted something is "outcome unknown". It may run inside this call.
void RunWalk(Gateway& gateway, Walk walk, absl::AnyInvocable<void(absl::StatusOr<uint64_t>)> done);

}  // namespace gyre::keyspace
