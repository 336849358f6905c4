#include "server/topology/changes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/text.h"
#include "membership/phases.h"
#include "membership/planner.h"
#include "membership/shares.h"

namespace gyre::topology {
namespace {

using Request = v1::ChangeRequest;
using absl::StatusCode;

// A copy needs more room than its size: for compaction, and for what is written meanwhile.
constexpr double kDiskHeadroom = 1.25;

template <typename... Args>
absl::Status Refuse(StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

// What the cluster should look like afterwards.
struct Goal {
  explicit Goal(const v1::Layout& current)
      : start(current),
        members(current.members().begin(), current.members().end()),
        replicas(current.replicas()) {}

  v1::Member& MemberWithId(uint64_t id) { return *std::ranges::find(members, id, &v1::Member::id); }

  v1::Layout start;  // What the planner should stay close to.
  std::vector<v1::Member> members;
  uint32_t replicas;
  bool keeps_owners = false;  // `start` is the answer, but for its members' names and addresses.
  std::string description;
};

absl::Status CheckNames(const Request::Names& names) {
  if (names.names().empty()) return absl::InvalidArgumentError("name at least one node");
  std::set<std::string_view> seen;
  for (const std::string& name : names.names()) {
    if (seen.insert(name).second) continue;
    return Refuse(StatusCode::kInvalidArgument, "{} is named twice. Name it once", Printable(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<const v1::Member*> FindMember(const View& view, std::string_view name) {
  if (const v1::Member* member = view.MemberNamed(name)) return member;
  return Refuse(StatusCode::kFailedPrecondition,
                "no member is called {}. List the nodes with: gyre status", Printable(name));
}

absl::StatusOr<const v1::NodeRecord*> FindPending(const View& view, std::string_view name) {
  for (const v1::NodeRecord* node : view.Pending()) {
    if (node->name() == name) return node;
  }
  return Refuse(StatusCode::kNotFound,
                "no pending node called {0} is up. Start it with: gyred --name {0} --seeds {1}",
                Printable(name), Printable(view.Find(view.self)->address()));
}

absl::Status CheckObstacle(const View& view, const v1::NodeRecord& node) {
  const std::string obstacle = view.ObstacleTo(node);
  if (obstacle.empty()) return absl::OkStatus();
  return Refuse(StatusCode::kUnavailable, "{} cannot be admitted: {}", Printable(node.name()),
                obstacle);
}

absl::Status Join(const View& view, const Request::Names& names, Goal& goal) {
  if (absl::Status checked = CheckNames(names); !checked.ok()) return checked;
  for (const std::string& name : names.names()) {
    const absl::StatusOr<const v1::NodeRecord*> node = FindPending(view, name);
    if (!node.ok() && view.MemberNamed(name) != nullptr) {
      return Refuse(StatusCode::kFailedPrecondition,
                    "{} is a member already. See it with: gyre status", Printable(name));
    }
    if (!node.ok()) return node.status();
    if (absl::Status checked = CheckObstacle(view, **node); !checked.ok()) return checked;
    goal.members.push_back(AsMember(**node));
  }
  goal.description = fmt::format("join {}", fmt::join(names.names(), " "));
  return absl::OkStatus();
}

// `more_nodes` is the way forward that keeps the number of replicas.
absl::Status CheckEnoughLeft(const Goal& goal, std::string_view more_nodes) {
  const size_t left = goal.members.size();
  if (left == 0) {
    return Refuse(StatusCode::kFailedPrecondition, "that would leave no node. {}", more_nodes);
  }
  if (left >= goal.replicas) return absl::OkStatus();
  return Refuse(StatusCode::kFailedPrecondition,
                "that would leave {0} {1} for {2} replicas. {3}, or first keep fewer with: gyre "
                "set-replicas {0}",
                left, left == 1 ? "node" : "nodes", goal.replicas, more_nodes);
}

void Drop(const v1::Member& leaver, Goal& goal) {
  std::erase_if(goal.members, [&](const v1::Member& member) { return member.id() == leaver.id(); });
}

absl::Status Decommission(const View& view, const Request::Names& names, Goal& goal) {
  if (absl::Status checked = CheckNames(names); !checked.ok()) return checked;
  for (const std::string& name : names.names()) {
    const absl::StatusOr<const v1::Member*> member = FindMember(view, name);
    if (!member.ok()) return member.status();
    if (!view.IsAlive(NodeId{(*member)->id()})) {
      return Refuse(StatusCode::kUnavailable,
                    "{0} is down. Start it, or if it is gone for good, run: gyre remove {0}",
                    Printable(name));
    }
    Drop(**member, goal);
  }
  goal.description = fmt::format("decommission {}", fmt::join(names.names(), " "));
  return CheckEnoughLeft(goal, "Admit another node with: gyre join NAME");
}

absl::StatusOr<const v1::Member*> FindDeadMember(const View& view, std::string_view name) {
  absl::StatusOr<const v1::Member*> member = FindMember(view, name);
  if (!member.ok() || !view.IsAlive(NodeId{(*member)->id()})) return member;
  return Refuse(StatusCode::kUnavailable,
                "{0} is up. Retire a live node with: gyre decommission {0}", Printable(name));
}

absl::Status Remove(const View& view, std::string_view name, Goal& goal) {
  const absl::StatusOr<const v1::Member*> member = FindDeadMember(view, name);
  if (!member.ok()) return member.status();
  Drop(**member, goal);
  goal.description = fmt::format("remove {}", name);
  return CheckEnoughLeft(
      goal, fmt::format("Start an empty node and run: gyre replace {} NEW", Printable(name)));
}

absl::Status Replace(const View& view, const Request::Replace& names, Goal& goal) {
  const absl::StatusOr<const v1::Member*> old = FindDeadMember(view, names.old_name());
  if (!old.ok()) return old.status();
  const absl::StatusOr<const v1::NodeRecord*> node = FindPending(view, names.new_name());
  if (!node.ok()) return node.status();

  // It may have the old node's name or address. Any other name must be its own.
  const size_t namesakes =
      std::ranges::count(view.Pending(), names.new_name(), &v1::NodeRecord::name);
  const v1::Member* namesake = view.MemberNamed(names.new_name());
  if (namesakes > 1 || (namesake != nullptr && namesake != *old)) {
    return CheckObstacle(view, **node);
  }

  // It steps into the old node's place. The others are left alone, and so need not all be up.
  const uint64_t old_id = (*old)->id();
  goal.MemberWithId(old_id) = AsMember(**node);
  std::ranges::find(*goal.start.mutable_members(), old_id, &v1::Member::id)->set_id((*node)->id());
  std::ranges::replace(*goal.start.mutable_system_voters(), old_id, (*node)->id());
  goal.keeps_owners = (*node)->zone() == (*old)->zone() && (*node)->weight() == (*old)->weight();
  goal.description = fmt::format("replace {} {}", names.old_name(), names.new_name());
  return absl::OkStatus();
}

absl::Status Reweight(const View& view, const Request::Reweight& request, Goal& goal) {
  const absl::StatusOr<const v1::Member*> member = FindMember(view, request.name());
  if (!member.ok()) return member.status();
  if (!std::isfinite(request.weight()) || request.weight() <= 0) {
    return Refuse(StatusCode::kInvalidArgument,
                  "a weight must be a positive number. To empty {0}, run: gyre decommission {0}",
                  Printable(request.name()));
  }
  if (request.weight() == (*member)->weight()) {
    return Refuse(StatusCode::kFailedPrecondition,
                  "{} has weight {} already. See its share with: gyre status",
                  Printable(request.name()), request.weight());
  }
  goal.MemberWithId((*member)->id()).set_weight(request.weight());
  goal.description = fmt::format("reweight {} {}", request.name(), request.weight());
  return absl::OkStatus();
}

absl::Status SetReplicas(uint32_t replicas, Goal& goal) {
  if (replicas == 0) return absl::InvalidArgumentError("a range needs at least 1 replica");
  if (replicas == goal.replicas) {
    return Refuse(StatusCode::kFailedPrecondition,
                  "the number of replicas is {} already. See it with: gyre status", replicas);
  }
  if (replicas > goal.replicas && replicas > goal.members.size()) {
    return Refuse(StatusCode::kFailedPrecondition,
                  "{0} replicas need {0} nodes, and the cluster has {1}. First run: gyre join NAME",
                  replicas, goal.members.size());
  }
  goal.replicas = replicas;
  goal.description = fmt::format("set-replicas {}", replicas);
  return absl::OkStatus();
}

absl::Status SetGoal(const View& view, const Request& request, Goal& goal) {
  switch (request.kind_case()) {
    case Request::kJoin:
      return Join(view, request.join(), goal);
    case Request::kDecommission:
      return Decommission(view, request.decommission(), goal);
    case Request::kRemove:
      return Remove(view, request.remove(), goal);
    case Request::kReplace:
      return Replace(view, request.replace(), goal);
    case Request::kReweight:
      return Reweight(view, request.reweight(), goal);
    case Request::kSetReplicas:
      return SetReplicas(request.set_replicas(), goal);
    default:
      return absl::InvalidArgumentError("the request names no change that this version knows");
  }
}

absl::StatusOr<PlannedLayout> LayOut(const Goal& goal) {
  if (!goal.keeps_owners) return PlanNextLayout(goal.start, goal.members, goal.replicas);
  PlannedLayout same{.layout = goal.start};
  same.layout.mutable_members()->Assign(goal.members.begin(), goal.members.end());
  return same;
}

// Keys spread evenly over ranges, so one average stands for every replica.
double BytesPerReplica(const View& view, const v1::Layout& layout) {
  if (layout.members().empty()) return 0;
  const std::vector<Share> shares = SharesOf(layout);
  double bytes = 0;
  double replicas = 0;
  for (int i = 0; i < layout.members_size(); ++i) {
    const v1::NodeRecord* node = view.Find(NodeId{layout.members(i).id()});
    if (node == nullptr || !node->has_load()) continue;
    bytes += node->load().bytes();
    replicas += shares[i].replicas;
  }
  return replicas == 0 ? 0 : bytes / replicas;
}

// A change ends only when every new replica has its copy.
absl::Status CheckReceivers(const View& view, const Ring& copying) {
  std::map<NodeId, size_t> copies;
  for (size_t range = 0; range <= copying.range_count(); ++range) {
    const Placement& placement = copying.PlacementOf(static_cast<RangeId>(range));
    for (const NodeId node : placement.next) {
      if (!Contains(placement.current, node)) copies[node] += range < copying.range_count() ? 1 : 0;
    }
  }

  const double bytes_per_replica = BytesPerReplica(view, copying.proto().current());
  for (const auto& [node, count] : copies) {
    const std::string name = Printable(copying.FindMember(node)->name());
    if (!view.IsAlive(node)) {
      return Refuse(StatusCode::kUnavailable,
                    "{0} is down, and would have to take ranges. Start it, or if it is gone for "
                    "good, start an empty node and run: gyre replace {0} NEW",
                    name);
    }
    const v1::NodeRecord& record = *view.Find(node);
    const auto needed = static_cast<uint64_t>(count * bytes_per_replica * kDiskHeadroom);
    if (record.has_load() && needed > record.load().free_bytes()) {
      return Refuse(StatusCode::kFailedPrecondition,
                    "{0} would need {1} of free disk, and has {2}. Make room there, give it a "
                    "smaller weight, or first admit another node with: gyre join NAME",
                    name, FormatBytes(needed), FormatBytes(record.load().free_bytes()));
    }
  }
  return absl::OkStatus();
}

absl::Status Outdated() {
  return absl::FailedPreconditionError(
      "the ring has changed since that plan was made. Run the command again");
}

absl::StatusOr<PlannedChange> PlanCancel(const View& view, const Request& request) {
  const v1::Ring& ring = view.ring->proto();
  if (view.ring->stable()) {
    return absl::FailedPreconditionError("no change is under way. See for yourself: gyre status");
  }
  // The change may have reached its next phase since the plan was approved.
  if (request.if_epoch() != 0 && request.if_epoch() < ring.change().epoch()) return Outdated();

  v1::Plan plan = DescribeMove(view, ring.next(), ring.current());
  plan.set_epoch(ring.epoch());
  plan.set_description("cancel " + ring.change().description());
  // The old replicas never stopped taking writes.
  plan.clear_copies();
  plan.clear_bytes_to_copy();
  return PlannedChange{CancelChange(*view.ring), std::move(plan)};
}

}  // namespace

absl::StatusOr<PlannedChange> PlanChange(const View& view, const Request& request) {
  if (request.has_cancel()) return PlanCancel(view, request);

  const v1::Ring& ring = view.ring->proto();
  if (!view.ring->stable()) {
    return Refuse(StatusCode::kFailedPrecondition,
                  "\"{}\" is under way, and changes run one at a time. Watch it with gyre status, "
                  "or turn it back with: gyre cancel",
                  Printable(ring.change().description()));
  }
  if (request.if_epoch() != 0 && request.if_epoch() != ring.epoch()) return Outdated();

  Goal goal(ring.current());
  if (absl::Status set = SetGoal(view, request, goal); !set.ok()) return set;
  for (v1::Member& member : goal.members) member.set_address(view.AddressOf(member));
  absl::StatusOr<PlannedLayout> next = LayOut(goal);
  if (!next.ok()) return next.status();

  v1::Plan plan = DescribeMove(view, ring.current(), next->layout);
  plan.set_epoch(ring.epoch());
  plan.set_description(goal.description);
  plan.mutable_warnings()->Add(next->warnings.begin(), next->warnings.end());

  v1::ChangeRecord record;
  record.set_description(goal.description);
  record.set_bytes_to_copy(plan.bytes_to_copy());
  record.set_id(request.id());
  RingPtr copying = BeginChange(*view.ring, std::move(next->layout), std::move(record));
  if (absl::Status checked = CheckReceivers(view, *copying); !checked.ok()) return checked;
  return PlannedChange{std::move(copying), std::move(plan)};
}

v1::Plan DescribeMove(const View& view, const v1::Layout& from, const v1::Layout& to) {
  v1::Plan plan;
  const double bytes_per_replica =
      view.ring ? BytesPerReplica(view, view.ring->proto().current()) : 0;
  std::map<std::pair<std::string, bool>, v1::Plan::Node> rows;  // By name, newcomers last.

  if (!from.members().empty()) {
    plan.set_copies(CountCopies(from, to));
    plan.set_bytes_to_copy(plan.copies() * bytes_per_replica);
    const std::vector<Share> shares = SharesOf(from);
    for (int i = 0; i < from.members_size(); ++i) {
      v1::Plan::Node& row = rows[{from.members(i).name(), false}];
      row.set_share_before(shares[i].fraction);
      row.set_bytes_before(shares[i].replicas * bytes_per_replica);
    }
  }
  const std::vector<Share> shares = SharesOf(to);
  for (int i = 0; i < to.members_size(); ++i) {
    const bool newcomer =
        std::ranges::count(from.members(), to.members(i).id(), &v1::Member::id) == 0;
    v1::Plan::Node& row = rows[{to.members(i).name(), newcomer}];
    row.set_share_after(shares[i].fraction);
    row.set_bytes_after(shares[i].replicas * bytes_per_replica);
  }

  for (auto& [key, row] : rows) {
    row.set_name(key.first);
    *plan.add_nodes() = std::move(row);
  }
  return plan;
}

bool Decommissions(const Ring& ring, std::string_view name) {
  const v1::ChangeRecord& change = ring.proto().change();
  return !change.cancelled() && change.description().starts_with("decommission ") &&
         (change.description() + " ").find(fmt::format(" {} ", name)) != std::string::npos;
}

}  // namespace gyre::topology
