#pragma once

#include <vector>

#include "membership/layout.h"

namespace gyre {

// Owners for the vnodes of `next` that keep every member within the slack of its fair shares, with
// few copies from `current`, which is empty if there is no cluster yet. The search begins at
// `inherited`, where a vnode may belong to kNobody. It is deterministic, and its work is bounded:
// it returns the best that it has seen, and prefers balance to few copies.
std::vector<MemberIndex> SearchForOwners(const v1::Layout& current, const v1::Layout& next,
                                         std::vector<MemberIndex> inherited);

}  // namespace gyre
