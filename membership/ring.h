#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "base/units.h"
#include "gyre/v1/ring.pb.h"
#include "membership/ids.h"
#include "membership/token.h"

namespace gyre {

using NodeList = absl::InlinedVector<NodeId, 4>;

inline bool Contains(std::span<const NodeId> nodes, NodeId node) {
  return std::ranges::find(nodes, node) != nodes.end();
}

// Who holds one range during one epoch. Each list has distinct nodes, the preferred leader first.
struct Placement {
  NodeList current;    // Never empty.
  NodeList next;       // Empty unless a change is under way that gives the range other replicas.
  NodeList replicas;   // `current`, then whomever `next` adds.
  bool joint = false;  // Whether `next` votes too.
  Epoch since{};       // When the voters last changed: the epoch of the range's ballots.

  bool moving() const { return !next.empty(); }
  std::span<const NodeId> voters() const { return joint ? replicas : current; }

  // Whether the voters for which `agrees(NodeId)` is true may decide for the range.
  template <typename Predicate>
  bool HasQuorum(Predicate agrees) const {
    const auto majority_of = [&](const NodeList& nodes) {
      return 2 * std::ranges::count_if(nodes, agrees) > std::ssize(nodes);
    };
    return majority_of(current) && (!joint || majority_of(next));
  }
};

// Which nodes hold which ranges during one epoch. Immutable, so threads share it freely.
// A ring knows nothing of liveness: a node that is down keeps its place.
class Ring {
 public:
  // InvalidArgument if the ring contradicts itself, as when the number of vnodes is not a power of
  // two or an owner is not a member.
  static absl::StatusOr<std::shared_ptr<const Ring>> Create(v1::Ring proto);

  const v1::Ring& proto() const { return proto_; }
  ClusterId cluster() const { return ClusterId{proto_.cluster()}; }
  Epoch epoch() const { return Epoch{proto_.epoch()}; }
  bool stable() const { return proto_.phase() == v1::Ring::STABLE; }

  // Data ranges are numbered from 0. The system range comes after them, and no key hashes to it.
  size_t range_count() const { return placements_.size() - 1; }
  RangeId system_range() const { return static_cast<RangeId>(range_count()); }

  RangeId RangeOf(Token token) const {
    return static_cast<RangeId>(Raw(token) * range_count() / kTokenCount);
  }
  RangeId RangeOf(std::string_view key) const { return RangeOf(TokenOf(key)); }

  // Valid as long as this ring is.
  const Placement& PlacementOf(RangeId range) const { return placements_[Raw(range)]; }

  // Those of the current layout, then those that the next one adds.
  std::span<const v1::Member> members() const { return members_; }
  const v1::Member* FindMember(NodeId node) const;  // Null if there is none.
  bool WasRemoved(NodeId node) const;

 private:
  explicit Ring(v1::Ring proto);

  v1::Ring proto_;
  std::vector<v1::Member> members_;
  std::vector<Placement> placements_;  // By range, so that routing never walks the ring.
};

using RingPtr = std::shared_ptr<const Ring>;

}  // namespace gyre
