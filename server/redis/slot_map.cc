#include "server/redis/slot_map.h"

#include <algorithm>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "server/runtime/address.h"

namespace gyre::redis {

SlotMap::SlotMap(const Ring& ring, const v1::Routes& routes)
    : cluster_(ring.cluster()), epoch_(ring.epoch()) {
  nodes_.push_back({.id = NodeId{routes.self()}, .up = true});
  absl::flat_hash_set<NodeId> up;
  absl::flat_hash_map<NodeId, uint32_t> serving;
  // Every node takes the same stand-in, as members have one order.
  std::optional<uint32_t> stand_in;
  for (const v1::Routes::Node& member : routes.nodes()) {
    const NodeId id{member.id()};
    if (member.up()) up.insert(id);
    const absl::StatusOr<runtime::Address> address =
        runtime::Address::Parse(member.redis_address());
    if (!address.ok()) continue;

    const uint32_t index = id == self().id ? 0 : nodes_.size();
    (index == 0 ? nodes_[0] : nodes_.emplace_back()) = {id, address->host, address->port,
                                                        member.up()};
    if (!member.up()) continue;
    serving[id] = index;
    stand_in = stand_in.value_or(index);
  }

  for (size_t range = 0; range < ring.range_count(); ++range) {
    const Placement& placement = ring.PlacementOf(static_cast<RangeId>(range));
    if (!placement.HasQuorum([&](NodeId node) { return up.contains(node); })) {
      failed_slots_ += kTokenCount / ring.range_count();
    }
    const auto* first = std::ranges::find_if(placement.current,
                                             [&](NodeId node) { return serving.contains(node); });
    owners_.push_back(first == placement.current.end() ? stand_in.value_or(0) : serving[*first]);
  }
}

std::vector<SlotMap::Run> SlotMap::Runs() const {
  const size_t width = kTokenCount / owners_.size();
  std::vector<Run> runs;
  for (size_t range = 0; range < owners_.size(); ++range) {
    const Node* node = &nodes_[owners_[range]];
    if (runs.empty() || runs.back().node != node) runs.push_back({range * width, 0, node});
    runs.back().last = (range + 1) * width - 1;
  }
  return runs;
}

}  // namespace gyre::redis
