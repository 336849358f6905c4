#include "membership/planner.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"
#include "membership/fairness.h"
#include "membership/layout.h"
#include "membership/owner_search.h"
#include "membership/shares.h"

namespace gyre {
namespace {

bool Alike(const v1::Member& one, const v1::Member& other) {
  return one.zone() == other.zone() && one.weight() == other.weight();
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
      if (heirs[old] == kNobody && Alike(current.members(old), next.members(newcomer))) {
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

// Whether each member stays as it is, or has an heir just like it.
bool OnlyReplaces(const v1::Layout& current, const v1::Layout& next,
                  std::span<const MemberIndex> heirs) {
  if (current.members_size() != next.members_size() || current.replicas() != next.replicas()) {
    return false;
  }
  for (int old = 0; old < current.members_size(); ++old) {
    if (heirs[old] == kNobody || !Alike(current.members(old), next.members(heirs[old]))) {
      return false;
    }
  }
  return true;
}

v1::Layout Replace(const v1::Layout& current, const v1::Layout& next,
                   std::span<const MemberIndex> heirs) {
  v1::Layout replaced = current;
  for (int old = 0; old < current.members_size(); ++old) {
    *replaced.mutable_members(old) = next.members(heirs[old]);
  }
  for (uint64_t& voter : *replaced.mutable_system_voters()) {
    voter = replaced.members(IndexOf(current, voter)).id();
  }
  return replaced;
}

v1::Layout Rebalance(const v1::Layout& current, v1::Layout next, std::span<const MemberIndex> heirs,
                     size_t vnodes) {
  std::vector<MemberIndex> sitting;
  for (const uint64_t id : current.system_voters()) sitting.push_back(heirs[IndexOf(current, id)]);
  ChooseSystemVoters(std::move(sitting), next);

  std::vector<MemberIndex> owners(vnodes, kNobody);
  for (int vnode = 0; vnode < current.owners_size(); ++vnode) {
    owners[vnode] = heirs[current.owners(vnode)];
  }
  next.mutable_owners()->Resize(vnodes, 0);
  std::ranges::copy(SearchForOwners(current, next, std::move(owners)),
                    next.mutable_owners()->begin());
  return next;
}

// At most one of each kind, about the member that it concerns most.
std::vector<std::string> WarningsAbout(const v1::Layout& layout) {
  const std::vector<FairShare> fair = FairSharesOf(layout);
  const std::vector<Share> shares = SharesOf(layout);
  const auto name = [&](size_t member) { return Printable(layout.members(member).name()); };
  const auto worst = [&](auto excess_of) {
    const auto members = std::views::iota(size_t{0}, shares.size());
    const size_t member = std::ranges::max(members, {}, excess_of);
    return excess_of(member) > 0 ? std::optional(member) : std::nullopt;
  };
  const double width = Walk(layout).width();
  const double percent = width * layout.owners_size() / 100;
  std::vector<std::string> warnings;

  if (const auto member = worst([&](size_t m) {
        return fair[m].replicas.fair - fair[m].replicas_without_zones - fair[m].replicas.slack;
      })) {
    const std::string& zone = layout.members(*member).zone();
    warnings.push_back(fmt::format(
        "Zones defeat weights: {} gets {:.1f}% of the replicas where its weight asks for {:.1f}%, "
        "because each range is spread over the zones. {}",
        name(*member), shares[*member].replicas / percent,
        fair[*member].replicas_without_zones / percent,
        zone.empty() ? "The nodes without a zone count as one zone; give every node a --zone."
                     : fmt::format("Add nodes to zone {} to even this out.", Printable(zone))));
  }
  if (const auto member = worst([&](size_t m) {
        return width * fair[m].leaders.fair - layout.owners_size() - fair[m].replicas.slack;
      })) {
    warnings.push_back(fmt::format(
        "The weight of {} asks for {:.1f}% of the replicas, but no node holds a range twice, so "
        "it gets {:.1f}%. More nodes would let it take its share.",
        name(*member), width * fair[*member].leaders.fair / percent,
        shares[*member].replicas / percent));
  }
  if (const auto member = worst([&](size_t m) {
        return fair[m].replicas.Excess(shares[m].replicas) +
               fair[m].leaders.Excess(shares[m].leaders);
      })) {
    warnings.push_back(fmt::format(
        "No even layout was found: {} holds {} ranges and leads {}, where {:.0f} and {:.0f} "
        "would be fair.",
        name(*member), shares[*member].replicas, shares[*member].leaders,
        fair[*member].replicas.fair, fair[*member].leaders.fair));
  }
  return warnings;
}

absl::StatusOr<PlannedLayout> Plan(const v1::Layout& current, std::span<const v1::Member> members,
                                   uint32_t replicas, uint32_t vnodes) {
  if (absl::Status status = CheckCounts(replicas, vnodes); !status.ok()) return status;
  if (absl::Status status = CheckMembers(members); !status.ok()) return status;

  v1::Layout next;
  next.mutable_members()->Assign(members.begin(), members.end());
  next.set_replicas(replicas);
  const std::vector<MemberIndex> heirs = FindHeirs(current, next);

  PlannedLayout plan;
  plan.layout = OnlyReplaces(current, next, heirs) ? Replace(current, next, heirs)
                                                   : Rebalance(current, next, heirs, vnodes);
  plan.warnings = WarningsAbout(plan.layout);
  return plan;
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
