#pragma once

// Rule 7: the rings that a change passes through. Each result has the next epoch.

#include "gyre/v1/ring.pb.h"
#include "membership/ring.h"

namespace gyre {

// The layouts given to these must come from the planner.
RingPtr FirstRing(ClusterId cluster, v1::Layout layout);

// From Stable to Copying. Fills in the record's epoch.
RingPtr BeginChange(const Ring& stable, v1::Layout next, v1::ChangeRecord change);

// From Copying to Joint, or from Joint to Stable, where the members that left count as removed.
RingPtr AdvanceChange(const Ring& changing);

// From Copying or Joint back to the current layout. A node that was joining may join again.
RingPtr CancelChange(const Ring& changing);

}  // namespace gyre
