#pragma once

#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "base/units.h"
#include "gyre/v1/gossip.pb.h"
#include "membership/ids.h"
#include "membership/ring.h"

namespace gyre {

using Rumors = google::protobuf::RepeatedPtrField<v1::Rumor>;

// What one node believes about the others, and which of it is still news.
//
// Death is never taken on hearsay. A node that hears of one starts a suspicion of its own, so one
// that was cut off cannot return and bury the healthy.
class Roster {
 public:
  struct Entry {
    v1::Rumor rumor;
    Instant since;  // When its health last changed.

    const v1::NodeRecord& node() const { return rumor.node(); }
    bool alive() const { return rumor.health() == v1::Rumor::ALIVE; }
    bool suspect() const { return rumor.health() == v1::Rumor::SUSPECT; }
    bool up() const { return rumor.health() != v1::Rumor::DEAD; }
  };

  // A node came up, restarted or went down.
  struct Event {
    v1::NodeRecord node;
    bool up;
  };

  const std::map<NodeId, Entry>& entries() const { return entries_; }
  const Entry* Find(NodeId node) const;  // Null if there is none.

  // Forgets the nodes of other clusters, and from now on ignores them.
  void SetRing(RingPtr ring);
  bool IsForeign(const v1::NodeRecord& node) const;

  // Both keep what is newer, and return whether this start of the node was unknown.
  bool HearFrom(const v1::NodeRecord& node, Instant now);
  bool HearOf(const v1::Rumor& rumor, Instant now);

  // The accuser's probe of this incarnation failed.
  void Accuse(NodeId node, uint64_t incarnation, NodeId accuser, Instant now);

  // Declares dead whoever was suspected for too long: `shortest` if enough others agree, and
  // several times that if none does. Forgets dead nodes that the ring does not name.
  void Expire(Duration shortest, Instant now);

  bool has_news() const { return !news_.empty(); }
  // Adds the news that was told least often, and counts it as told.
  void TellNews(Rumors& out);
  void TellAll(Rumors& out) const;

  std::vector<Event> TakeEvents() { return std::exchange(events_, {}); }

 private:
  bool Merge(const v1::NodeRecord& node, v1::Rumor::Health health, Instant now);
  void SetHealth(Entry& entry, v1::Rumor::Health health, Instant now);
  void MakeNews(const Entry& entry);
  void Forget(NodeId node);
  bool IsMember(NodeId node) const;

  RingPtr ring_;
  std::map<NodeId, Entry> entries_;
  std::map<NodeId, int> news_;  // How many more times to tell each.
  std::vector<Event> events_;
};

}  // namespace gyre
