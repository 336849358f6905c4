#include "server/replication/leader.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "proto/operation.h"
#include "server/data/evaluate.h"

namespace gyre::replication {
namespace {

constexpr Duration kLongestPause = 100ms;
constexpr Duration kBehind = 1s;
constexpr size_t kWaiterOverhead = 256;
// Receipts stay in memory. More lets more retries of a write that returns values be answered.
constexpr size_t kLargestKeptValues = 16 * kKiB;

}  // namespace

Leader::Leader(Context& context, CatchUpQueue& catch_ups, RangeId range)
    : context_(context),
      catch_ups_(catch_ups),
      range_(range),
      state_(context.store.state(range)),
      ballot_(state_.promised),
      inherited_(state_.position) {
  GYRE_CHECK(ballot_.node == context_.self.id && ballot_.epoch == placement().since);
  context_.store.Stamp(range_, ballot_);
  context_.counters.set_takeovers(context_.counters.takeovers() + 1);
  OnRing();
}

Leader::~Leader() {
  // Rule 1, taking over: a later leader may or may not commit what this one wrote.
  while (!committing_.empty()) Finish(committing_, v1::Response::UNKNOWN);
  while (!confirming_.empty()) Finish(confirming_, v1::Response::NOT_APPLIED);
}

const Leader::Follower* Leader::Find(NodeId node) const {
  const auto found = std::ranges::find(followers_, node, &Follower::id);
  return found == followers_.end() ? nullptr : &*found;
}

Leader::Follower* Leader::Find(NodeId node) {
  return const_cast<Follower*>(std::as_const(*this).Find(node));
}

v1::RangeMessage& Leader::Send(Follower& follower) {
  v1::RangeMessage& message = context_.Send(*follower.peer, range_, ballot_);
  message.set_committed(state_.committed);
  follower.told = state_.committed;
  return message;
}

// ---- Requests ----

bool Leader::Execute(const v1::Request& request, Asker asker, Ballot asker_promised) {
  if (!serving_ || handing_to_ != kNoNode) return false;
  // The system range is exempt, so that an overloaded cluster can still be given more nodes.
  const bool overloaded = context_.waiting_bytes > context_.options.queue_bytes;
  if (overloaded && range_ != context_.ring->system_range()) return false;
  ++context_.client_work;

  if (IsPoll(request)) return Poll(request.operations(0).poll(), asker);
  if (!IsWrite(request)) return Read(request, asker, asker_promised);
  if (context_.disk_backed_up()) return false;
  Write(request, asker);
  return true;
}

bool Leader::Read(const v1::Request& request, Asker asker, Ballot asker_promised) {
  if (!context_.HasRoomToAnswer(asker)) return false;
  v1::Response response;
  v1::Entry expiries;
  const size_t bytes =
      data::Evaluate(request, context_.SubjectOf(range_), expiries, *response.mutable_results());
  context_.read_bytes += bytes;
  if (!expiries.rows().empty()) {
    if (context_.disk_backed_up()) return false;
    // Rule 4, reading: a quorum that commits this entry confirms our ballot, as a probe would.
    Expire(expiries);
  } else if (asker_promised != ballot_ || !MakesQuorumWithUs(*asker.peer)) {
    // Otherwise the asker has confirmed it, after the read began.
    AnswerAsRead(asker, std::move(response), bytes);
    return true;
  }
  AnswerOnceCommitted(asker, std::move(response), bytes);
  return true;
}

bool Leader::Poll(const v1::PollRequest& poll, Asker asker) {
  if (feed_ == nullptr) {
    feed_ = std::make_unique<Feed>(context_, range_, [this](Asker to, v1::Response&& response) {
      AnswerOnceCommitted(to, std::move(response), response.ByteSizeLong());
    });
  }
  if (poll.has_after()) return feed_->Poll(poll, asker);

  feed_->KeepAlive();
  v1::Response response;
  response.add_results()->mutable_page()->set_seq(state_.position.seq);
  AnswerAsRead(asker, std::move(response), 0);
  return true;
}

Leader::Swept Leader::Sweep(size_t budget) {
  if (!serving_ || handing_to_ != kNoNode || context_.disk_backed_up()) return {};
  if (sweep_ == nullptr) {
    sweep_ = std::make_unique<data::Sweep>();
    context_.store.BeginSweep(range_);
  }
  v1::Entry expiries;
  const size_t rows = data::Advance(*sweep_, budget, context_.SubjectOf(range_), expiries);
  if (!expiries.rows().empty()) Expire(expiries);
  if (!sweep_->resume_at) {
    context_.store.EndSweep(range_, sweep_->first_deadline);
    sweep_.reset();
  }
  return {rows, static_cast<size_t>(expiries.rows_size()), sweep_ != nullptr};
}

void Leader::Expire(const v1::Entry& deletes) {
  v1::RangeMessage& message = context_.peers.NewMessage();
  *message.mutable_entry() = deletes;
  message.mutable_entry()->set_seq(state_.position.seq + 1);
  Append(message);
}

// No entry leads there. The followers find themselves below our floor and get the whole range under
// rule 5, which costs nothing while it is empty.
void Leader::Leap(Seq seq) {
  if (seq <= state_.position.seq || context_.store.Scan(range_, {})->Valid()) return;
  feed_.reset();  // Its tail has an entry for each seq.
  context_.store.Leap(range_, seq);
  for (Follower& follower : followers_) Restart(follower);
}

bool Leader::MakesQuorumWithUs(const Peer& peer) const {
  return placement().HasQuorum(
      [&](NodeId node) { return node == context_.self.id || node == peer.id(); });
}

void Leader::AnswerOnceCommitted(Asker asker, v1::Response&& response, size_t bytes) {
  Wait(committing_, {asker, std::move(response), state_.position.seq, 0, bytes});
  if (state_.position.seq <= state_.committed) Release();
}

void Leader::Write(const v1::Request& request, Asker asker) {
  const v1::Origin& origin = request.origin();
  const storage::Receipts& receipts = state_.receipts;
  v1::Response response;

  // An earlier attempt got here, though perhaps not yet to a quorum.
  const storage::Receipts::Receipt* earlier = receipts.Find(origin.client(), origin.number());
  if (earlier != nullptr && !earlier->results.empty()) {
    GYRE_CHECK(response.ParseFromString(earlier->results));
    return AnswerAsRead(asker, std::move(response), earlier->results.size());
  }

  // Having no receipt proves nothing if the client let it go, or if we evicted it.
  const uint64_t lowest_awaited = receipts.LowestAwaited(origin.client());
  if (earlier != nullptr || origin.number() < lowest_awaited ||
      origin.mark() < receipts.forgotten()) {
    response.set_outcome(v1::Response::STALE_MARK);
    response.set_committed(state_.committed);
    response.set_reason(
        earlier != nullptr
            ? "its reply was lost, and the values in it were too large to keep for a retry"
            : "too many other clients have written to the range since it was first sent");
    return context_.Answer(asker, std::move(response));
  }

  // Rule 3, writing: against our state, uncommitted writes included.
  v1::RangeMessage& message = context_.peers.NewMessage();
  v1::Entry& entry = *message.mutable_entry();
  entry.set_seq(state_.position.seq + 1);
  const size_t returned =
      data::Evaluate(request, context_.SubjectOf(range_), entry, *response.mutable_results());

  // Rule 4, reading: a write that changes nothing is a read. On a retry it must leave a receipt
  // all the same, or an earlier attempt that is still on its way could succeed after we said no.
  if (entry.rows().empty() && !entry.clear() && !origin.retry()) {
    return AnswerAsRead(asker, std::move(response), returned);
  }

  v1::Receipt& receipt = *entry.mutable_receipt();
  receipt.set_client(origin.client());
  receipt.set_number(origin.number());
  receipt.set_lowest_awaited(origin.lowest_awaited());
  receipt.set_seq(entry.seq());
  if (returned <= kLargestKeptValues) response.SerializeToString(receipt.mutable_results());
  if (receipts.bytes() > context_.options.receipt_bytes) {
    entry.set_evicted(receipts.LargestClient());
  } else if (lowest_awaited == 0 && receipts.client_count() >= context_.options.clients_per_range) {
    entry.set_evicted(receipts.LeastRecentClient());
  }

  // The follower that forwarded the write must hear from us anyway. If it completes a quorum, the
  // others can take the entry with their next frame.
  const Follower* forwarder = asker.peer == nullptr ? nullptr : Find(asker.peer->id());
  if (forwarder != nullptr && InStep(*forwarder) && forwarder->peer->disk_wait() <= kTickInterval &&
      MakesQuorumWithUs(*asker.peer)) {
    message.set_awaited(Raw(forwarder->id));
  }

  const size_t bytes = Append(message);
  AnswerOnceCommitted(asker, std::move(response), bytes + returned);
}

// Applies the message's entry and sends it out. Returns its size.
size_t Leader::Append(v1::RangeMessage& message) {
  const size_t bytes = message.entry().ByteSizeLong();
  context_.store.Apply(range_, message.entry(), /*likely_read=*/true);
  if (feed_ != nullptr) feed_->OnEntry(message.entry());
  Replicate(message, bytes);
  return bytes;
}

void Leader::Replicate(v1::RangeMessage& message, size_t bytes) {
  message.set_range(Raw(range_));
  Encode(ballot_, message.mutable_ballot());
  message.set_committed(state_.committed);
  for (Follower& follower : followers_) {
    if (follower.stage < Follower::Stage::kCatchingUp) continue;
    if (follower.peer->congested()) {
      Restart(follower);  // The journal is its queue from here on.
    } else if (follower.catch_up != nullptr && !follower.catch_up->started()) {
      follower.catch_up->NoteChanges(message.entry());
    } else {
      const bool can_wait = message.awaited() != 0 && NodeId{message.awaited()} != follower.id;
      follower.peer->Outgoing(bytes, can_wait)
          .mutable_messages()
          ->UnsafeArenaAddAllocated(&message);
      follower.told = state_.committed;
    }
  }
}

// Rule 4, reading: what we saw must be committed, and a quorum must still know no later ballot.
void Leader::AnswerAsRead(Asker asker, v1::Response&& response, size_t bytes) {
  Wait(confirming_, {asker, std::move(response), state_.position.seq, context_.next_probe, bytes});
  if (std::exchange(probed_, context_.next_probe) != context_.next_probe) {
    for (Follower& follower : followers_) Probe(follower);
  }
  Release();
}

void Leader::Probe(Follower& follower) {
  if (follower.stage == Follower::Stage::kUnasked) return;
  if (!Contains(placement().voters(), follower.id)) return;
  v1::Probe& probe = *follower.peer->Outgoing().mutable_probe();
  probe.set_id(context_.next_probe);
  probe.add_ranges(Raw(range_));
  probe.add_epochs(Raw(ballot_.epoch));
  probe.add_rounds(ballot_.round);
}

void Leader::Wait(std::list<Waiter>& queue, Waiter&& waiter) {
  context_.waiting_bytes += waiter.bytes + kWaiterOverhead;
  queue.push_back(std::move(waiter));
}

void Leader::Finish(std::list<Waiter>& queue, v1::Response::Outcome outcome) {
  Waiter& waiter = queue.front();
  if (outcome != v1::Response::DONE) waiter.response.clear_results();
  waiter.response.set_outcome(outcome);
  // No later than what the request saw, so that a condition on it misses no write.
  waiter.response.set_committed(std::min(waiter.seq, state_.committed));
  context_.waiting_bytes -= waiter.bytes + kWaiterOverhead;
  context_.Answer(waiter.asker, std::move(waiter.response));
  queue.pop_front();
}

// ---- Counting ----

void Leader::OnHolding(NodeId from, Seq seq) {
  GYRE_CHECK(seq <= state_.position.seq);
  if (from == context_.self.id) {
    holding_ = seq;
  } else if (Follower* follower = Find(from)) {
    follower->holding = std::max(follower->holding.value_or(0), seq);
    NoticeCaughtUp(*follower);
  }
  Commit();
  Release();
  if (feed_ != nullptr) feed_->OnCommitted();
}

void Leader::OnConfirmed(NodeId from, uint64_t probe) {
  if (Follower* follower = Find(from)) follower->confirmed = std::max(follower->confirmed, probe);
  Release();
}

// Rule 2, counting: only durable positions under this ballot count, our own too.
void Leader::Commit() {
  const auto commit_if_held = [this](std::optional<Seq> seq) {
    if (!seq || (serving_ && *seq <= state_.committed)) return;
    const auto holds = [&](NodeId node) {
      return (node == context_.self.id ? holding_ : Find(node)->holding) >= seq;
    };
    if (!placement().HasQuorum(holds)) return;
    context_.store.Commit(range_, std::max(*seq, state_.committed));
    if (!std::exchange(serving_, true)) context_.leaders_changed = true;
  };
  commit_if_held(holding_);
  for (const Follower& follower : followers_) commit_if_held(follower.holding);
}

void Leader::Release() {
  while (!committing_.empty() && committing_.front().seq <= state_.committed) {
    Finish(committing_, v1::Response::DONE);
  }
  const auto confirmed = [this](NodeId node) {
    return node == context_.self.id || Find(node)->confirmed >= confirming_.front().probe;
  };
  while (!confirming_.empty() && confirming_.front().seq <= state_.committed &&
         placement().HasQuorum(confirmed)) {
    Finish(confirming_, v1::Response::DONE);
  }
}

// ---- Followers ----

void Leader::OnRing() {
  const NodeList& replicas = placement().replicas;
  const auto gone = [&](const Follower& follower) { return !Contains(replicas, follower.id); };
  followers_.erase(std::ranges::remove_if(followers_, gone).begin(), followers_.end());
  for (const NodeId node : replicas) {
    if (node == context_.self.id) continue;
    const bool known = Find(node) != nullptr;
    if (!known) followers_.push_back({.id = node});
    // Under a ring that we skipped, a replica without a vote may have erased the range.
    if (!known || !Contains(placement().voters(), node)) Restart(node);
  }
}

void Leader::Restart(NodeId node) {
  if (Follower* follower = Find(node)) Restart(*follower);
}

void Leader::Restart(Follower& follower) {
  follower.stage = Follower::Stage::kUnasked;
  follower.catch_up.reset();
  follower.holding.reset();
  Ask(follower);
}

void Leader::Ask(Follower& follower) {
  // It may have come back with another number of lanes.
  follower.peer = &context_.PeerOf(follower.id, range_);
  if (!follower.peer->up() || follower.peer->congested()) return;
  follower.stage = Follower::Stage::kAsked;
  follower.announcement = ++announcements_;
  v1::RangeMessage::Announce& announce = *Send(follower).mutable_announce();
  announce.set_id(follower.announcement);
  Encode(inherited_, announce.mutable_inherited());
  if (!confirming_.empty()) Probe(follower);
}

void Leader::OnReport(NodeId from, const v1::RangeMessage::Report& report) {
  Follower* follower = Find(from);
  if (follower == nullptr || follower->stage != Follower::Stage::kAsked) return;
  if (report.id() != follower->announcement) return;

  const Position position = Decode(report.position());
  if (position == state_.position) {
    Stream(*follower, position.seq);
  } else {
    follower->stage = Follower::Stage::kCatchingUp;
    follower->catch_up = std::make_shared<CatchUp>(context_, range_, *follower->peer, report);
    catch_ups_.Add(follower->catch_up);
  }
  if (position.ballot == ballot_) OnHolding(from, position.seq);
}

void Leader::NoticeCaughtUp(Follower& follower) {
  if (follower.catch_up == nullptr) return;
  const std::optional<Seq> installed = follower.catch_up->finished_at();
  if (!installed || follower.holding < installed) return;
  follower.told = 0;  // It could not take in what was said while it was behind.
  Stream(follower, *installed);
}

void Leader::Stream(Follower& follower, Seq from) {
  follower.stage = Follower::Stage::kStreaming;
  follower.catch_up.reset();
  follower.goal = from;
  follower.goal_set_at = context_.now;
}

bool Leader::InStep(const Follower& follower) const {
  return follower.stage == Follower::Stage::kStreaming &&
         context_.now - follower.goal_set_at < kBehind;
}

NodeList Leader::Behind() const {
  NodeList behind;
  for (const Follower& follower : followers_) {
    if (!InStep(follower)) behind.push_back(follower.id);
  }
  return behind;
}

void Leader::Pin(uint64_t id) {
  for (Follower& follower : followers_) {
    if (follower.stage == Follower::Stage::kStreaming) Send(follower).mutable_pin()->set_id(id);
  }
}

void Leader::Review() {
  if (feed_ != nullptr && !feed_->Review()) feed_.reset();

  // On a busy range the next entry tells the followers what is committed.
  const bool quiet = std::exchange(seq_at_review_, state_.position.seq) == state_.position.seq;

  for (Follower& follower : followers_) {
    if (follower.stage == Follower::Stage::kUnasked) Ask(follower);
    if (follower.stage != Follower::Stage::kStreaming) continue;
    if (quiet && follower.told < state_.committed) Send(follower).mutable_commit();
    if (follower.holding >= follower.goal) Stream(follower, state_.position.seq);
  }

  if (!serving_ || handing_to_ != kNoNode || context_.now < handover_at_) return;
  handing_to_ = ChooseSuccessor();
  if (handing_to_ == kNoNode) return;
  handover_at_ = context_.now + kLongestPause;
  context_.WakeAt(handover_at_);
}

// ---- Handing over ----

NodeId Leader::ChooseSuccessor() const {
  const Self& self = context_.self;
  const bool stalled = self.disk_wait > context_.options.disk_stall;
  for (const NodeId node : placement().voters()) {
    const Follower* follower = Find(node);
    if (follower == nullptr || !InStep(*follower) || follower->peer->stopping()) continue;
    const Peer& peer = *follower->peer;
    if (self.stopping || (stalled && peer.disk_wait() < self.disk_wait / 4)) return node;
    if (!peer.settled(context_.now) || !context_.time.Agrees(peer.clock_offset)) continue;
    if (node == placement().current.front() || context_.time.astray()) return node;
  }
  return kNoNode;
}

NodeId Leader::successor() const {
  if (handing_to_ == kNoNode || !committing_.empty() || !confirming_.empty()) return kNoNode;
  return Find(handing_to_)->holding == state_.position.seq ? handing_to_ : kNoNode;
}

void Leader::Tick() {
  if (handing_to_ == kNoNode) return;
  if (context_.now < handover_at_) return context_.WakeAt(handover_at_);

  // Rule 6, handing over: it takes too long, so serve again and try later.
  handing_to_ = kNoNode;
  handover_at_ =
      context_.now + (context_.self.stopping ? kLongestPause : context_.options.settling);
  context_.leaders_changed = true;
}

void Leader::Resign() {
  const NodeId next = successor();
  for (Follower& follower : followers_) {
    if (follower.peer->up()) Send(follower).mutable_resign()->set_successor(Raw(next));
  }
}

}  // namespace gyre::replication
