#include "tests/sim/harness/cluster.h"

#include <algorithm>
#include <memory>
#include <optional>

#include "base/check.h"
#include "base/text.h"
#include "membership/token.h"
#include "server/topology/view.h"
#include "tests/checker/checker.h"
#include "tests/sim/harness/describe.h"

namespace gyre::sim {
namespace {

constexpr Duration kSettleCheckInterval = 50ms;

std::string AddressOf(size_t number) { return fmt::format("10.0.0.{}:7400", number); }

size_t CountRows(storage::Store& store, RangeId range) {
  size_t count = 0;
  for (const auto rows = store.Scan(range, {}); rows->Valid(); rows->Next()) ++count;
  return count;
}

}  // namespace

Cluster::Cluster(const Settings& settings) : settings_(settings), world_(settings.seed) {
  for (int count = 0; count < settings.nodes; ++count) AddMachine().Start();
  if (settings.found) Found();
}

Cluster::~Cluster() {
  const absl::Status verdict = checker::CheckLinearizable(history_);
  if (!verdict.ok()) world_.Fail(MessageOf(verdict));
}

void Cluster::Found() {
  Machine& founder = machine(0);
  while (std::ssize(founder.node().View().Pending()) < settings_.nodes) RunFor(10ms);
  founder.Post([](Node& node) {
    node.Init({}, [](const absl::StatusOr<v1::Plan>& plan) { GYRE_CHECK(plan.ok()); });
  });
  RunUntil([&](Cluster&) { return auditor_.latest_ring() != nullptr; });
  Settle();
}

Machine& Cluster::AddMachine() {
  const size_t number = machines_.size() + 1;
  NodeOptions options{.name = fmt::format("n{}", number),
                      .zone = fmt::format("zone{}", number % settings_.zones),
                      .address = AddressOf(number),
                      .client_address = AddressOf(number),
                      .link_address = AddressOf(number),
                      .replicas = settings_.replicas,
                      .vnodes = settings_.vnodes,
                      .replication = settings_.replication};
  for (int seed = 1; seed <= settings_.nodes; ++seed) options.seeds.push_back(AddressOf(seed));
  return *everyone_.emplace_back(&machines_.emplace_back(
      world_, network_, auditor_, std::move(options), settings_.store, settings_.hardware));
}

Machines Cluster::Running() const {
  Machines running = everyone_;
  std::erase_if(running, [](const Machine* machine) { return !machine->running(); });
  return running;
}

Machine& Cluster::AnyMachine() {
  const Machines running = Running();
  return *world_.random().Pick(running.empty() ? machines() : running);
}

Client& Cluster::NewClient(ClientOptions options) {
  return clients_.emplace_back(*this, static_cast<int>(clients_.size()) + 1, options);
}

void Cluster::Isolate(Machine& machine) {
  world_.Trace("{} is cut off", machine.name());
  for (const Machine& other : machines_) {
    if (&other != &machine) network_.Cut(machine, other);
  }
}

// ---- Running ----

void Cluster::RunFor(Duration duration) {
  const Duration end = world_.now() + duration;
  while (!world_.failed() && world_.Step(end)) continue;
}

bool Cluster::RunUntil(const Condition& condition, Duration limit) {
  const Duration end = world_.now() + limit;
  while (!world_.failed() && !condition(*this)) {
    if (!world_.Step(end)) return false;
  }
  return !world_.failed();
}

absl::StatusOr<v1::Plan> Cluster::Change(Machine& via, const v1::ChangeRequest& request) {
  auto answer = std::make_shared<std::optional<absl::StatusOr<v1::Plan>>>();
  via.Post([request, answer](Node& node) {
    node.Change(request, [answer](absl::StatusOr<v1::Plan> plan) { *answer = std::move(plan); });
  });
  RunUntil([&](Cluster&) { return answer->has_value(); });
  return answer->value_or(absl::DeadlineExceededError("the node did not answer"));
}

// ---- Settling ----

bool Cluster::Settle(Duration limit) {
  const Duration end = world_.now() + limit;
  while (!world_.failed()) {
    const std::string why = WhyUnsettled();
    if (why.empty()) return true;
    if (world_.now() >= end)
      world_.Fail(fmt::format("never settled: {}\n{}", why, Describe(ring())));
    RunFor(kSettleCheckInterval);
  }
  return false;
}

std::string Cluster::WhyUnsettled() {
  if (!ring().stable()) return "the change has not ended";
  for (const v1::Member& member : ring().members()) {
    const Machine& machine = MachineOf(NodeId{member.id()});
    if (!machine.running()) {
      return fmt::format("{} is not running. {}", machine.name(),
                         machine.exit() ? machine.exit()->reason : "");
    }
  }
  for (Machine* machine : Running()) {
    if (std::string why = WhyUnsettled(*machine); !why.empty()) return machine->name() + " " + why;
  }
  for (size_t range = 0; range <= ring().range_count(); ++range) {
    const std::string why = WhyUnsettled(static_cast<RangeId>(range));
    if (!why.empty()) return fmt::format("range {} {}", range, why);
  }
  for (Machine* machine : Running()) {
    size_t rows = 0;
    for (size_t range = 0; range <= ring().range_count(); ++range) {
      rows += CountRows(machine->store(), static_cast<RangeId>(range));
    }
    if (machine->disk.usage().keys != rows) return machine->name() + " has rows of no range";
  }
  return "";
}

std::string Cluster::WhyUnsettled(Machine& machine) {
  if (ring().WasRemoved(machine.id())) {
    // Nobody can tell it once every node that it knows has left too. It has no quorum then.
    const RingPtr& known = machine.replicator().ring();
    const auto could_tell = [&](const v1::Member& member) {
      return known == nullptr || known->FindMember(NodeId{member.id()}) != nullptr;
    };
    return std::ranges::any_of(ring().members(), could_tell) ? "was removed, and still runs" : "";
  }
  if (machine.stopping()) return "is still stopping";
  if (machine.store().synced_batch() < machine.store().latest_batch()) return "is still writing";
  if (ring().FindMember(machine.id()) == nullptr) return "";
  if (machine.replicator().stored_epoch() != ring().epoch()) return "lacks the ring";
  return machine.replicator().CaughtUp() ? "" : "has not caught up";
}

std::string Cluster::WhyUnsettled(RangeId range) {
  const Machines replicas = ReplicasOf(range);
  Machine& leader = *replicas.front();
  if (!leader.replicator().Serves(range)) return "is not led by " + leader.name();

  const Position position = leader.store().state(range).position;
  for (Machine* machine : Running()) {
    if (ring().WasRemoved(machine->id())) continue;  // Judged as a machine.
    const storage::RangeState& state = machine->store().state(range);
    if (std::ranges::count(replicas, machine) == 0) {
      const bool empty = state.position == Position{} && CountRows(machine->store(), range) == 0;
      if (!empty) return "is still held by " + machine->name();
    } else if (state.position != position || state.committed != position.seq) {
      return "is behind on " + machine->name();
    } else if (DigestOf(machine->store(), range) != DigestOf(leader.store(), range)) {
      return "differs on " + machine->name();
    }
  }
  return "";
}

// ---- Looking ----

RangeId Cluster::RangeOf(std::string_view key) const {
  return static_cast<RangeId>(Raw(TokenOf(key)) * settings_.vnodes / kTokenCount);
}

std::string Cluster::KeyIn(RangeId range) const {
  for (int number = 0;; ++number) {
    if (std::string tag = fmt::format("{{{}}}", number); RangeOf(tag) == range) return tag;
  }
}

Machine& Cluster::MachineOf(NodeId node) {
  const auto found = std::ranges::find(machines_, node, &Machine::id);
  GYRE_CHECK(found != machines_.end());
  return *found;
}

Machines Cluster::ReplicasOf(RangeId range) {
  Machines replicas;
  for (const NodeId node : ring().PlacementOf(range).replicas) replicas.push_back(&MachineOf(node));
  return replicas;
}

Machine* Cluster::LeaderOf(RangeId range) {
  Machine* leader = nullptr;
  for (Machine& machine : machines_) {
    if (!machine.running() || !machine.replicator().Serves(range)) continue;
    const Ballot ballot = machine.store().state(range).promised;
    if (leader == nullptr || leader->store().state(range).promised < ballot) leader = &machine;
  }
  return leader;
}

}  // namespace gyre::sim
