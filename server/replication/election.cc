#include "server/replication/election.h"

#include <algorithm>
#include <utility>

namespace gyre::replication {
namespace {

constexpr Duration kTurn = 50ms;
// Voters notice a leader's end at slightly different times, so a poll is soon worth repeating.
constexpr Duration kFirstPollPause = 20ms;
// A bid takes two fsyncs, one after the other.
constexpr Duration kFirstPatience = 250ms;
constexpr int kMostDoublings = 4;

Duration BackOff(Duration first, int& tries) {
  tries = std::min(tries, kMostDoublings);
  return first * (1 << tries++);
}

}  // namespace

void Election::End() {
  stage_ = Stage::kWaiting;
  poll_at_.reset();
  polls_ = 0;
  bids_ = 0;
}

void Election::Begin(NodeId first) {
  stage_ = Stage::kWaiting;
  polls_ = 0;
  yielded_ = false;
  PollAt(context_.now + TurnAfter(first));
}

void Election::Hurry() {
  if (stage_ == Stage::kWaiting && bids_ == 0) PollAt(context_.now);
}

// Once only, or a voter that polls but cannot win would keep us from ever running.
void Election::Yield() {
  if (stage_ != Stage::kWaiting || !poll_at_ || std::exchange(yielded_, true)) return;
  PollAt(std::max(*poll_at_, context_.now + kFirstPatience));
}

void Election::Defer() {
  stage_ = Stage::kWaiting;
  PollAt(context_.now + Patience());
}

Duration Election::Patience() { return BackOff(kFirstPatience, bids_) + TurnAfter(kNoNode); }

Duration Election::TurnAfter(NodeId first) const {
  const Self& self = context_.self;
  const auto eager = [&](NodeId node) {
    if (node == self.id) return !self.stopping && self.disk_wait <= context_.options.disk_stall;
    const Peer& peer = context_.PeerOf(node, range_);
    return peer.up() && !peer.stopping() && peer.disk_wait() <= context_.options.disk_stall;
  };
  const std::span<const NodeId> voters = placement().voters();
  const auto own_place = std::ranges::find(voters, self.id);
  if (!eager(self.id)) return kTurn * (std::ssize(voters) + (own_place - voters.begin()));
  if (first == self.id) return {};

  const bool first_cuts_in = std::find(own_place, voters.end(), first) != voters.end();
  const auto ahead = std::count_if(voters.begin(), own_place, eager);
  return kTurn * (ahead + (first_cuts_in && eager(first) ? 1 : 0));
}

void Election::PollAt(Instant time) {
  poll_at_ = time;
  context_.WakeAt(time);
}

void Election::Tick() {
  if (!poll_at_) return;
  if (context_.now < *poll_at_) return context_.WakeAt(*poll_at_);
  Poll();
}

// A poll changes nothing, so a voter that is cut off cannot unseat a leader that others hear.
void Election::Poll() {
  stage_ = Stage::kWaiting;
  poll_at_.reset();
  // Otherwise it takes a new ring or a returning peer, and either begins the election again.
  if (!Contains(placement().voters(), context_.self.id)) return;
  if (!context_.QuorumIsUp(range_)) return;

  stage_ = Stage::kPolling;
  supporters_.clear();
  PollAt(context_.now + BackOff(kFirstPollPause, polls_));
  const storage::RangeState& state = context_.store.state(range_);
  for (const NodeId voter : placement().voters()) {
    if (voter == context_.self.id || !context_.IsUp(voter, range_)) continue;
    v1::RangeMessage& message =
        context_.Send(context_.PeerOf(voter, range_), range_, state.promised);
    Encode(state.position, message.mutable_poll()->mutable_position());
  }
  OnGranted(context_.self.id);
}

void Election::OnGranted(NodeId voter) {
  if (stage_ == Stage::kPolling && Support(voter)) Run(/*invited=*/false);
}

void Election::Run(bool invited) {
  const storage::RangeState& state = context_.store.state(range_);
  const Epoch epoch = placement().since;
  NoteRival(state.promised);
  const Ballot ballot{epoch, (rival_.epoch == epoch ? rival_.round : 0) + 1, context_.self.id};
  context_.store.Promise(range_, ballot);

  stage_ = Stage::kRunning;
  supporters_.clear();
  PollAt(context_.now + Patience());

  // Were we to forget this ballot in a crash, we could lead under it twice.
  for (const NodeId voter : placement().voters()) {
    v1::RangeMessage& message = context_.SendOnceSynced(voter, range_, ballot);
    if (voter == context_.self.id) {
      message.mutable_promise();
    } else {
      Encode(state.position, message.mutable_prepare()->mutable_position());
      message.mutable_prepare()->set_invited(invited);
    }
  }
}

bool Election::OnPromise(NodeId voter, Ballot ballot) {
  return running() && ballot == context_.store.state(range_).promised && Support(voter);
}

bool Election::Support(NodeId voter) {
  if (!Contains(supporters_, voter)) supporters_.push_back(voter);
  return placement().HasQuorum([&](NodeId node) { return Contains(supporters_, node); });
}

}  // namespace gyre::replication
