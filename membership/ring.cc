#include "membership/ring.h"

#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include "membership/layout.h"

namespace gyre {
namespace {

absl::Status CheckLayouts(const v1::Ring& ring) {
  if (!v1::Ring::Phase_IsValid(ring.phase())) {
    return absl::InvalidArgumentError("the ring is in a phase that this version does not know");
  }
  if (ring.has_next() == (ring.phase() == v1::Ring::STABLE)) {
    return absl::InvalidArgumentError("a ring has a next layout exactly when it is not stable");
  }
  if (absl::Status status = CheckLayout(ring.current()); !status.ok()) return status;
  if (!ring.has_next()) return absl::OkStatus();
  if (ring.next().owners_size() != ring.current().owners_size()) {
    return absl::InvalidArgumentError("the ring's two layouts differ in their number of vnodes");
  }
  return CheckLayout(ring.next());
}

absl::Status CheckHistory(const v1::Ring& ring) {
  if (ring.voters_since_size() != ring.current().owners_size() + 1) {
    return absl::InvalidArgumentError("the ring does not date the voters of each range");
  }
  const auto [oldest, newest] = std::ranges::minmax(ring.voters_since());
  if (oldest == 0 || newest > ring.epoch() || ring.change().epoch() > ring.epoch()) {
    return absl::InvalidArgumentError(
        fmt::format("the ring of epoch {} names an epoch that it cannot know", ring.epoch()));
  }
  const absl::flat_hash_set<uint64_t> removed(ring.removed().begin(), ring.removed().end());
  for (const v1::Layout* layout : {&ring.current(), &ring.next()}) {
    for (const v1::Member& member : layout->members()) {
      if (removed.contains(member.id())) {
        return absl::InvalidArgumentError(
            fmt::format("node {:016x} is both a member and removed", member.id()));
      }
    }
  }
  return absl::OkStatus();
}

// For each range, then for the system range.
std::vector<NodeList> ReplicasUnder(const v1::Layout& layout) {
  std::vector<NodeList> replicas;
  replicas.reserve(layout.owners_size() + 1);
  for (const Holders& holders : HoldersOf(layout)) {
    NodeList& nodes = replicas.emplace_back();
    for (const MemberIndex member : holders) nodes.push_back(NodeId{layout.members(member).id()});
  }
  NodeList& voters = replicas.emplace_back();
  for (const uint64_t voter : layout.system_voters()) voters.push_back(NodeId{voter});
  return replicas;
}

}  // namespace

absl::StatusOr<RingPtr> Ring::Create(v1::Ring proto) {
  if (proto.cluster() == 0) return absl::InvalidArgumentError("the ring names no cluster");
  if (absl::Status status = CheckLayouts(proto); !status.ok()) return status;
  if (absl::Status status = CheckHistory(proto); !status.ok()) return status;
  return RingPtr(new Ring(std::move(proto)));
}

Ring::Ring(v1::Ring proto) : proto_(std::move(proto)), members_(MembersOf(proto_.current())) {
  for (const v1::Member& member : proto_.next().members()) {
    if (FindMember(NodeId{member.id()}) == nullptr) members_.push_back(member);
  }

  const std::vector<NodeList> current = ReplicasUnder(proto_.current());
  const std::vector<NodeList> next = stable() ? current : ReplicasUnder(proto_.next());
  placements_.resize(current.size());
  for (size_t range = 0; range < current.size(); ++range) {
    Placement& placement = placements_[range];
    placement.current = placement.replicas = current[range];
    placement.since = Epoch{proto_.voters_since(range)};
    // A new order alone moves no data and changes no quorum.
    if (std::ranges::is_permutation(current[range], next[range])) continue;

    placement.next = next[range];
    placement.joint = proto_.phase() == v1::Ring::JOINT;
    for (const NodeId node : placement.next) {
      if (!Contains(placement.current, node)) placement.replicas.push_back(node);
    }
  }
}

const v1::Member* Ring::FindMember(NodeId node) const {
  const auto found = std::ranges::find(members_, Raw(node), &v1::Member::id);
  return found == members_.end() ? nullptr : &*found;
}

bool Ring::WasRemoved(NodeId node) const {
  return std::ranges::find(proto_.removed(), Raw(node)) != proto_.removed().end();
}

}  // namespace gyre
