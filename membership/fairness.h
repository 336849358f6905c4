#pragma once

// What the planner aims for: each member's fair share, and the fewest copies that reach it.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gyre/v1/ring.pb.h"

namespace gyre {

// A number of ranges that a member should have, give or take 2% or one vnode's worth.
struct Quota {
  double fair = 0;
  double slack = 0;

  int least() const { return std::max(0.0, std::ceil(fair - slack)); }
  int most() const { return std::floor(fair + slack); }

  // By how many ranges `count` is past the slack, on either side.
  double Excess(double count) const { return std::max(0.0, std::abs(count - fair) - slack); }
};

struct FairShare {
  Quota replicas;  // By weight, as far as zones allow and given that nobody holds a range twice.
  Quota leaders;   // By weight.
  double replicas_without_zones = 0;
};

// How many of one range's replicas a zone can have.
struct ZoneSeats {
  size_t least = 0;
  size_t most = 0;
};

// By zone, given each member's zone and how many members hold a range.
std::vector<ZoneSeats> DealSeats(std::span<const uint16_t> zone_of, size_t width);

// In the order of the layout's members. Who owns which vnode makes no difference.
std::vector<FairShare> FairSharesOf(const v1::Layout& layout);

// What the fair shares gain from one layout to the other, or what must move to bring every member
// within its slack, whichever is more. Who owns which vnode in `to` makes no difference.
double MinimumCopies(const v1::Layout& from, const v1::Layout& to);

}  // namespace gyre
