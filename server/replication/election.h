#pragma once

#include <optional>

#include "server/replication/context.h"

namespace gyre::replication {

// Rule 1, taking over: when a replica without a leader runs, and how far it has come.
// Safety rests on the promises alone. All timing here only keeps candidates out of each other's
// way.
class Election {
 public:
  Election(Context& context, RangeId range) : context_(context), range_(range) {}

  // There is a leader, so there is nothing to do.
  void End();
  // Polls when this voter's turn comes, clockwise, or right after `first`'s if that is a voter.
  void Begin(NodeId first = kNoNode);
  // Polls now, unless a bid is under way: ours, or one that we have promised.
  void Hurry();
  // We granted a poll, so that candidate gets time to sync its ballot before our turn comes.
  void Yield();
  // Gives up our own bid, and leaves another candidate time to win.
  void Defer();
  // Asks for promises without a poll.
  void Run(bool invited);
  void Tick();

  // A ballot that ours must beat.
  void NoteRival(Ballot ballot) { rival_ = std::max(rival_, ballot); }
  bool running() const { return stage_ == Stage::kRunning; }

  void OnGranted(NodeId voter);
  // True if that makes a quorum of promises for our ballot.
  bool OnPromise(NodeId voter, Ballot ballot);

 private:
  enum class Stage { kWaiting, kPolling, kRunning };

  const Placement& placement() const { return context_.ring->PlacementOf(range_); }
  Duration TurnAfter(NodeId first) const;
  Duration Patience();
  void PollAt(Instant time);
  void Poll();
  bool Support(NodeId voter);

  Context& context_;
  const RangeId range_;

  Stage stage_ = Stage::kWaiting;
  std::optional<Instant> poll_at_;
  NodeList supporters_;
  Ballot rival_;
  bool yielded_ = false;
  int polls_ = 0;  // Both since the last leader, to back off by.
  int bids_ = 0;
};

}  // namespace gyre::replication
