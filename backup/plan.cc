#include "backup/plan.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "backup/format.h"

namespace gyre::backup {
namespace {

// A range that took 100,000 writes a second would need four months for this many.
constexpr uint64_t kBlindLeap = uint64_t{1} << 40;

auto Rank(const v1::Position& position) {
  const v1::Ballot& ballot = position.ballot();
  return std::tuple(ballot.epoch(), ballot.round(), ballot.node(), position.seq());
}

// Whether every majority of the range's voters includes a witness. One of those then holds each
// acknowledged write, and so does the highest position among them (rule 1). After a Joint ring,
// either half may have gone on alone.
bool Vouch(const std::set<NodeId>& witnesses, const Placement& placement) {
  const auto block = [&](const NodeList& voters) {
    const auto witness = [&](NodeId node) { return witnesses.contains(node); };
    return 2 * std::ranges::count_if(voters, witness) >= std::ssize(voters);
  };
  return block(placement.current) && (!placement.joint || block(placement.next));
}

}  // namespace

absl::StatusOr<Plan> MakePlan(std::span<const Reader> backups) {
  const Ring* ring = &backups.front().ring();
  std::set<NodeId> witnesses;
  std::vector<std::optional<Reader::Cursor>> best(ring->range_count());
  for (const Reader& backup : backups) {
    if (backup.ring().cluster() != ring->cluster() || backup.ring().range_count() != best.size()) {
      return absl::FailedPreconditionError(fmt::format(
          "the backups in {} and {} are of different clusters. Restore only one of them",
          backups.front().name(), backup.name()));
    }
    if (backup.ring().epoch() > ring->epoch()) ring = &backup.ring();
    if (const NodeId node{backup.manifest().salvaged_from()}; node != kNoNode)
      witnesses.insert(node);
    for (const v1::Manifest::Range& range : backup.manifest().ranges()) {
      std::optional<Reader::Cursor>& held = best[range.range()];
      if (!held || Rank(range.position()) > Rank(held->range().position())) {
        held.emplace(backup, range);
      }
    }
  }

  Plan plan{.id = Raw(ring->cluster()), .range_count = best.size()};
  std::set<std::string> unsalvaged;
  for (uint32_t range = 0; range < best.size(); ++range) {
    if (best[range]) {
      plan.sources.push_back(*best[range]);
      plan.keys += best[range]->range().keys();
      plan.id = Chain(plan.id, best[range]->range().checksum());
    }
    const Placement& placement = ring->PlacementOf(static_cast<RangeId>(range));
    if (witnesses.empty() || Vouch(witnesses, placement)) continue;
    (best[range] ? plan.doubtful : plan.missing).push_back(range);
    for (const NodeId voter : placement.voters()) {
      if (!witnesses.contains(voter)) unsalvaged.insert(ring->FindMember(voter)->name());
    }
  }
  plan.id = std::max<uint64_t>(plan.id, 1);
  plan.unsalvaged.assign(unsalvaged.begin(), unsalvaged.end());
  return plan;
}

absl::Status ReadInTurns(const Plan& plan, ItemSink sink) {
  std::vector<Reader::Cursor> cursors = plan.sources;
  while (true) {
    std::erase_if(cursors, [](const Reader::Cursor& cursor) { return cursor.done(); });
    if (cursors.empty()) return absl::OkStatus();
    for (Reader::Cursor& cursor : cursors) {
      if (absl::Status status = cursor.Next(sink); !status.ok()) return status;
    }
  }
}

// No range takes a write every microsecond, so no seq overtakes the count of microseconds since
// 1970, even if it started from that count. A fixed distance from the backup's seqs would not do:
// two restores of one backup would issue the same revisions.
uint64_t SeqToLeapTo(std::span<const Reader> backups, std::chrono::system_clock::time_point now) {
  uint64_t highest = 0;
  for (const Reader& backup : backups) {
    highest = std::max(highest, backup.manifest().taken_at_us());
    for (const v1::Manifest::Range& range : backup.manifest().ranges()) {
      highest = std::max(highest, range.position().seq());
    }
  }
  // If the backups are from the future, some clock is wrong, and distance is all that is left.
  const int64_t clock = now.time_since_epoch() / 1us;
  return std::cmp_greater(clock, highest) ? clock : highest + kBlindLeap;
}

}  // namespace gyre::backup
