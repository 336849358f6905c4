#include "membership/phases.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace gyre {
namespace {

RingPtr Seal(v1::Ring proto) {
  absl::StatusOr<RingPtr> ring = Ring::Create(std::move(proto));
  GYRE_CHECK(ring.ok());
  return *std::move(ring);
}

v1::Ring Successor(const Ring& ring, v1::Ring::Phase phase) {
  v1::Ring proto = ring.proto();
  proto.set_epoch(proto.epoch() + 1);
  proto.set_phase(phase);

  // Rule 8, fencing: the voters of a moving range change on the way into Joint, and out of it.
  if (phase == v1::Ring::JOINT || ring.proto().phase() == v1::Ring::JOINT) {
    for (size_t range = 0; range <= ring.range_count(); ++range) {
      if (ring.PlacementOf(static_cast<RangeId>(range)).moving()) {
        proto.set_voters_since(range, proto.epoch());
      }
    }
  }
  return proto;
}

}  // namespace

RingPtr FirstRing(ClusterId cluster, v1::Layout layout) {
  v1::Ring proto;
  proto.set_cluster(Raw(cluster));
  proto.set_epoch(1);
  proto.mutable_voters_since()->Resize(layout.owners_size() + 1, proto.epoch());
  *proto.mutable_current() = std::move(layout);
  return Seal(std::move(proto));
}

RingPtr BeginChange(const Ring& stable, v1::Layout next, v1::ChangeRecord change) {
  GYRE_CHECK(stable.stable());
  v1::Ring proto = Successor(stable, v1::Ring::COPYING);
  change.set_epoch(proto.epoch());
  *proto.mutable_next() = std::move(next);
  *proto.mutable_change() = std::move(change);
  return Seal(std::move(proto));
}

RingPtr AdvanceChange(const Ring& changing) {
  GYRE_CHECK(!changing.stable());
  if (changing.proto().phase() == v1::Ring::COPYING) {
    return Seal(Successor(changing, v1::Ring::JOINT));
  }

  v1::Ring proto = Successor(changing, v1::Ring::STABLE);
  for (const v1::Member& member : proto.current().members()) {
    if (std::ranges::count(proto.next().members(), member.id(), &v1::Member::id) == 0) {
      proto.add_removed(member.id());
    }
  }
  proto.mutable_current()->Swap(proto.mutable_next());
  proto.clear_next();
  return Seal(std::move(proto));
}

RingPtr CancelChange(const Ring& changing) {
  GYRE_CHECK(!changing.stable());
  v1::Ring proto = Successor(changing, v1::Ring::STABLE);
  proto.clear_next();
  proto.mutable_change()->set_cancelled(true);
  return Seal(std::move(proto));
}

}  // namespace gyre
