#include "server/replication/replicator.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "base/check.h"
#include "server/replication/catch_up.h"
#include "server/replication/context.h"
#include "server/replication/lineage.h"
#include "server/replication/replica.h"
#include "server/replication/router.h"
#include "server/replication/sweeper.h"

namespace gyre::replication {
namespace {

constexpr std::string_view kRingRecord = "ring";

constexpr Duration kReviewInterval = 100ms;
constexpr Duration kSnapshotLife = 30s;
// How long a slow batch counts against a disk that has had nothing to do since.
constexpr Duration kDiskMemory = 5s;
// Time in which this process did not run is no evidence against its peers or its disk.
constexpr Duration kLongestTick = 100ms;

template <typename T>
void PrefetchObject(const T& object) {
  constexpr size_t kCacheLine = 64;
  for (size_t offset = 0; offset < sizeof(T); offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + offset);
  }
}

void Add(const v1::ReplicationReport& part, v1::ReplicationReport& sum) {
  sum.mutable_led()->MergeFrom(part.led());
  sum.set_partial_installs(sum.partial_installs() + part.partial_installs());
  sum.set_keys_installed(sum.keys_installed() + part.keys_installed());
  sum.set_whole_installs(sum.whole_installs() + part.whole_installs());
  sum.set_bytes_copied(sum.bytes_copied() + part.bytes_copied());
  sum.set_takeovers(sum.takeovers() + part.takeovers());
}

}  // namespace

RingPtr StoredRing(const storage::Store& store) {
  v1::Ring latest;
  for (uint32_t index = 0; index < kMostLanes; ++index) {
    v1::Ring stored;
    GYRE_CHECK(stored.ParseFromString(store.ReadRecord(RecordOf(kRingRecord, index)).value_or("")));
    if (stored.epoch() > latest.epoch()) latest = std::move(stored);
  }
  return latest.epoch() == 0 ? nullptr : Ring::Create(std::move(latest)).value();
}

struct Replicator::Parts {
  Parts(Options options, Self self, storage::Store& store) : context(options, self, store) {}

  Context context;
  Lineage lineage{context};
  CatchUpQueue catch_ups{context};
  Replicas replicas;
  Router router{context, replicas};
  Sweeper sweeper{context, replicas};

  std::vector<Summary> other_lanes;  // Empty but in the first.

  RingPtr first_ring;  // Until it is synced.
  Epoch stored_epoch{};
  storage::BatchNumber ring_batch = 0;

  std::optional<Instant> last_tick;
  Instant review_at;

  std::optional<Instant> sealed_at;  // Of the batch in flight.
  Instant synced_at;
  Duration last_batch_took{};

  struct Pinned {
    Snapshot snapshot;
    Instant until;
  };
  std::map<std::pair<uint64_t, RangeId>, Pinned> pinned;
};

Replicator::Replicator(Options options, NodeId self, uint64_t boot, storage::Store& store,
                       Lane lane)
    : parts_(std::make_unique<Parts>(options, Self{.id = self, .boot = boot, .lane = lane}, store)),
      context_(parts_->context) {
  if (lane.index == 0) parts_->other_lanes.resize(lane.count - 1);

  RingPtr ring = StoredRing(store);
  if (ring == nullptr) return;
  Follow(std::move(ring));
  parts_->stored_epoch = context_.ring->epoch();
}

Replicator::~Replicator() = default;

// ---- The ring ----

const RingPtr& Replicator::ring() const { return context_.ring; }
Epoch Replicator::stored_epoch() const { return parts_->stored_epoch; }

void Replicator::AdoptRing(RingPtr ring) {
  const RingPtr& latest = context_.ring != nullptr ? context_.ring : parts_->first_ring;
  if (latest != nullptr &&
      (ring->cluster() != latest->cluster() || ring->epoch() <= latest->epoch() ||
       ring->range_count() != latest->range_count())) {
    return;
  }
  // Rule 8, fencing: batches are ordered, so the ring is on disk before anything done under it.
  context_.store.WriteRecord(RecordOf(kRingRecord, context_.self.lane.index),
                             ring->proto().SerializeAsString());
  parts_->ring_batch = context_.store.latest_batch();
  if (context_.ring != nullptr) return Follow(std::move(ring));
  // A founder that forgot its cluster in a crash would found a second one.
  parts_->first_ring = std::move(ring);
}

void Replicator::Follow(RingPtr ring) {
  const RingPtr previous = std::exchange(context_.ring, std::move(ring));
  for (const v1::Member& member : context_.ring->members()) {
    if (NodeId{member.id()} != context_.self.id) context_.peers.Recall(NodeId{member.id()}, {});
  }

  parts_->replicas.resize(context_.ring->range_count() + 1);
  for (size_t index = 0; index < parts_->replicas.size(); ++index) {
    if (!InLane(index)) continue;
    const auto range = static_cast<RangeId>(index);
    std::unique_ptr<Replica>& replica = parts_->replicas[index];
    const bool holds = Contains(context_.ring->PlacementOf(range).replicas, context_.self.id);
    if (holds && replica == nullptr) {
      replica = std::make_unique<Replica>(context_, parts_->catch_ups, range);
    } else if (holds) {
      replica->OnRing();
    } else if (replica != nullptr || context_.store.state(range).promised != Ballot{}) {
      // Rule 7, moving: the range has other replicas now.
      replica.reset();
      context_.store.Erase(range);
    }
  }
}

bool Replicator::InLane(uint32_t range) const {
  const Lane& lane = context_.self.lane;
  return range < parts_->replicas.size() &&
         LaneOf(*context_.ring, static_cast<RangeId>(range), lane.count) == lane.index;
}

Replica* Replicator::ReplicaOf(uint32_t range) const {
  return range < parts_->replicas.size() ? parts_->replicas[range].get() : nullptr;
}

// Between two turns, other processes push a range out of the processor's caches. Asking for all of
// a batch's ranges first lets those misses overlap.
void Replicator::Prefetch(uint32_t range) const {
  const Replica* replica = ReplicaOf(range);
  if (replica == nullptr) return;
  PrefetchObject(*replica);
  PrefetchObject(context_.store.state(static_cast<RangeId>(range)));
}

// ---- Inputs ----

void Replicator::Submit(v1::Request request, Done done) {
  parts_->router.Submit(std::move(request), /*system_range=*/false, std::move(done));
}

void Replicator::SubmitToSystemRange(v1::Request request, Done done) {
  parts_->router.Submit(std::move(request), /*system_range=*/true, std::move(done));
}

Replicator::Reception Replicator::OnFrame(v1::Frame& frame) {
  const NodeId from{frame.from()};
  if (context_.ring == nullptr || ClusterId{frame.cluster()} != context_.ring->cluster()) return {};
  if (NodeId{frame.to()} != context_.self.id || from == context_.self.id) return {};
  if (!frame.rejection().empty()) parts_->lineage.OnRejected(frame);
  if (!frame.rejection().empty() || parts_->lineage.rejected()) return {};

  if (frame.to_lane() != context_.self.lane.index || !std::has_single_bit(frame.lanes()) ||
      frame.lanes() > kMostLanes || frame.lane() >= frame.lanes()) {
    return {};
  }

  Peer& peer = context_.peers.At(from, frame.lane());
  const Peer::Identity identity = context_.peers.Identify(peer, frame);
  if (identity == Peer::Identity::kUndecided) return {};
  if (identity != Peer::Identity::kGenuine) {
    return {.rejection = parts_->lineage.Reject(frame, identity)};
  }

  if (frame.has_ring() && Epoch{frame.ring().epoch()} > context_.ring->epoch()) {
    if (absl::StatusOr<RingPtr> ring = Ring::Create(frame.ring()); ring.ok()) AdoptRing(*ring);
  }
  context_.peers.LearnLanes(frame, [this](const Peer& ended) { Interrupt(ended); });
  const Peer::Arrival arrival = peer.Receive(frame, context_.ring->epoch(), context_.now);
  if (arrival.deliver) peer.clock_offset = context_.time.OffsetOf(frame.clock_ms());
  if (arrival.interrupted) {
    Interrupt(peer);
    context_.time.Compare(context_.peers.Clocks());
  }
  if (arrival.deliver) Deliver(peer, frame);
  return {.accepted = true};
}

void Replicator::Deliver(Peer& peer, v1::Frame& frame) {
  const NodeId from = peer.id();
  for (const v1::RangeMessage& message : frame.messages()) Prefetch(message.range());
  for (const v1::Forward& forward : frame.forwards()) Prefetch(forward.range());

  for (const v1::RangeMessage& message : frame.messages()) Deliver(from, message);
  for (const v1::Forward& forward : frame.forwards()) {
    if (!InLane(forward.range())) continue;
    parts_->router.Prefetch(static_cast<RangeId>(forward.range()), forward.request());
  }
  if (frame.has_probe()) Confirm(peer, frame.probe());
  for (const v1::Confirmation& confirmation : frame.confirmations()) {
    for (const uint32_t range : confirmation.ranges()) {
      if (Replica* replica = ReplicaOf(range)) replica->OnConfirmed(from, confirmation.id());
    }
  }
  for (const v1::Forward& forward : frame.forwards()) {
    if (InLane(forward.range())) parts_->router.OnForward(peer, forward);
  }
  for (v1::Response& response : *frame.mutable_responses()) {
    parts_->router.OnResponse(&peer, std::move(response));
  }
}

void Replicator::Deliver(NodeId from, const v1::RangeMessage& message) {
  if (!InLane(message.range())) return;
  const auto range = static_cast<RangeId>(message.range());
  if (message.has_part_done()) {
    size_t& in_flight = context_.PeerOf(from, range).part_bytes_in_flight;
    in_flight -= std::min<size_t>(in_flight, message.part_done().bytes());
    return;
  }

  Replica* replica = ReplicaOf(message.range());
  if (replica != nullptr) replica->OnMessage(from, message);

  // The sender's window opens as our disk takes its parts, and also for those that we refused.
  if (message.has_part()) {
    context_.SendOnceSynced(from, range, {})
        .mutable_part_done()
        ->set_bytes(message.part().ByteSizeLong());
  }
  if (message.has_pin() && replica != nullptr && replica->in_step()) Pin(message.pin().id(), range);
}

void Replicator::Confirm(Peer& peer, const v1::Probe& probe) {
  if (probe.epochs_size() != probe.ranges_size() || probe.rounds_size() != probe.ranges_size()) {
    return;
  }
  v1::Confirmation& confirmation = *peer.Outgoing().add_confirmations();
  confirmation.set_id(probe.id());
  for (int index = 0; index < probe.ranges_size(); ++index) {
    Replica* replica = ReplicaOf(probe.ranges(index));
    const Ballot ballot{Epoch{probe.epochs(index)}, probe.rounds(index), peer.id()};
    if (replica != nullptr && replica->OnProbe(ballot))
      confirmation.add_ranges(probe.ranges(index));
  }
}

void Replicator::OnLinkDown(NodeId peer, uint32_t lane) {
  Peer& broken = context_.peers.At(peer, lane);
  if (broken.OnLinkDown()) Interrupt(broken);
}

void Replicator::Interrupt(const Peer& peer) {
  for (size_t index = 0; index < parts_->replicas.size(); ++index) {
    Replica* replica = parts_->replicas[index].get();
    if (replica != nullptr && &context_.PeerOf(peer.id(), static_cast<RangeId>(index)) == &peer) {
      replica->OnInterrupted(peer.id());
    }
  }
  parts_->router.OnInterrupted(peer);
}

void Replicator::OnSynced() {
  parts_->last_batch_took = context_.now - *std::exchange(parts_->sealed_at, std::nullopt);
  parts_->synced_at = context_.now;
  const std::span<const storage::Store::Durable> moved = context_.store.OnSynced();
  for (const storage::Store::Durable& durable : moved) Prefetch(Raw(durable.range));
  for (const auto& [range, position] : moved) {
    if (Replica* replica = ReplicaOf(Raw(range))) replica->OnDurable(position);
  }
  context_.self.synced = context_.store.lifetime_batches();
  parts_->lineage.OnSynced();

  if (context_.store.synced_batch() < parts_->ring_batch) return;
  if (parts_->first_ring != nullptr) Follow(std::exchange(parts_->first_ring, nullptr));
  if (context_.ring != nullptr) parts_->stored_epoch = context_.ring->epoch();
}

void Replicator::Tick(Instant now) {
  context_.now += std::min(now - parts_->last_tick.value_or(now), kLongestTick);
  parts_->last_tick = now;

  const bool remembered = context_.now - parts_->synced_at < kDiskMemory;
  context_.self.disk_wait = std::max(context_.now - parts_->sealed_at.value_or(context_.now),
                                     remembered ? parts_->last_batch_took : Duration{});
  context_.peers.ForEach([this](Peer& peer) {
    if (peer.CheckSilence(context_.now)) Interrupt(peer);
  });
  context_.time.Tick(now);
  context_.time.Compare(context_.peers.Clocks());
  parts_->router.Tick();
  parts_->catch_ups.Tick();
  parts_->sweeper.Tick();

  if (context_.now < parts_->review_at) return;
  parts_->review_at = context_.now + kReviewInterval;
  for (const std::unique_ptr<Replica>& replica : parts_->replicas) {
    if (replica != nullptr) replica->Review();
  }
  parts_->sweeper.Review();
  std::erase_if(parts_->pinned, [&](const auto& pin) { return pin.second.until <= context_.now; });
}

void Replicator::SetClock(std::chrono::system_clock::time_point now) {
  context_.self.clock = now.time_since_epoch() / 1ms;
  context_.time.Set(context_.self.clock);
}

bool Replicator::clock_astray() const { return context_.time.astray(); }

// ---- Effects ----

void Replicator::Flush(Outbox& out) {
  do {
    if (context_.wake_at <= context_.now) {
      context_.wake_at = Instant::max();
      for (const std::unique_ptr<Replica>& replica : parts_->replicas) {
        if (replica != nullptr) replica->Tick();
      }
    }
    ReleaseHeld();
    context_.watch_searches.Advance(context_.options.part_bytes);
  } while (parts_->router.Advance());
  parts_->catch_ups.Advance();

  // The disk is the slower of the two, so it starts first.
  if (!parts_->sealed_at) {
    parts_->lineage.BeforeSeal();
    if (const storage::Batch* batch = context_.store.Seal()) {
      parts_->sealed_at = context_.now;
      out.Write(*batch);
    }
  }

  ++context_.next_probe;
  context_.read_bytes = 0;
  if (context_.ring == nullptr || context_.self.synced < context_.self.synced_at_boot) return;
  if (parts_->lineage.rejected()) return;
  context_.peers.Flush(*context_.ring, context_.now, out);
}

void Replicator::ReleaseHeld() {
  while (!context_.held.empty() && context_.held.front().until <= context_.store.synced_batch()) {
    const Context::Held held = std::move(context_.held.front());
    context_.held.pop_front();
    if (held.to == nullptr) {
      Deliver(context_.self.id, held.message);
    } else if (held.to->up()) {
      *held.to->Outgoing(held.message.ByteSizeLong()).add_messages() = held.message;
    }
  }
}

// ---- Stopping ----

const absl::Status& Replicator::verdict() const {
  for (const Summary& lane : parts_->other_lanes) {
    if (!lane.verdict.ok()) return lane.verdict;
  }
  return parts_->lineage.verdict();
}

void Replicator::BeginStop() {
  context_.self.stopping = true;
  parts_->review_at = context_.now;
}

bool Replicator::drained() const {
  if (!std::ranges::all_of(parts_->other_lanes, &Summary::drained)) return false;
  for (size_t index = 0; index < parts_->replicas.size(); ++index) {
    const auto range = static_cast<RangeId>(index);
    const auto could_take_over = [&](NodeId node) {
      return node != context_.self.id && context_.IsUp(node, range) &&
             !context_.PeerOf(node, range).stopping();
    };
    const Replica* replica = parts_->replicas[index].get();
    if (replica == nullptr || could_take_over(replica->leader())) continue;
    if (context_.ring->PlacementOf(range).HasQuorum(could_take_over)) return false;
  }
  return parts_->router.idle() && context_.waiting_bytes == 0 &&
         context_.store.synced_batch() >= context_.store.latest_batch();
}

// ---- Looking ----

bool Replicator::Serves(RangeId range) const {
  Replica* replica = ReplicaOf(Raw(range));
  return replica != nullptr && replica->leading() != nullptr && replica->leading()->serving();
}

bool Replicator::CaughtUp() const {
  if (!std::ranges::all_of(parts_->other_lanes, &Summary::caught_up)) return false;
  const Ring* ring = context_.ring.get();
  const auto is_self = [&](const v1::Member& member) {
    return NodeId{member.id()} == context_.self.id;
  };
  if (ring == nullptr || std::ranges::none_of(ring->proto().current().members(), is_self))
    return false;
  for (size_t index = 0; index < parts_->replicas.size(); ++index) {
    const bool votes =
        Contains(ring->PlacementOf(static_cast<RangeId>(index)).voters(), context_.self.id);
    if (votes && InLane(index) && !parts_->replicas[index]->in_step()) return false;
  }
  return true;
}

std::vector<RangeId> Replicator::RangesReadyToAdvance() const {
  std::vector<RangeId> ready;
  for (const Summary& lane : parts_->other_lanes) {
    if (lane.ring == nullptr || lane.ring->epoch() != context_.ring->epoch()) continue;
    ready.insert(ready.end(), lane.ready_to_advance.begin(), lane.ready_to_advance.end());
  }
  for (size_t index = 0; index < parts_->replicas.size(); ++index) {
    const auto range = static_cast<RangeId>(index);
    const Placement& placement = context_.ring->PlacementOf(range);
    if (!placement.moving() || !Serves(range)) continue;
    const auto votes = [&](NodeId node) { return Contains(placement.voters(), node); };
    if (std::ranges::all_of(parts_->replicas[index]->leading()->Behind(), votes)) {
      ready.push_back(range);
    }
  }
  return ready;
}

v1::ReplicationReport Replicator::Report() const {
  v1::ReplicationReport report = context_.counters;
  for (const Summary& lane : parts_->other_lanes) Add(lane.report, report);
  for (size_t index = 0; index < parts_->replicas.size(); ++index) {
    if (!Serves(static_cast<RangeId>(index))) continue;
    v1::ReplicationReport::Led& led = *report.add_led();
    led.set_range(index);
    for (const NodeId node : parts_->replicas[index]->leading()->Behind())
      led.add_behind(Raw(node));
  }
  return report;
}

Summary Replicator::Summarize() const {
  return {.ring = context_.ring,
          .verdict = verdict(),
          .drained = context_.self.stopping && drained(),
          .caught_up = CaughtUp(),
          .ready_to_advance = RangesReadyToAdvance(),
          .report = Report()};
}

void Replicator::OnSummary(uint32_t lane, Summary summary) {
  if (summary.ring != nullptr) AdoptRing(summary.ring);
  parts_->other_lanes.at(lane - 1) = std::move(summary);
}

void Replicator::PinSnapshots(uint64_t id, std::span<const RangeId> ranges) {
  for (const RangeId range : ranges) {
    if (!Serves(range)) continue;
    ReplicaOf(Raw(range))->leading()->Pin(id);
    Pin(id, range);
  }
}

void Replicator::Pin(uint64_t id, RangeId range) {
  // Each holds files open, so there is room for one check of every range and no more.
  if (!context_.store.readable(range) || parts_->pinned.size() >= parts_->replicas.size()) return;
  parts_->pinned[{id, range}] = {SnapshotOf(range), context_.now + kSnapshotLife};
}

Snapshot Replicator::SnapshotOf(RangeId range) const {
  const storage::RangeState& state = context_.store.state(range);
  return {state.position, state.receipts.Encode(), context_.store.Scan(range, {})};
}

std::optional<Snapshot> Replicator::TakeSnapshot(uint64_t id, RangeId range) {
  auto pin = parts_->pinned.extract({id, range});
  if (pin.empty()) return std::nullopt;
  return std::move(pin.mapped().snapshot);
}

// Any read that begins now will do as the proof. If this node still leads under the same ballot
// when that is answered, it answered it itself, with this seq or a later one committed.
void Replicator::ReadSnapshot(RangeId range,
                              absl::AnyInvocable<void(std::optional<Snapshot>)> done) {
  GYRE_CHECK(Serves(range));
  v1::Request read;
  v1::ListRequest& list = *read.add_operations()->mutable_list();
  list.mutable_span()->set_range(Raw(range));
  list.set_detail(v1::ListRequest::COUNT);
  list.set_max_keys(1);
  Submit(std::move(read), [this, range, snapshot = SnapshotOf(range),
                           done = std::move(done)](v1::Response&& response) mutable {
    const bool proven = response.outcome() == v1::Response::DONE && Serves(range) &&
                        ReplicaOf(Raw(range))->leading()->ballot() == snapshot.position.ballot;
    done(proven ? std::optional(std::move(snapshot)) : std::nullopt);
  });
}

void Replicator::Leap(RangeId range, Seq seq) {
  GYRE_CHECK(Serves(range));
  ReplicaOf(Raw(range))->leading()->Leap(seq);
}

}  // namespace gyre::replication
