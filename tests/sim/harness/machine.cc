#include "tests/sim/harness/machine.h"

#include <utility>

#include "base/check.h"
#include "base/text.h"
#include "tests/sim/harness/describe.h"

namespace gyre::sim {

Machine::Machine(World& world, Network& network, Auditor& auditor, NodeOptions options,
                 storage::StoreOptions store_options, Hardware hardware)
    : options(std::move(options)),
      store_options(store_options),
      hardware(hardware),
      world_(world),
      network_(network),
      auditor_(auditor) {}

Machine::~Machine() = default;

// ---- The process ----

void Machine::Start() {
  if (running()) return;
  network_.Attach(options.address, *this);
  auto store = storage::Store::Open(disk, store_options);
  if (!store.ok()) {
    return world_.Fail(fmt::format("{} cannot start: {}", name(), MessageOf(store.status())));
  }
  store_ = *std::move(store);
  node_ = std::make_unique<Node>(options, *store_, world_.random().Next());
  id_ = node_->id();
  exit_.reset();
  asked_to_stop_ = false;
  world_.Trace("{} starts as {}", name(), Describe(id_));

  watch_ = auditor_.OnStart(name(), *node_, *store_);
  clock_offset_ = world_.random().UpTo(1000h);
  tick_due_ = true;
  Turn();
  Later(world_.random().UpTo(replication::kTickInterval), &Machine::Tick);
}

void Machine::Stop() {
  world_.Trace("{} is asked to stop", name());
  asked_to_stop_ = true;
  Post([](Node& node) { node.BeginStop(); });
}

void Machine::Kill(Unsynced unsynced) {
  if (!running()) return;
  world_.Trace("{} is killed", name());
  HangUp();
  End(unsynced);
}

void Machine::CutPower(Unsynced unsynced) {
  if (!running()) return;
  world_.Trace("{} loses power", name());
  End(unsynced);
}

void Machine::End(Unsynced unsynced) {
  if (batch_ != nullptr && unsynced == Unsynced::kKept) {
    GYRE_CHECK(disk.Write(*batch_).ok());
    auditor_.OnWritten(watch_);
    world_.Count("crashes that kept an unacknowledged batch");
  } else if (batch_ != nullptr) {
    if (unsynced == Unsynced::kTorn) disk.WriteOnlyRuns(*batch_);
    world_.Count("crashes that lost a batch");
  }
  ++life_;
  batch_ = nullptr;
  frozen_ = turn_due_ = write_overdue_ = false;
  connections_.clear();
  inbox_.clear();
  node_.reset();
  store_.reset();
  for (auto& [number, call] : std::exchange(calls_, {})) {
    v1::Response response;
    response.set_tag(call.first);
    response.set_reason("the connection broke");
    call.second(std::move(response));
  }
}

void Machine::HangUp() {
  for (const auto& [node, peer] : connections_) network_.HangUp(*this, *peer);
}

void Machine::Freeze() {
  world_.Trace("{} freezes", name());
  frozen_ = running();
}

void Machine::Thaw() {
  if (!std::exchange(frozen_, false)) return;
  world_.Trace("{} thaws", name());
  Wake();
}

// ---- The loop ----

void Machine::Later(Duration delay, void (Machine::*event)()) {
  world_.After(delay, [this, event, life = life_] {
    if (life == life_ && running()) (this->*event)();
  });
}

void Machine::Tick() {
  Later(replication::kTickInterval, &Machine::Tick);
  tick_due_ = true;
  if (!turn_due_) Turn();
}

void Machine::Post(absl::AnyInvocable<void(Node&)> task) {
  if (!running()) return;
  inbox_.push_back(std::move(task));
  Wake();
}

void Machine::Wake() {
  if (std::exchange(turn_due_, true)) return;
  Later(world_.random().UpTo(hardware.turn), &Machine::Turn);
}

void Machine::Turn() {
  turn_due_ = false;
  if (frozen_) return;
  if (std::exchange(tick_due_, false)) node_->Tick(Instant(world_.now() + clock_offset_));
  node_->replicator().SetClock(world_.time_of_day() + skew_);
  for (auto& task : inbox_) task(*node_);
  inbox_.clear();
  node_->Flush(*this);
  auditor_.OnTurn(watch_);

  if (!node_->exit()) return;
  exit_ = node_->exit();
  world_.Trace("{} exits: {}", name(), exit_->reason);
  HangUp();
  End(Unsynced::kLost);
}

// ---- The network ----

void Machine::Send(NodeId peer, const v1::Frame& frame) {
  auditor_.OnSend(watch_, frame);
  const auto connection = connections_.find(peer);
  Machine* to = connection == connections_.end() ? nullptr : connection->second;
  if (to == nullptr || !to->running() || to->id() != peer) {
    const std::optional<std::string> address = node_->LinkAddressOf(peer);
    to = address ? network_.Find(*address) : nullptr;
  }
  if (to != nullptr) network_.Send(*this, *to, frame);
}

void Machine::Submit(v1::Request request, replication::Done done) {
  calls_[++last_call_] = {request.tag(), std::move(done)};
  Post([this, number = last_call_, request = std::move(request)](Node& node) mutable {
    node.replicator().Submit(std::move(request), [this, number](v1::Response&& response) {
      calls_.extract(number).mapped().second(std::move(response));
    });
  });
}

void Machine::Receive(Machine& from, std::unique_ptr<v1::Frame> frame) {
  Post([this, &from, frame = std::move(frame)](Node& node) {
    const NodeId sender{frame->from()};
    const replication::Replicator::Reception reception = node.replicator().OnFrame(*frame);
    if (reception.accepted) {
      connections_[sender] = &from;
      auditor_.OnAccepted(watch_, *frame);
    }
    if (reception.rejection != nullptr) network_.Send(*this, from, *reception.rejection);
  });
}

void Machine::OnHungUp(Machine& peer) {
  Post([this, &peer](Node& node) {
    std::erase_if(connections_, [&](const auto& connection) {
      if (connection.second != &peer) return false;
      world_.Trace("{} loses its link to {}", name(), peer.name());
      node.replicator().OnLinkDown(connection.first);
      return true;
    });
  });
}

void Machine::Gossip(std::string_view address, const v1::GossipMessage& message) {
  network_.Gossip(*this, address, message);
}

// ---- The disk ----

void Machine::Write(const storage::Batch& batch) {
  GYRE_CHECK(batch_ == nullptr);
  batch_ = &batch;
  auditor_.OnSealed(watch_);
  Later(world_.random().Around(hardware.fsync), &Machine::FinishWrite);
}

void Machine::FinishWrite() {
  write_overdue_ = disk_stalled_;
  if (disk_stalled_) return;
  world_.Trace("{} syncs batch {}", name(), batch_->number);
  GYRE_CHECK(disk.Write(*std::exchange(batch_, nullptr)).ok());
  auditor_.OnWritten(watch_);
  Post([](Node& node) { node.replicator().OnSynced(); });
}

void Machine::StallDisk() {
  world_.Trace("{}'s disk stalls", name());
  disk_stalled_ = true;
}

void Machine::ResumeDisk() {
  if (!std::exchange(disk_stalled_, false)) return;
  world_.Trace("{}'s disk resumes", name());
  if (write_overdue_) FinishWrite();
}

std::optional<std::string> Machine::ValueOnDisk(RangeId range, std::string_view key) const {
  storage::MemoryEngine copy = disk;
  const std::unique_ptr<storage::Store> store = storage::Store::Open(copy, store_options).value();
  v1::Value value;
  GYRE_CHECK(value.ParseFromString(std::string(store->Read(range, key))));
  return value.revision() == 0 ? std::nullopt : std::optional(value.data());
}

}  // namespace gyre::sim
