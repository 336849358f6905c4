#include "membership/layout.h"

#include <bit>
#include <cmath>
#include <string_view>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include "base/text.h"
#include "membership/token.h"

namespace gyre {
namespace {

absl::Status CheckSystemVoters(const v1::Layout& layout) {
  const auto& voters = layout.system_voters();
  if (voters.size() != 1 && voters.size() != 3 && voters.size() != 5) {
    return absl::InvalidArgumentError(
        fmt::format("the system range has {} voters; it needs 1, 3 or 5", voters.size()));
  }
  for (const uint64_t voter : voters) {
    if (std::ranges::count(voters, voter) > 1) {
      return absl::InvalidArgumentError(fmt::format("system voter {:016x} is listed twice", voter));
    }
    if (std::ranges::count(layout.members(), voter, &v1::Member::id) == 0) {
      return absl::InvalidArgumentError(fmt::format("system voter {:016x} is not a member", voter));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCounts(size_t replicas, size_t vnodes) {
  if (replicas < 1 || replicas > kMaxReplicas) {
    return absl::InvalidArgumentError(
        fmt::format("a range cannot have {} replicas; choose 1 to {}", replicas, kMaxReplicas));
  }
  if (!std::has_single_bit(vnodes) || vnodes > kTokenCount) {
    return absl::InvalidArgumentError(fmt::format(
        "a ring cannot have {} vnodes; choose a power of two up to {}", vnodes, kTokenCount));
  }
  return absl::OkStatus();
}

absl::Status CheckMembers(std::span<const v1::Member> members) {
  if (members.empty() || members.size() > kMaxMembers) {
    return absl::InvalidArgumentError(fmt::format("a ring cannot have {} members; it takes 1 to {}",
                                                  members.size(), kMaxMembers));
  }
  absl::flat_hash_set<uint64_t> ids;
  for (const v1::Member& member : members) {
    if (member.id() == 0) {
      return absl::InvalidArgumentError(
          fmt::format("member {} has no id", Printable(member.name())));
    }
    if (!ids.insert(member.id()).second) {
      return absl::InvalidArgumentError(
          fmt::format("member {} repeats the id {:016x}", Printable(member.name()), member.id()));
    }
    if (!std::isfinite(member.weight()) || member.weight() <= 0) {
      return absl::InvalidArgumentError(
          fmt::format("member {} cannot have the weight {}; choose a positive number",
                      Printable(member.name()), member.weight()));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLayout(const v1::Layout& layout) {
  if (absl::Status status = CheckCounts(layout.replicas(), layout.owners_size()); !status.ok()) {
    return status;
  }
  if (absl::Status status = CheckMembers(MembersOf(layout)); !status.ok()) return status;
  if (const int64_t owner = std::ranges::max(layout.owners()); owner >= layout.members_size()) {
    return absl::InvalidArgumentError(fmt::format("a vnode's owner, {}, is not a member", owner));
  }
  return CheckSystemVoters(layout);
}

std::vector<v1::Member> MembersOf(const v1::Layout& layout) {
  return {layout.members().begin(), layout.members().end()};
}

MemberIndex IndexOf(const v1::Layout& layout, uint64_t id) {
  const auto found = std::ranges::find(layout.members(), id, &v1::Member::id);
  return found == layout.members().end() ? kNobody : found - layout.members().begin();
}

std::vector<uint16_t> NumberZones(const v1::Layout& layout) {
  absl::flat_hash_map<std::string_view, uint16_t> numbers;
  std::vector<uint16_t> zones;
  zones.reserve(layout.members_size());
  for (const v1::Member& member : layout.members()) {
    zones.push_back(numbers.try_emplace(member.zone(), numbers.size()).first->second);
  }
  return zones;
}

Walk::Walk(const v1::Layout& layout)
    : zones_(NumberZones(layout)), width_(std::min<size_t>(layout.replicas(), zones_.size())) {}

Holders Walk::Before(const Holders& after, MemberIndex owner) const {
  std::array<MemberIndex, kMaxReplicas + 1> met{owner};
  size_t count = 1;
  for (const MemberIndex member : after) {
    if (member != owner) met[count++] = member;
  }
  const size_t skipped = count > width_ ? FarthestInFullestZone({met.data(), count}) : count;

  Holders holders;
  for (size_t i = 0; i < count; ++i) {
    if (i != skipped) holders.members_[holders.size_++] = met[i];
  }
  return holders;
}

size_t Walk::FarthestInFullestZone(std::span<const MemberIndex> members) const {
  size_t farthest = 0;
  size_t most_nearer = 0;
  for (size_t i = 1; i < members.size(); ++i) {
    size_t nearer = 0;
    for (size_t j = 0; j < i; ++j) nearer += zones_[members[j]] == zones_[members[i]] ? 1 : 0;
    if (nearer >= most_nearer) {
      most_nearer = nearer;
      farthest = i;
    }
  }
  return farthest;
}

std::vector<Holders> Walk::Around(std::span<const MemberIndex> owners) const {
  // One lap ahead, to learn what the last ranges meet once they wrap around.
  Holders holders;
  for (size_t member = zones_.size(); member-- > 0;) holders = Before(holders, member);
  for (size_t vnode = owners.size(); vnode-- > 0;) holders = Before(holders, owners[vnode]);

  std::vector<Holders> by_range(owners.size());
  for (size_t vnode = owners.size(); vnode-- > 0;) {
    holders = Before(holders, owners[vnode]);
    by_range[vnode] = holders;
  }
  return by_range;
}

std::vector<Holders> HoldersOf(const v1::Layout& layout) {
  const std::vector<MemberIndex> owners(layout.owners().begin(), layout.owners().end());
  return Walk(layout).Around(owners);
}

}  // namespace gyre
