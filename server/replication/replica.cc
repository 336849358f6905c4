#include "server/replication/replica.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/check.h"

namespace gyre::replication {

using Message = v1::RangeMessage;

Replica::Replica(Context& context, CatchUpQueue& catch_ups, RangeId range)
    : context_(context),
      catch_ups_(catch_ups),
      range_(range),
      state_(context.store.state(range)),
      since_(placement().since),
      election_(context, range) {
  election_.Begin();
}

bool Replica::in_step() const {
  if (leading_) return leading_->serving();
  return leader_ != kNoNode && !out_of_step_ && staging_ == nullptr &&
         state_.position.ballot == state_.promised && state_.position.seq >= leader_committed_;
}

std::optional<v1::Response> Replica::ReadStale(const v1::Request& request) {
  // A replica that has committed nothing may not have been given the range yet.
  if (state_.committed == 0 || !context_.store.readable(range_)) return std::nullopt;
  v1::Response response;
  if (!data::EvaluateStale(request, context_.SubjectOf(range_), *response.mutable_results())) {
    return std::nullopt;
  }
  ++context_.client_work;
  context_.read_bytes += response.ByteSizeLong();
  response.set_outcome(v1::Response::DONE);
  response.set_committed(state_.committed);
  return response;
}

Message& Replica::Reply(NodeId to) {
  return context_.Send(context_.PeerOf(to, range_), range_, state_.promised);
}

// Ends our own leadership, and any catch-up from the last leader.
void Replica::SetLeader(NodeId leader) {
  if (leading_) leading_->Resign();
  leading_.reset();
  staging_.reset();
  leader_ = leader;
  if (leader == kNoNode) return;
  election_.End();
  context_.leaders_changed = true;
}

void Replica::OnMessage(NodeId from, const Message& message) {
  const Ballot ballot = Decode(message.ballot());
  switch (message.kind_case()) {
    case Message::kPoll:
      return OnPoll(from, message.poll());
    case Message::kVote:
      election_.NoteRival(ballot);
      if (message.vote().granted()) election_.OnGranted(from);
      return;
    case Message::kOutbid:
      return OnOutbid(ballot);
    case Message::kPromise:
      if (!election_.OnPromise(from, ballot)) return;
      SetLeader(context_.self.id);
      leading_.emplace(context_, catch_ups_, range_);
      return;
    case Message::kReport:
    case Message::kHolding:
    case Message::kOutOfStep:
      if (leading_ && ballot == leading_->ballot()) OnFollowerMessage(from, message);
      return;
    default:
      break;
  }

  // The rest come from a candidate or a leader, under its own ballot.
  // Rule 8, fencing: the voters who granted it no longer speak for the range. Our ring is on its
  // way.
  if (ballot.epoch != since_ || ballot.node != from) return;
  // Rule 1, taking over: a later candidate relies on our position staying as we reported it.
  if (ballot < state_.promised) return void(Reply(from).mutable_outbid());

  if (message.has_prepare()) return OnPrepare(ballot, message.prepare());
  OnLeaderMessage(ballot, message);
}

// ---- As a voter ----

void Replica::OnPoll(NodeId candidate, const Message::Poll& poll) {
  const Position position = Decode(poll.position());
  // A second bid would undo ours, unless the candidate is ahead and ours cannot have its promise.
  const bool rival = election_.running() && position <= state_.position;
  const bool granted = !rival && Supports(candidate, position);
  if (granted) election_.Yield();
  Reply(candidate).mutable_vote()->set_granted(granted);
}

void Replica::OnPrepare(Ballot ballot, const Message::Prepare& prepare) {
  election_.NoteRival(ballot);
  // Rule 6, handing over: the candidate may have heard the leader resign before we do.
  if (prepare.invited() && leader_ != kNoNode && !leading_) {
    SetLeader(kNoNode);
    election_.Begin(ballot.node);
  }
  if (!Supports(ballot.node, Decode(prepare.position()))) return;

  SetLeader(kNoNode);
  context_.store.Promise(range_, ballot);
  election_.Defer();
  context_.SendOnceSynced(ballot.node, range_, ballot).mutable_promise();
}

bool Replica::Supports(NodeId candidate, Position position) {
  // The candidate has lost track of us, and may have promised itself a ballot above ours.
  if (leading_) leading_->Restart(candidate);
  if (leader_ != kNoNode && leader_ != candidate) return false;
  if (state_.position <= position) return true;

  // Rule 1, taking over: it may lack a committed write that we hold, so we run instead.
  if (leader_ == kNoNode) election_.Hurry();
  return false;
}

void Replica::OnOutbid(Ballot ballot) {
  election_.NoteRival(ballot);
  if (ballot <= state_.promised) return;
  if (leading_) {
    SetLeader(kNoNode);
    election_.Begin(context_.self.id);
  } else if (election_.running()) {
    election_.Defer();
  }
}

bool Replica::OnProbe(Ballot ballot) {
  if (ballot.epoch != since_) return false;
  if (ballot < state_.promised) Reply(ballot.node).mutable_outbid();
  return ballot == state_.promised;
}

// ---- As the leader ----

void Replica::OnFollowerMessage(NodeId from, const Message& message) {
  if (message.has_holding()) leading_->OnHolding(from, message.holding().seq());
  if (message.has_report()) leading_->OnReport(from, message.report());
  if (message.has_out_of_step()) leading_->Restart(from);
  HandOverIfReady();
}

void Replica::OnConfirmed(NodeId from, uint64_t probe) {
  if (!leading_) return;
  leading_->OnConfirmed(from, probe);
  HandOverIfReady();
}

void Replica::HandOverIfReady() {
  if (leading_->successor() == kNoNode) return;
  SetLeader(kNoNode);
  election_.Defer();
}

// ---- As a follower ----

void Replica::OnLeaderMessage(Ballot ballot, const Message& message) {
  if (ballot > state_.promised || leader_ != ballot.node) {
    SetLeader(ballot.node);
    if (ballot > state_.promised) context_.store.Promise(range_, ballot);
  }

  const NodeId awaited{message.awaited()};
  if (!message.has_commit() && (awaited == kNoNode || awaited == context_.self.id)) awaited_ = true;

  if (message.has_entry()) OnEntry(message.entry());
  if (message.has_announce()) OnAnnounce(message.announce());
  if (message.has_part()) OnPart(message.part());

  // Under another ballot, our seqs may name other writes than the leader's do.
  leader_committed_ = message.committed();
  const Seq committed = std::min(message.committed(), state_.position.seq);
  if (state_.position.ballot == ballot && committed > state_.committed) {
    context_.store.Commit(range_, committed);
  }

  if (message.has_resign()) OnResign(NodeId{message.resign().successor()});
}

void Replica::OnEntry(const v1::Entry& entry) {
  ++context_.client_work;
  // The journal is a better queue than our memory: we catch up once the disk has.
  if (context_.disk_backed_up()) return FallOutOfStep();

  if (staging_ != nullptr) {
    if (!staging_->Apply(entry) || staging_->overflowed()) FallOutOfStep();
    return;
  }
  // Rule 3, writing: an entry means something only at the position that it was made for.
  if (state_.position != Position{state_.promised, entry.seq() - 1}) return FallOutOfStep();
  context_.store.Apply(range_, entry);  // Comes back as OnDurable.
}

// Rule 2, counting: the leader hears only of what would survive a power cut.
void Replica::OnDurable(Position position) {
  const NodeId leader = position.ballot.node;
  if (leading_ && position.ballot == leading_->ballot()) {
    leading_->OnHolding(leader, position.seq);
    HandOverIfReady();
  } else if (leader != context_.self.id && context_.IsUp(leader, range_)) {
    Peer& peer = context_.PeerOf(leader, range_);
    context_.Send(peer, range_, position.ballot, !awaited_)
        .mutable_holding()
        ->set_seq(position.seq);
    if (position == state_.position) awaited_ = false;
  }
}

// Rule 5, catching up: says where we stand, and what of our state the leader cannot vouch for.
void Replica::OnAnnounce(const Message::Announce& announce) {
  staging_.reset();
  out_of_step_ = false;
  const Ballot ballot = state_.promised;
  const Position inherited = Decode(announce.inherited());
  // We hold exactly what the leader took over with, so there is nothing to install but its ballot.
  // A range's first leader took over with nothing, which must not make a new replica look old.
  const bool is_new =
      state_.position == Position{} && !Contains(placement().voters(), context_.self.id);
  if (state_.position == inherited && !is_new) context_.store.Stamp(range_, ballot);

  const Position position = state_.position;
  Message::Report& report = *context_.SendOnceSynced(leader_, range_, ballot).mutable_report();
  report.set_id(announce.id());
  Encode(position, report.mutable_position());
  // A new replica lacks every key, and a scan finds those faster than the journal does.
  if (needs_whole_ || position == Position{}) return report.set_whole(true);

  const bool on_leaders_path = position.ballot == ballot || (position.ballot == inherited.ballot &&
                                                             position.seq <= inherited.seq);
  report.set_base(on_leaders_path ? position.seq : state_.committed);
  if (report.base() == position.seq) return;

  // Only the last few writes can be uncommitted, so this search is short.
  const std::optional<std::vector<std::string>> keys = context_.store.SearchBriefly(
      range_, state_.committed, std::numeric_limits<size_t>::max() / 2);
  if (keys) report.mutable_keys()->Add(keys->begin(), keys->end());
  if (!keys || report.ByteSizeLong() > context_.options.queue_bytes) {
    report.clear_keys();
    report.set_whole(true);
  }
}

void Replica::OnPart(const Message::Part& part) {
  if (part.has_start()) {
    staging_.reset();
    if (Decode(part.start().from()) == state_.position) {
      staging_ = std::make_unique<Staging>(context_, range_, state_.promised, part);
    }
  }
  if (staging_ == nullptr || !staging_->Add(part) || staging_->overflowed()) return FallOutOfStep();
  if (!part.last()) return;

  staging_->Install();
  staging_.reset();
  needs_whole_ = false;
}

void Replica::FallOutOfStep() {
  if (staging_ != nullptr && staging_->overflowed()) needs_whole_ = true;
  staging_.reset();
  if (std::exchange(out_of_step_, true)) return;
  context_.SendOnceSynced(leader_, range_, state_.promised).mutable_out_of_step();
}

void Replica::OnResign(NodeId successor) {
  SetLeader(kNoNode);
  if (successor == context_.self.id) return election_.Run(/*invited=*/true);
  if (successor != kNoNode) return election_.Defer();
  election_.Begin();
}

// ---- News from the node ----

void Replica::OnInterrupted(NodeId peer) {
  if (!Contains(placement().replicas, peer)) return;
  if (leading_) {
    leading_->Restart(peer);
    if (context_.QuorumIsUp(range_)) return;
  } else if (leader_ == kNoNode) {
    // The election can go on without a peer that was not its candidate.
    if (!context_.IsUp(peer, range_) && state_.promised.node != peer) return;
  } else if (leader_ != peer) {
    return;
  }
  // If the peer still leads, it will say so again.
  SetLeader(kNoNode);
  election_.Begin();
}

void Replica::OnRing() {
  if (std::exchange(since_, placement().since) == placement().since) {
    if (leading_) leading_->OnRing();
    return;
  }
  // Rule 8, fencing. The last leader holds the most, so it goes first.
  const NodeId last_leader = leader_;
  SetLeader(kNoNode);
  election_.Begin(last_leader);
}

void Replica::Tick() {
  if (leading_) return leading_->Tick();
  election_.Tick();
}

void Replica::Review() {
  if (!leading_) return;
  leading_->Review();
  HandOverIfReady();
}

}  // namespace gyre::replication
