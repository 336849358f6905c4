#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "membership/ring.h"

namespace gyre::replication {

inline constexpr uint32_t kMostLanes = 16;

// A node deals its ranges into lanes, and each lane has an event loop to itself. Nodes may differ
// in their counts. Those are powers of two, so that between like nodes a lane talks to just one.
struct Lane {
  uint32_t index = 0;
  uint32_t count = 1;
};

// The system range is in the first lane, beside gossip and topology.
inline uint32_t LaneOf(const Ring& ring, RangeId range, uint32_t lanes) {
  return range == ring.system_range() ? 0 : Raw(range) & (lanes - 1);
}

// Lanes store their records apart, and at a start each reads those of all.
inline std::string RecordOf(std::string_view name, uint32_t lane) {
  return std::string(name) + "/" + std::to_string(lane);
}

}  // namespace gyre::replication
