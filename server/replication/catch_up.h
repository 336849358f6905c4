#pragma once

// Rule 5, the leader's side. staging.h is the follower's.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/replication/context.h"

namespace gyre::replication {

// Brings one follower of one range to the leader's position, from changed keys or from all rows.
//
// It needs no snapshot and pins no journal. Each part is read from the live state, and from the
// first part on the follower gets every entry too, in the same order as they happened here.
class CatchUp {
 public:
  CatchUp(Context& context, RangeId range, Peer& peer, const v1::RangeMessage::Report& report);

  Peer& peer() const { return peer_; }
  bool whole() const { return whole_; }
  bool started() const { return started_; }
  // Set once the last part is sent: the seq that the follower installs.
  std::optional<Seq> finished_at() const { return finished_at_; }

  // Unless it is whole, the journal's answer must come before the first part.
  storage::JournalSearch::Query query() const { return {range_, base_}; }
  void OnSearched(std::optional<std::vector<std::string>> keys);

  // For each entry until it has started.
  void NoteChanges(const v1::Entry& entry);

  // Returns what that cost, in bytes or their equivalent.
  size_t SendPart();

 private:
  void AddKey(std::string key);
  void GoWhole();
  void Start(v1::RangeMessage::Part::Start& start);
  // Both add rows until they have cost a part's worth, and are true if those were the last.
  bool ReadChangedRows(storage::Rows& rows, size_t& cost);
  bool ReadAllRows(storage::Rows& rows, size_t& cost);

  Context& context_;
  const RangeId range_;
  Peer& peer_;
  const Position from_;
  const Seq base_;

  bool whole_;
  bool started_ = false;
  std::optional<Seq> finished_at_;

  std::vector<std::string> keys_;  // Still to send. Once started, in descending order.
  size_t key_bytes_ = 0;
  std::string resume_key_;  // Of a whole copy.
};

// Decides which of a node's catch-ups moves next. They share passes over the journal, keep a
// bounded amount in flight, never hold the loop for long, and give way to clients.
class CatchUpQueue {
 public:
  explicit CatchUpQueue(Context& context) : context_(context), searches_(context.store) {}

  // It leaves the queue when it finishes, or when its owner lets go of it.
  void Add(const std::shared_ptr<CatchUp>& catch_up);

  void Tick();
  // Does a bounded amount of work.
  void Advance();

 private:
  using Line = std::deque<std::weak_ptr<CatchUp>>;
  struct Lines {
    Line changed;  // These go first: they are small, and a quorum may be waiting for them.
    Line whole;
  };

  void Enqueue(const std::shared_ptr<CatchUp>& catch_up);
  size_t Send(Line& line, Line& whole, size_t budget);

  Context& context_;
  SearchQueue searches_;
  std::map<NodeId, Lines> lines_;
  int64_t copy_credit_ = 0;  // Bytes that whole copies may send. A large row overdraws it.
  double busyness_ = 0;      // In client work per tick.
};

}  // namespace gyre::replication
