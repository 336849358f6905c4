#include "server/node.h"

#include <utility>

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <xxhash.h>

#include "base/check.h"
#include "base/text.h"
#include "membership/gossip.h"
#include "server/topology/changes.h"
#include "server/topology/driver.h"
#include "server/topology/founding.h"
#include "server/topology/proposer.h"
#include "server/topology/system_range.h"

namespace gyre {
namespace {

constexpr std::string_view kIdRecord = "node-id";

constexpr Duration kLoadInterval = 1s;
constexpr Duration kTendingInterval = 100ms;
constexpr Duration kForeignWarningInterval = 60s;
// Before that, a node that has just started knows too little to say what it waits for, or to tell
// that it sits at a member's address.
constexpr Duration kLookAround = 500ms;
constexpr Duration kAutoJoinRetry = 1s;

constexpr Duration kDrainLimit = 5s;
// A decommissioned node stays this long, for peers to learn the ring that omits it, and for an
// operator who is watching through it to see the end.
constexpr Duration kFarewell = 1s;

// Independent numbers from one seed. Never 0.
uint64_t Derive(uint64_t seed, std::string_view purpose) {
  return std::max<uint64_t>(XXH3_64bits_withSeed(purpose.data(), purpose.size(), seed), 1);
}

NodeId LoadOrCreateId(storage::Store& store, uint64_t seed) {
  if (const std::optional<NodeId> stored = StoredId(store)) return *stored;
  const uint64_t id = Derive(seed, "id");
  store.WriteRecord(kIdRecord, std::to_string(static_cast<int64_t>(id)));
  return NodeId{id};
}

v1::NodeRecord Introduce(const NodeOptions& options, NodeId id, uint64_t boot) {
  v1::NodeRecord self;
  self.set_id(Raw(id));
  self.set_boot(boot);
  self.set_name(options.name);
  self.set_zone(options.zone);
  self.set_weight(options.weight);
  self.set_address(options.address);
  self.set_client_address(options.client_address);
  self.set_link_address(options.link_address);
  self.set_redis_address(options.redis_address);
  self.set_seeds(topology::DigestOfSeeds(options.seeds));
  self.set_auto_join(options.auto_join);
  return self;
}

std::string Summarize(const Ring& ring) {
  const v1::ChangeRecord& change = ring.proto().change();
  const std::string what = Printable(change.description());
  if (ring.proto().phase() == v1::Ring::COPYING) return fmt::format("\"{}\" is copying", what);
  if (ring.proto().phase() == v1::Ring::JOINT) return fmt::format("\"{}\" is switching over", what);

  const size_t count = ring.members().size();
  const std::string members = fmt::format("{} {}", count, count == 1 ? "member" : "members");
  if (what.empty()) return fmt::format("cluster {:016x} of {}", Raw(ring.cluster()), members);
  return fmt::format("\"{}\" {}, leaving {}", what,
                     change.cancelled() ? "was cancelled" : "is done", members);
}

}  // namespace

std::optional<NodeId> StoredId(const storage::Store& store) {
  const std::optional<std::string> stored = store.ReadRecord(kIdRecord);
  if (!stored) return std::nullopt;
  const std::optional<int64_t> id = ParseInteger(*stored);
  GYRE_CHECK(id.has_value());
  return static_cast<NodeId>(*id);
}

Node::Node(NodeOptions options, storage::Store& store, uint64_t seed)
    : options_(std::move(options)),
      store_(store),
      id_(LoadOrCreateId(store, seed)),
      boot_(Derive(seed, "boot")),
      id_batch_(store.latest_batch()),
      replicator_(options_.replication, id_, boot_, store, {0, options_.lanes}),
      gossiper_(std::make_unique<Gossiper>(Introduce(options_, id_, boot_), options_.seeds,
                                           Derive(seed, "gossip"))),
      system_range_(std::make_unique<topology::SystemRange>(replicator_)),
      proposer_(std::make_unique<topology::Proposer>(
          *system_range_, [this] { return View(); }, options_.run_aside,
          Derive(seed, "proposals"))),
      driver_(std::make_unique<topology::Driver>(id_, replicator_, *system_range_)),
      waiting_("for its first look at the network") {}

Node::~Node() = default;

std::unique_ptr<replication::Replicator> Node::NewLane(uint32_t index,
                                                       storage::Store& store) const {
  return std::make_unique<replication::Replicator>(options_.replication, id_, boot_, store,
                                                   replication::Lane{index, options_.lanes});
}

void Node::OnGossip(const v1::GossipMessage& message) {
  if (!id_synced()) return;
  if (!gossiper_->OnMessage(message)) {
    if (now_ < next_foreign_warning_) return;
    next_foreign_warning_ = now_ + kForeignWarningInterval;
    spdlog::warn("Ignoring {} at {}, which belongs to another cluster. Check its --seeds.",
                 Printable(message.from().name()), Printable(message.from().address()));
    return;
  }

  const RingPtr& known = replicator_.ring();
  if (!message.has_ring() || (known && Epoch{message.ring().epoch()} <= known->epoch())) return;
  if (absl::StatusOr<RingPtr> ring = Ring::Create(message.ring()); ring.ok()) {
    replicator_.AdoptRing(*std::move(ring));
  }
}

void Node::Tick(Instant now) {
  now_ = now;
  replicator_.Tick(now);
  system_range_->Tick();
  proposer_->Tick(now);
  driver_->Tick(now);
  FollowRing();
  CheckExit();
  if (!id_synced()) return;

  if (now >= next_load_) {
    next_load_ = now + kLoadInterval;
    const storage::Store::Usage usage = store_.usage();
    gossiper_->SetLoad(usage.keys, usage.bytes, usage.free_bytes);
    CheckClock();
  }
  gossiper_->Tick(now);
  if (now >= next_tending_) {
    next_tending_ = now + kTendingInterval;
    TendPending();
  }
}

void Node::Flush(Outbox& out) {
  replicator_.Flush(out);
  if (!id_synced()) return;
  for (const Gossiper::Datagram& datagram : gossiper_->TakeDatagrams()) {
    out.Gossip(datagram.address, datagram.message);
  }
  for (const Roster::Event& event : gossiper_->TakeEvents()) {
    const char* state = event.up ? "is up" : event.node.left() ? "is stopping" : "is down";
    spdlog::info("{} at {} {}.", Printable(event.node.name()), Printable(event.node.address()),
                 state);
  }
}

void Node::FollowRing() {
  const RingPtr ring = replicator_.ring();
  if (ring == nullptr) return;
  if (ring->epoch() != followed_) OnNewRing(*ring);
  if (ring->epoch() != replicator_.stored_epoch()) return;

  if (Raw(ring->epoch()) != gossiper_->self().epoch()) gossiper_->SetRing(ring);
  if (std::optional<Founded> founded = std::exchange(founded_, std::nullopt)) {
    if (founded->cluster == ring->cluster()) return founded->done(std::move(founded->plan));
    founded->done(absl::FailedPreconditionError(
        "another node has just founded a cluster. See it with: gyre status"));
  }
}

void Node::OnNewRing(const Ring& ring) {
  const bool at_start = std::exchange(followed_, ring.epoch()) == Epoch{};
  spdlog::info("Ring {}: {}.", Raw(ring.epoch()), Summarize(ring));

  if (const v1::Member* member = ring.FindMember(id_)) {
    decommissioning_ = topology::Decommissions(ring, member->name());
    // It asked once. If the operator cancels that, it stays cancelled.
    gossiper_->StopAskingToJoin();
    if (at_start && (member->name() != options_.name || member->zone() != options_.zone)) {
      spdlog::warn(
          "This node stays {} in zone \"{}\": --name and --zone count only until it joins.",
          Printable(member->name()), Printable(member->zone()));
    }
    return;
  }
  if (!ring.WasRemoved(id_)) return;

  if (!at_start && (decommissioning_ || topology::Decommissions(ring, options_.name))) {
    return StopWith({.reason = "This node was decommissioned, and the others hold its ranges. Its "
                               "data directory can be deleted."},
                    kFarewell);
  }
  const Exit removed{.clean = false,
                     .reason =
                         "This node was removed from its cluster, and cannot return. To "
                         "add the machine again, start it on an empty data directory."};
  StopWith(removed, 0s);
  exit_ = removed;
}

void Node::TendPending() {
  const RingPtr& ring = replicator_.ring();
  if (stopping() || founded_ || (ring != nullptr && ring->FindMember(id_) != nullptr)) return;

  if (ring == nullptr) {
    absl::StatusOr<topology::PlannedChange> first = topology::FoundUnasked(FoundingFacts());
    if (!first.ok()) return SetWaiting(std::string(MessageOf(first.status())));
    return Found(first->ring, first->plan, [](const absl::StatusOr<v1::Plan>&) {});
  }

  if (gossiper_->uptime() < kLookAround) return;
  const topology::View view = View();
  if (const std::string obstacle = view.ObstacleTo(gossiper_->self()); !obstacle.empty()) {
    return SetWaiting("to be admitted, but " + obstacle);
  }
  if (!gossiper_->self().auto_join()) {
    return SetWaiting("to be admitted with: gyre join " + Printable(options_.name));
  }
  if (!ring->stable()) return SetWaiting("for the change under way to end, and then joins");
  if (!asking_to_join_) AskToJoin(view);
}

topology::Founding Node::FoundingFacts() const {
  topology::Founding facts{.view = View(),
                           .loopback = options_.loopback,
                           .uptime = gossiper_->uptime(),
                           .replicas = options_.replicas,
                           .vnodes = options_.vnodes};
  for (const std::string& seed : options_.seeds) {
    facts.seeds.push_back({seed, gossiper_->WhoAnswersAt(seed)});
  }
  return facts;
}

void Node::Found(RingPtr ring, v1::Plan plan, PlanDone done) {
  spdlog::info("Founding a cluster.");
  waiting_ = "for its first ring to reach the disk";
  founded_ = Founded{ring->cluster(), std::move(plan), std::move(done)};
  replicator_.AdoptRing(std::move(ring));
}

// Brings along all others that ask, because one change copies less than several.
void Node::AskToJoin(const topology::View& view) {
  v1::ChangeRequest request;
  request.set_if_epoch(Raw(view.ring->epoch()));
  for (const v1::NodeRecord* node : view.Pending()) {
    const bool asks = node->auto_join() && node->epoch() == request.if_epoch();
    if (asks && view.ObstacleTo(*node).empty()) request.mutable_join()->add_names(node->name());
  }
  if (!request.has_join()) return;

  asking_to_join_ = true;
  proposer_->Propose(std::move(request), [this](const absl::StatusOr<v1::Plan>& plan) {
    asking_to_join_ = false;
    if (plan.ok() || replicator_.ring()->FindMember(id_) != nullptr) return;
    next_tending_ = now_ + kAutoJoinRetry;
    SetWaiting(fmt::format("to be admitted, but {}", MessageOf(plan.status())));
  });
}

void Node::SetWaiting(std::string reason) {
  if (reason == waiting_ || gossiper_->uptime() < kLookAround) return;
  waiting_ = std::move(reason);
  spdlog::info("Pending: waiting {}", waiting_);
}

std::optional<std::string> Node::LinkAddressOf(NodeId peer) const {
  const Roster::Entry* entry = gossiper_->roster().Find(peer);
  if (entry == nullptr) return std::nullopt;
  return entry->node().link_address();
}

absl::StatusOr<v1::Routes> Node::Routes() const {
  const RingPtr& ring = replicator_.ring();
  if (ring == nullptr) return absl::AbortedError(NoCluster());

  v1::Routes routes;
  *routes.mutable_ring() = ring->proto();
  routes.set_self(Raw(id_));
  for (const v1::Member& member : ring->members()) {
    v1::Routes::Node& node = *routes.add_nodes();
    node.set_id(member.id());
    if (NodeId{member.id()} == id_) {
      node.set_address(options_.client_address);
      node.set_redis_address(options_.redis_address);
      node.set_up(!stopping());
    } else if (const Roster::Entry* entry = gossiper_->roster().Find(NodeId{member.id()})) {
      node.set_address(entry->node().client_address());
      node.set_redis_address(entry->node().redis_address());
      node.set_up(entry->up());
    } else {
      node.set_address(member.address());
    }
  }
  return routes;
}

std::string Node::NoCluster() const {
  return fmt::format("{} is in no cluster yet. It is waiting {}", Printable(options_.name),
                     waiting_);
}

topology::View Node::View() const {
  topology::View view{.self = id_, .ring = replicator_.ring()};
  *view.nodes.emplace_back().mutable_node() = gossiper_->self();
  for (const auto& [peer, entry] : gossiper_->roster().entries()) view.nodes.push_back(entry.rumor);
  return view;
}

v1::NodeReport Node::Report() const {
  v1::NodeReport report;
  report.set_id(Raw(id_));
  report.set_epoch(Raw(replicator_.stored_epoch()));
  const storage::Store::Usage usage = store_.usage();
  report.set_keys(usage.keys);
  report.set_bytes(usage.bytes);
  *report.mutable_replication() = replicator_.Report();
  *report.mutable_readiness() = driver_->readiness();
  report.set_bytes_copied(report.replication().bytes_copied() - driver_->bytes_before_change());
  report.set_stopping(stopping());
  return report;
}

void Node::Init(const v1::InitRequest& request, PlanDone done) {
  if (replicator_.ring() != nullptr || founded_) {
    return done(
        absl::FailedPreconditionError("there is a cluster already. See it with: gyre status"));
  }
  absl::StatusOr<topology::PlannedChange> first = topology::FoundOnRequest(FoundingFacts());
  if (!first.ok()) return done(first.status());
  if (request.dry_run()) return done(std::move(first->plan));
  Found(std::move(first->ring), std::move(first->plan), std::move(done));
}

void Node::Change(const v1::ChangeRequest& request, PlanDone done) {
  if (replicator_.ring() == nullptr) return done(absl::FailedPreconditionError(NoCluster()));
  proposer_->Propose(request, std::move(done));
}

void Node::BeginStop() {
  if (!stopping()) StopWith({.reason = "This node was asked to stop."}, 0s);
}

void Node::StopWith(Exit exit, Duration linger) {
  if (!stopping()) {
    replicator_.BeginStop();
    gossiper_->Leave();
  }
  stop_ = {.earliest = now_ + linger, .latest = now_ + kDrainLimit, .exit = std::move(exit)};
}

void Node::CheckClock() {
  if (std::exchange(clock_astray_, replicator_.clock_astray()) == replicator_.clock_astray())
    return;
  if (!clock_astray_) return spdlog::info("This node's clock agrees with its peers' again.");
  spdlog::warn(
      "This node's clock is far from its peers', so it expires no keys and hands its ranges over. "
      "Set the clock, and keep it set with NTP.");
}

void Node::CheckExit() {
  if (exit_) return;
  if (const absl::Status& verdict = replicator_.verdict(); !verdict.ok()) {
    exit_ = Exit{.clean = false, .reason = std::string(MessageOf(verdict))};
  } else if (stop_ && now_ >= stop_->earliest && (replicator_.drained() || now_ >= stop_->latest)) {
    exit_ = stop_->exit;
  }
}

}  // namespace gyre
