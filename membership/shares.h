#pragma once

// How much a layout gives each member, and what it costs to go from one layout to another.
// These count data ranges only, and need layouts from a Ring or from the planner.

#include <cstddef>
#include <vector>

#include "gyre/v1/ring.pb.h"

namespace gyre {

struct Share {
  size_t replicas = 0;  // How many ranges the member holds.
  size_t leaders = 0;   // Of how many it is the preferred leader.
  double fraction = 0;  // Of all replicas, so that a layout's fractions add up to 1.
};

// In the order of the layout's members.
std::vector<Share> SharesOf(const v1::Layout& layout);

// How many replicas `to` puts on nodes that do not hold them under `from`.
size_t CountCopies(const v1::Layout& from, const v1::Layout& to);

}  // namespace gyre
