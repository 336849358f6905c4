// gyre status, ring, locate, safe-to-stop and verify.

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/overview.h"

namespace gyre::cli {
namespace {

std::string OrDash(std::string_view text) { return text.empty() ? "-" : Printable(text); }

std::string VerdictOf(const Overview& overview) {
  const Ring& ring = overview.ring();
  const size_t ranges = ring.range_count();
  const size_t copies = ring.PlacementOf(RangeId{}).current.size();
  const size_t wanted = ring.proto().current().replicas();
  if (overview.status().healthy()) {
    if (copies >= wanted) {
      return fmt::format("Healthy: all {0} ranges have {1} of {1} replicas.", ranges, copies);
    }
    return fmt::format("Healthy: all {} ranges are on {}, which survives {}.", ranges,
                       Count(copies, "node"), Count((copies - 1) / 2, "failure"));
  }
  if (const size_t leaderless = overview.LeaderlessRanges(); leaderless > 0) {
    return fmt::format("Unavailable: {} of {} ranges have no leader.", leaderless, ranges);
  }
  if (overview.status().leaders(ranges) == 0) {
    return "Degraded: all ranges serve, but the ring cannot change, as the system range has no "
           "leader.";
  }
  return fmt::format("Degraded: all {} ranges serve, but {} have a replica that is down or behind.",
                     ranges, std::min<size_t>(overview.status().degraded_ranges(), ranges));
}

std::string ConditionOf(const v1::NodeStatus& node) {
  const bool normal = node.state() == v1::NodeStatus::NORMAL;
  if (!node.up()) return normal ? "down" : StateOf(node) + ", down";
  if (!normal) return StateOf(node);
  return node.behind() > 0 ? fmt::format("behind in {}", Count(node.behind(), "range")) : "up";
}

void PrintNodes(const v1::ClusterStatus& status) {
  Table table({"NODE", "ADDRESS", "ZONE", "STATE", "SHARE", "LEADS", "DATA"}, 4);
  for (const v1::NodeStatus& node : status.nodes()) {
    const bool member = node.state() != v1::NodeStatus::PENDING;
    table.Add({Printable(node.name()), OrDash(node.address()), OrDash(node.zone()),
               ConditionOf(node), member ? Percent(node.share()) : "-",
               member && node.up() ? std::to_string(node.leads()) : "-",
               member && node.up() ? FormatBytes(node.bytes()) : "-"});
  }
  table.Print(stdout);
}

std::vector<std::string> AdviceFor(const v1::ClusterStatus& status) {
  std::vector<std::string> lines;
  if (status.has_change()) {
    lines.push_back(fmt::format(
        "Under way: {}, with {} of {} ranges copied.{}",
        Printable(status.ring().change().description()), status.change().ranges_copied(),
        status.change().ranges(),
        status.ring().phase() == v1::Ring::STABLE ? "" : " To turn back, run: gyre cancel"));
  }
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.up() || node.state() == v1::NodeStatus::PENDING) continue;
    const std::string name = Printable(node.name());
    const std::string otherwise =
        node.state() == v1::NodeStatus::JOINING
            ? "if it is gone for good, run: gyre cancel"
            : fmt::format("if its data is lost, start an empty node and run: gyre replace {} NEW",
                          name);
    lines.push_back(fmt::format("{} is down. Start gyred there; {}", name, otherwise));
  }
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.note().empty()) continue;
    lines.push_back(fmt::format("{}: {}", Printable(node.name()), node.note()));
  }
  const std::vector<std::string> waiting = NodesWaiting(status);
  if (status.has_ring() && !waiting.empty()) {
    lines.push_back(
        fmt::format("{} {} with: gyre join {}", Count(waiting.size(), "node"),
                    waiting.size() == 1 ? "is waiting. Admit it" : "are waiting. Admit them",
                    JoinNames(waiting, " ")));
  }
  return lines;
}

std::string HoldersOf(const RangeView& range) {
  return JoinNames(range.replicas, ",") + (range.next.empty() ? "" : " -> ") +
         JoinNames(range.next, ",");
}

void PrintRanges(const std::vector<RangeView>& ranges) {
  Table table({"RANGE", "SLOTS", "LEADER", "REPLICAS"}, 4);
  for (const RangeView& range : ranges) {
    table.Add({std::to_string(range.range), fmt::format("{}-{}", range.first_slot, range.last_slot),
               OrDash(range.leader), HoldersOf(range)});
  }
  table.Print(stdout);
}

void PrintMembers(const Overview& overview) {
  const Ring& ring = overview.ring();
  Table table({"NODE", "ZONE", "WEIGHT", "VNODES", "REPLICAS", "LEADS"}, 2);
  std::vector<v1::Member> members(ring.members().begin(), ring.members().end());
  std::ranges::sort(members, {}, [](const v1::Member& member) { return member.name(); });
  for (const v1::Member& member : members) {
    size_t vnodes = 0;
    size_t replicas = 0;
    size_t leads = 0;
    for (size_t range = 0; range < ring.range_count(); ++range) {
      const NodeList& holders = ring.PlacementOf(static_cast<RangeId>(range)).current;
      vnodes += holders.front() == NodeId{member.id()};
      replicas += Contains(holders, NodeId{member.id()});
      leads += overview.status().leaders(range) == member.id();
    }
    table.Add({Printable(member.name()), OrDash(member.zone()),
               fmt::format("{:g}", member.weight()), std::to_string(vnodes),
               std::to_string(replicas), std::to_string(leads)});
  }
  table.Print(stdout);
}

void PrintMismatches(const v1::VerifyProgress& all) {
  SayVerdict(false, fmt::format("Replicas differ: in {} of {} ranges.\n", all.mismatches_size(),
                                all.ranges()));
  Table table({"RANGE", "DIFFERS"}, 2);
  for (const v1::VerifyProgress::Mismatch& mismatch : all.mismatches()) {
    table.Add({std::to_string(mismatch.range()),
               JoinNames({mismatch.names().begin(), mismatch.names().end()}, ",")});
  }
  table.Print(stdout);
  Say("\nIf one node differs from the rest, stop it, start it on an empty data directory, and run: "
      "gyre replace NAME NAME");
}

}  // namespace

Exit ShowStatus(const Common& common) {
  Admin admin(common);
  const absl::StatusOr<v1::ClusterStatus> status = admin.GetStatus();
  if (!status.ok()) return Fail(status.status());
  const Exit exit = status->healthy() ? Exit::kDone : Exit::kNo;
  if (common.json) {
    json::PrintStatus(*status);
    return exit;
  }

  if (status->has_ring()) {
    const absl::StatusOr<Overview> overview = Overview::Of(status);
    if (!overview.ok()) return Fail(overview.status());
    SayVerdict(status->healthy(),
               fmt::format("{} Epoch {}.\n", VerdictOf(*overview), status->ring().epoch()));
  } else {
    SayVerdict(false, fmt::format("Pending: {}\n", admin.waiting()));
  }
  PrintNodes(*status);
  const std::vector<std::string> advice = AdviceFor(*status);
  if (!advice.empty()) Say("");
  for (const std::string& line : advice) Say(line);
  return exit;
}

Exit ShowRing(const Common& common, bool every_range) {
  const absl::StatusOr<Overview> overview = Overview::Of(Admin(common).GetStatus());
  if (!overview.ok()) return Fail(overview.status());
  const Ring& ring = overview->ring();
  if (common.json) {
    json::PrintRing(ring.epoch(), overview->ViewAll());
    return Exit::kDone;
  }

  Say(fmt::format(
      "Epoch {}: {} of {}, each on {}.{}\n", Raw(ring.epoch()), Count(ring.range_count(), "range"),
      Count(kTokenCount / ring.range_count(), "slot"),
      Count(ring.PlacementOf(RangeId{}).current.size(), "node"),
      ring.stable()
          ? ""
          : fmt::format(" Under way: {}.", Printable(ring.proto().change().description()))));
  if (every_range) {
    PrintRanges(overview->ViewAll());
  } else {
    PrintMembers(*overview);
    Say("\nFor every range, run: gyre ring --ranges");
  }
  return Exit::kDone;
}

Exit Locate(const Common& common, const std::string& key) {
  const absl::StatusOr<Overview> overview = Overview::Of(Admin(common).GetStatus());
  if (!overview.ok()) return Fail(overview.status());
  const Token slot = TokenOf(key);
  const RangeView range = overview->View(overview->ring().RangeOf(slot));
  if (common.json) {
    json::PrintLocation(slot, range);
    return Exit::kDone;
  }

  Say(fmt::format(
      "\"{}\" is in slot {} of range {}, on {}. {}", Printable(key), Raw(slot), range.range,
      JoinNames(range.replicas, ", "),
      range.leader.empty() ? "It has no leader." : Printable(range.leader) + " leads."));
  if (!range.next.empty()) Say(fmt::format("It is moving to {}.", JoinNames(range.next, ", ")));
  return Exit::kDone;
}

Exit SafeToStop(const Common& common, const std::vector<std::string>& names) {
  v1::SafeToStopRequest request;
  request.mutable_names()->Add(names.begin(), names.end());
  const absl::StatusOr<v1::SafeToStopResponse> response = Admin(common).SafeToStop(request);
  if (!response.ok()) return Fail(response.status());
  if (common.json) {
    json::PrintSafety(*response);
  } else {
    std::string reason = response->reason();
    reason[0] = absl::ascii_tolower(reason[0]);
    SayVerdict(response->safe(),
               fmt::format("{}: {}", response->safe() ? "Safe" : "Not safe", reason));
  }
  return response->safe() ? Exit::kDone : Exit::kNo;
}

Exit Verify(const Common& common) {
  v1::VerifyProgress all;
  ProgressBar bar;
  const absl::Status status = Admin(common).Verify([&](const v1::VerifyProgress& progress) {
    all.MergeFrom(progress);
    bar.Show("Verifying", 1.0 * all.ranges_done() / std::max(all.ranges(), 1U),
             fmt::format("{}/{} ranges", all.ranges_done(), all.ranges()));
  });
  bar.Erase();
  if (!status.ok()) return Fail(status);

  const bool agree = all.mismatches().empty() && all.unchecked().empty();
  if (common.json) {
    json::PrintVerification(all);
  } else if (agree) {
    SayVerdict(true,
               fmt::format("Verified: the live replicas of all {} ranges agree.", all.ranges()));
  } else if (!all.mismatches().empty()) {
    PrintMismatches(all);
  }
  if (!common.json && !all.unchecked().empty()) {
    SayVerdict(false,
               fmt::format("Incomplete: {} of {} ranges had no leader, or a replica that was "
                           "behind.\nRun it again once `gyre status` is healthy.",
                           all.unchecked_size(), all.ranges()));
  }
  return agree ? Exit::kDone : Exit::kNo;
}

}  // namespace gyre::cli
