#include "server/topology/status.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include <fmt/format.h>

#include "base/text.h"
#include "membership/shares.h"
#include "server/topology/driver.h"

namespace gyre::topology {
namespace {

// The reports, by node and by range.
class Census {
 public:
  Census(const Ring* ring, std::span<const v1::NodeReport> reports)
      : ranges_(ring == nullptr ? 0 : ring->range_count() + 1) {
    for (const v1::NodeReport& report : reports) {
      reports_[NodeId{report.id()}] = &report;
      for (const v1::ReplicationReport::Led& led : report.replication().led()) {
        if (led.range() >= ranges_.size()) continue;
        // A leader that was deposed, and has yet to notice, has lost more followers.
        Claim& claim = ranges_[led.range()];
        if (claim.led == nullptr || led.behind_size() < claim.led->behind_size()) {
          claim = {NodeId{report.id()}, &led};
        }
      }
    }
  }

  const v1::NodeReport* ReportOf(NodeId node) const {
    const auto found = reports_.find(node);
    return found == reports_.end() ? nullptr : found->second;
  }

  NodeId LeaderOf(RangeId range) const { return ranges_[Raw(range)].leader; }

  bool InStep(RangeId range, NodeId replica) const {
    const v1::ReplicationReport::Led* led = ranges_[Raw(range)].led;
    return led != nullptr && reports_.contains(replica) &&
           std::ranges::count(led->behind(), Raw(replica)) == 0;
  }

 private:
  struct Claim {
    NodeId leader = kNoNode;
    const v1::ReplicationReport::Led* led = nullptr;
  };

  std::map<NodeId, const v1::NodeReport*> reports_;
  std::vector<Claim> ranges_;
};

v1::NodeStatus Describe(const View& view, const Census& census, const v1::Member& member) {
  const NodeId id{member.id()};
  v1::NodeStatus node;
  node.set_id(member.id());
  node.set_name(member.name());
  node.set_address(view.AddressOf(member));
  node.set_zone(member.zone());
  if (const v1::NodeReport* report = census.ReportOf(id)) {
    node.set_up(true);
    node.set_keys(report->keys());
    node.set_bytes(report->bytes());
    *node.mutable_report() = report->replication();
    node.mutable_report()->clear_led();
  } else if (const v1::NodeRecord* record = view.Find(id)) {
    node.set_keys(record->load().keys());
    node.set_bytes(record->load().bytes());
  }
  return node;
}

void DescribeMembers(const View& view, const Census& census,
                     std::map<NodeId, v1::NodeStatus>& nodes) {
  for (const v1::Member& member : view.ring->members()) {
    v1::NodeStatus& node = nodes[NodeId{member.id()}] = Describe(view, census, member);
    node.set_state(v1::NodeStatus::JOINING);
  }
  const v1::Ring& ring = view.ring->proto();
  const std::vector<Share> shares = SharesOf(ring.current());
  for (int i = 0; i < ring.current().members_size(); ++i) {
    const uint64_t id = ring.current().members(i).id();
    const bool stays =
        view.ring->stable() || std::ranges::count(ring.next().members(), id, &v1::Member::id) > 0;
    nodes[NodeId{id}].set_state(stays ? v1::NodeStatus::NORMAL : v1::NodeStatus::LEAVING);
    nodes[NodeId{id}].set_share(shares[i].fraction);
  }
}

// A replica that is still being copied does not vote, and so takes nothing from a range's health.
void DescribeRanges(const Ring& ring, const Census& census, std::map<NodeId, v1::NodeStatus>& nodes,
                    v1::ClusterStatus& status) {
  status.set_healthy(true);
  for (size_t index = 0; index <= ring.range_count(); ++index) {
    const auto range = static_cast<RangeId>(index);
    const NodeId leader = census.LeaderOf(range);
    NodeList behind;
    for (const NodeId voter : ring.PlacementOf(range).voters()) {
      if (!census.InStep(range, voter)) behind.push_back(voter);
    }
    status.add_leaders(Raw(leader));
    if (!behind.empty()) status.set_healthy(false);
    if (leader == kNoNode || range == ring.system_range()) continue;

    if (!behind.empty()) status.set_degraded_ranges(status.degraded_ranges() + 1);
    for (const NodeId node : behind) nodes[node].set_behind(nodes[node].behind() + 1);
    if (nodes.contains(leader)) nodes[leader].set_leads(nodes[leader].leads() + 1);
  }
}

void DescribeChange(const Ring& ring, std::span<const v1::NodeReport> reports,
                    v1::ClusterStatus& status) {
  const auto lags = [&](const v1::NodeReport& report) {
    return ring.FindMember(NodeId{report.id()}) != nullptr && Epoch{report.epoch()} < ring.epoch();
  };
  if (!ring.proto().has_change() || (ring.stable() && std::ranges::none_of(reports, lags))) return;

  v1::ChangeProgress& progress = *status.mutable_change();
  v1::Readiness ready;
  for (const v1::NodeReport& report : reports) {
    if (report.readiness().epoch() < ring.proto().change().epoch()) continue;
    progress.set_bytes_copied(progress.bytes_copied() + report.bytes_copied());
    if (Epoch{report.readiness().epoch()} == ring.epoch()) ready.MergeFrom(report.readiness());
  }

  // Operators count data ranges.
  v1::Readiness system_range;
  system_range.set_epoch(Raw(ring.epoch()));
  system_range.add_ranges(Raw(ring.system_range()));
  ready.MergeFrom(system_range);
  progress.set_ranges(CountUnready(ring, {&system_range, 1}));
  const bool copying = ring.proto().phase() == v1::Ring::COPYING;
  progress.set_ranges_copied(progress.ranges() - (copying ? CountUnready(ring, {&ready, 1}) : 0));
}

v1::SafeToStopResponse Verdict(bool safe, std::string reason) {
  v1::SafeToStopResponse response;
  response.set_safe(safe);
  response.set_reason(std::move(reason));
  return response;
}

}  // namespace

v1::ClusterStatus AssembleStatus(const View& view, std::span<const v1::NodeReport> reports) {
  const Census census(view.ring.get(), reports);
  v1::ClusterStatus status;
  std::map<NodeId, v1::NodeStatus> nodes;
  if (view.ring != nullptr) {
    *status.mutable_ring() = view.ring->proto();
    DescribeMembers(view, census, nodes);
    DescribeRanges(*view.ring, census, nodes, status);
    DescribeChange(*view.ring, reports, status);
  }
  for (const v1::NodeRecord* pending : view.Pending()) {
    v1::NodeStatus& node = nodes[NodeId{pending->id()}] =
        Describe(view, census, AsMember(*pending));
    node.set_note(view.ObstacleTo(*pending));
  }

  for (auto& [id, node] : nodes) *status.add_nodes() = std::move(node);
  std::stable_sort(status.mutable_nodes()->pointer_begin(), status.mutable_nodes()->pointer_end(),
                   [](const v1::NodeStatus* a, const v1::NodeStatus* b) {
                     return a->name() != b->name() ? a->name() < b->name()
                                                   : a->state() > b->state();
                   });
  return status;
}

absl::StatusOr<v1::SafeToStopResponse> JudgeSafeToStop(const View& view,
                                                       std::span<const v1::NodeReport> reports,
                                                       std::span<const std::string> names) {
  if (names.empty()) return absl::InvalidArgumentError("name at least one node");
  NodeList stopped;
  for (const std::string& name : names) {
    const size_t before = stopped.size();
    for (const v1::Member& member : view.ring ? view.ring->members() : std::span<v1::Member>()) {
      if (member.name() == name) stopped.push_back(NodeId{member.id()});
    }
    if (stopped.size() > before) continue;
    if (std::ranges::count(view.Pending(), name, &v1::NodeRecord::name) > 0) continue;
    return absl::FailedPreconditionError(
        fmt::format("no node is called {}. List the nodes with: gyre status", Printable(name)));
  }
  if (stopped.empty()) return Verdict(true, "A pending node holds no ranges.");

  const Census census(view.ring.get(), reports);
  size_t lost = 0;
  size_t leaderless = 0;
  std::set<std::string> unfit;  // The other voters of those ranges that cannot be counted on.
  for (size_t index = 0; index <= view.ring->range_count(); ++index) {
    const auto range = static_cast<RangeId>(index);
    const Placement& placement = view.ring->PlacementOf(range);
    const auto fit = [&](NodeId node) {
      return census.InStep(range, node) && !census.ReportOf(node)->stopping();
    };
    if (placement.HasQuorum([&](NodeId node) { return fit(node) && !Contains(stopped, node); })) {
      continue;
    }
    // The system range is counted only if it is alone, so that the count matches the ring's.
    if (range == view.ring->system_range() && lost > 0) continue;
    ++lost;
    if (census.LeaderOf(range) == kNoNode) {
      ++leaderless;
      continue;
    }
    for (const NodeId node : placement.voters()) {
      if (!fit(node) && !Contains(stopped, node)) unfit.insert(view.ring->FindMember(node)->name());
    }
  }

  if (lost == 0) {
    return Verdict(true, fmt::format("Every range keeps a quorum of caught-up replicas without {}.",
                                     ListNames(names)));
  }
  std::string reason = fmt::format("Without {}, {} {} would lack a quorum", ListNames(names), lost,
                                   lost == 1 ? "range" : "ranges");
  if (!unfit.empty()) {
    reason += fmt::format(", because {} {} down or behind",
                          ListNames(std::vector<std::string>(unfit.begin(), unfit.end())),
                          unfit.size() == 1 ? "is" : "are");
  }
  if (leaderless > 0) reason += fmt::format("; {} of them lack a leader already", leaderless);
  return Verdict(false, reason + ".");
}

}  // namespace gyre::topology
