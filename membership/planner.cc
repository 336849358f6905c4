#include "membership/planner.h"

#include <algorithm>
#include <utility>

#include "membership/layout.h"

namespace gyre {
namespace {

constexpr MemberIndex kNobody = kMaxMembers;

MemberIndex IndexOf(const v1::Layout& layout, uint64_t id) {
  const auto found = std::ranges::find(layout.members(), id, &v1::Member::id);
  return found == layout.members().end() ? kNobody : found - layout.members().begin();
}

// For each member of `current`, who stands for it in `next`: itself, a newcomer of the same zone
// and weight, or nobody.
std::vector<MemberIndex> FindHeirs(const v1::Layout& current, const v1::Layout& next) {
  std::vector<MemberIndex> heirs;
  heirs.reserve(current.members_size());
  for (const v1::Member& member : current.members()) heirs.push_back(IndexOf(next, member.id()));
  for (int newcomer = 0; newcomer < next.members_size(); ++newcomer) {
    if (std::ranges::count(heirs, newcomer) > 0) continue;
    for (int old = 0; old < current.members_size(); ++old) {
      if (heirs[old] == kNobody && current.members(old).zone() == next.members(newcomer).zone() &&
          current.members(old).weight() == next.members(newcomer).weight()) {
        heirs[old] = newcomer;
        break;
      }
    }
  }
  return heirs;
}

// Takes `count` of the candidates, spread over zones, and otherwise in their order.
std::vector<MemberIndex> SpreadOverZones(std::vector<MemberIndex> candidates, size_t count,
                                         std::span<const uint16_t> zones) {
  std::vector<size_t> taken(zones.size());
  for (auto seat = candidates.begin(); seat != candidates.begin() + count; ++seat) {
    const auto best = std::ranges::min_element(
        seat, candidates.end(), {}, [&](MemberIndex member) { return taken[zones[member]]; });
    std::rotate(seat, best, best + 1);
    ++taken[zones[*seat]];
  }
  candidates.resize(count);
  return candidates;
}

bool SurvivesAnyZone(std::span<const MemberIndex> voters, std::span<const uint16_t> zones) {
  const auto zone_of = [&](MemberIndex member) { return zones[member]; };
  return std::ranges::all_of(voters, [&](MemberIndex voter) {
    return 2 * std::ranges::count(voters, zones[voter], zone_of) < std::ssize(voters);
  });
}

// Sitting voters keep their seats unless that would crowd a zone.
void ChooseSystemVoters(std::vector<MemberIndex> sitting, v1::Layout& layout) {
  std::vector<MemberIndex> candidates = std::move(sitting);
  std::erase(candidates, kNobody);
  for (int member = 0; member < layout.members_size(); ++member) {
    if (std::ranges::count(candidates, member) == 0) candidates.push_back(member);
  }

  const std::vector<uint16_t> zones = NumberZones(layout);
  const size_t count = candidates.size() >= 5 ? 5 : candidates.size() >= 3 ? 3 : 1;
  std::vector<MemberIndex> voters = SpreadOverZones(candidates, count, zones);
  // Three voters in three zones are safer than five of which one zone has three.
  if (count == 5 && !SurvivesAnyZone(voters, zones) &&
      SurvivesAnyZone(std::span(voters).first(3), zones)) {
    voters.resize(3);
  }
  for (const MemberIndex member : candidates) {
    if (std::ranges::count(voters, member) > 0) {
      layout.add_system_voters(layout.members(member).id());
    }
  }
}

// Gives each vnode that has no owner, or whose owner has too many, to whoever has the fewest.
void ChooseOwners(std::vector<MemberIndex> owners, v1::Layout& layout) {
  double total = 0;
  for (const v1::Member& member : layout.members()) total += member.weight();
  std::vector<double> surplus;
  for (const v1::Member& member : layout.members()) {
    surplus.push_back(-member.weight() / total * owners.size());
  }
  for (const MemberIndex owner : owners) {
    if (owner != kNobody) ++surplus[owner];
  }
  const size_t stride = owners.size() * 5 / 8 | 1;
  for (size_t i = 0; i < owners.size(); ++i) {
    MemberIndex& owner = owners[i * stride % owners.size()];
    const auto neediest = std::ranges::min_element(surplus);
    if (owner != kNobody) {
      if (surplus[owner] - *neediest <= 1.001 || surplus[owner] < 0.5) continue;
      --surplus[owner];
    }
    owner = neediest - surplus.begin();
    ++*neediest;
  }
  layout.mutable_owners()->Assign(owners.begin(), owners.end());
}

absl::StatusOr<PlannedLayout> Plan(const v1::Layout& current, std::span<const v1::Member> members,
                                   uint32_t replicas, uint32_t vnodes) {
  if (absl::Status status = CheckCounts(replicas, vnodes); !status.ok()) return status;
  if (absl::Status status = CheckMembers(members); !status.ok()) return status;

  v1::Layout next;
  next.mutable_members()->Assign(members.begin(), members.end());
  next.set_replicas(replicas);
  const std::vector<MemberIndex> heirs = FindHeirs(current, next);

  std::vector<MemberIndex> sitting;
  for (const uint64_t id : current.system_voters()) sitting.push_back(heirs[IndexOf(current, id)]);
  ChooseSystemVoters(std::move(sitting), next);

  std::vector<MemberIndex> owners(vnodes, kNobody);
  for (int vnode = 0; vnode < current.owners_size(); ++vnode) {
    owners[vnode] = heirs[current.owners(vnode)];
  }
  ChooseOwners(std::move(owners), next);
  return PlannedLayout{.layout = std::move(next)};
}

}  // namespace

absl::StatusOr<PlannedLayout> PlanFirstLayout(std::span<const v1::Member> members,
                                              uint32_t replicas, uint32_t vnodes) {
  return Plan(v1::Layout(), members, replicas, vnodes);
}

absl::StatusOr<PlannedLayout> PlanNextLayout(const v1::Layout& current,
                                             std::span<const v1::Member> members,
                                             uint32_t replicas) {
  if (absl::Status status = CheckLayout(current); !status.ok()) return status;
  return Plan(current, members, replicas, current.owners_size());
}

}  // namespace gyre
