#pragma once

#include <list>
#include <memory>
#include <optional>

#include <absl/container/inlined_vector.h>

#include "server/data/spans.h"
#include "server/replication/catch_up.h"
#include "server/replication/context.h"
#include "server/replication/feed.h"

namespace gyre::replication {

// Leads one range under one ballot: rules 2, 3, 4 and 6. Its replica destroys it when the ballot
// ends, which answers every request that still waits.
class Leader {
 public:
  // The range's `promised` must be this node's ballot, and a quorum must have promised it too.
  Leader(Context& context, CatchUpQueue& catch_ups, RangeId range);
  ~Leader();

  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;

  Ballot ballot() const { return ballot_; }
  // Rule 2: a quorum holds a position under this ballot.
  bool serving() const { return serving_; }
  // Rule 6: the voter that has everything and should run now, or kNoNode.
  NodeId successor() const;

  // False, with nothing done, if it cannot take the request at the moment. A peer that asks for a
  // read may say what it had promised when the read was with it.
  bool Execute(const v1::Request& request, Asker asker, Ballot asker_promised = {});

  struct Swept {
    size_t rows = 0;
    size_t expired = 0;
    bool more = false;  // It should be called again.
  };
  // Goes on with a pass over the range, for about `budget` rows, and deletes those that expired.
  Swept Sweep(size_t budget);

  // Skips ahead to this seq, unless the range has reached it or holds keys.
  void Leap(Seq seq);

  // Only for messages under this ballot.
  void OnReport(NodeId from, const v1::RangeMessage::Report& report);
  void OnHolding(NodeId from, Seq seq);  // `from` may be this node.
  void OnConfirmed(NodeId from, uint64_t probe);

  // Forgets where the follower stands, and asks it as soon as it can be reached.
  void Restart(NodeId node);
  // After a new ring that leaves the voters as they were.
  void OnRing();
  // A few times a second: whatever is not urgent.
  void Review();
  void Tick();

  // Tells the followers that this ballot is over.
  void Resign();
  void Pin(uint64_t id);

  // The replicas that are down, catching up, or a second or more behind.
  NodeList Behind() const;

 private:
  struct Follower {
    enum class Stage { kUnasked, kAsked, kCatchingUp, kStreaming };

    NodeId id;
    Peer* peer = nullptr;
    Stage stage = Stage::kUnasked;
    uint64_t announcement = 0;
    std::shared_ptr<CatchUp> catch_up;
    std::optional<Seq> holding;  // Durable, and under this ballot.
    uint64_t confirmed = 0;      // The latest probe.
    Seq told = 0;                // The `committed` that it was last sent.

    // Lag is timed by setting a goal, and a new one whenever it is reached.
    Seq goal = 0;
    Instant goal_set_at;
  };

  // An answer that may not be given yet.
  struct Waiter {
    Asker asker;
    v1::Response response;
    Seq seq;
    uint64_t probe;
    size_t bytes;
  };

  const Placement& placement() const { return context_.ring->PlacementOf(range_); }
  Follower* Find(NodeId node);
  const Follower* Find(NodeId node) const;

  bool Read(const v1::Request& request, Asker asker, Ballot asker_promised);
  bool Poll(const v1::PollRequest& poll, Asker asker);
  void Write(const v1::Request& request, Asker asker);
  void Expire(const v1::Entry& deletes);
  size_t Append(v1::RangeMessage& message);
  void Replicate(v1::RangeMessage& message, size_t bytes);
  bool MakesQuorumWithUs(const Peer& peer) const;
  void AnswerOnceCommitted(Asker asker, v1::Response&& response, size_t bytes);
  void AnswerAsRead(Asker asker, v1::Response&& response, size_t bytes);
  void Wait(std::list<Waiter>& queue, Waiter&& waiter);
  void Finish(std::list<Waiter>& queue, v1::Response::Outcome outcome);
  void Probe(Follower& follower);
  void Commit();
  void Release();

  v1::RangeMessage& Send(Follower& follower);
  void Ask(Follower& follower);
  void Restart(Follower& follower);
  void Stream(Follower& follower, Seq from);
  void NoticeCaughtUp(Follower& follower);
  bool InStep(const Follower& follower) const;
  NodeId ChooseSuccessor() const;

  Context& context_;
  CatchUpQueue& catch_ups_;
  const RangeId range_;
  const storage::RangeState& state_;
  const Ballot ballot_;
  const Position inherited_;

  absl::InlinedVector<Follower, 2> followers_;
  std::optional<Seq> holding_;
  bool serving_ = false;
  uint64_t announcements_ = 0;
  uint64_t probed_ = 0;
  Seq seq_at_review_ = 0;

  std::list<Waiter> committing_;  // They wait for their seq.
  std::list<Waiter> confirming_;  // They wait for their probe too.

  std::unique_ptr<Feed> feed_;          // While somebody watches.
  std::unique_ptr<data::Sweep> sweep_;  // While one is under way.

  NodeId handing_to_ = kNoNode;
  Instant handover_at_;  // When the pause ends, or when the next one may begin.
};

}  // namespace gyre::replication
