#pragma once

// From what an operator asks for to the ring that starts it, or to a refusal. Pure functions.

#include <string_view>

#include <absl/status/statusor.h>

#include "gyre/v1/admin.pb.h"
#include "membership/ring.h"
#include "server/topology/view.h"

namespace gyre::topology {

struct PlannedChange {
  RingPtr ring;
  v1::Plan plan;
};

// The ring that follows the view's. A refusal gives the reason and the next command to type. It is
// Unavailable if it rests on who is alive, which gossip may be a moment late to know.
absl::StatusOr<PlannedChange> PlanChange(const View& view, const v1::ChangeRequest& request);

// What going from one layout to another copies, and leaves on each node. `from` may be empty.
v1::Plan DescribeMove(const View& view, const v1::Layout& from, const v1::Layout& to);

// Whether the ring's latest change retires a live node of this name.
bool Decommissions(const Ring& ring, std::string_view name);

}  // namespace gyre::topology
