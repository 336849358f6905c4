#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "base/units.h"
#include "gyre/v1/gossip.pb.h"
#include "membership/gossip_roster.h"
#include "membership/ring.h"

namespace gyre {

// Each round a node probes one peer and, on average, answers one probe.
inline constexpr Duration kGossipRound = 200ms;

// One node's part in SWIM with Lifeguard. It owns no thread, socket or clock: its caller feeds it
// ticks and datagrams, and sends what it leaves. Nothing that is promised about data depends on it.
class Gossiper {
 public:
  struct Datagram {
    std::string address;
    v1::GossipMessage message;
  };

  // `self` needs an id, a boot and an address. Everything random comes from `random_seed`.
  Gossiper(v1::NodeRecord self, const std::vector<std::string>& seeds, uint64_t random_seed);

  // Several times a round, and once before any message.
  void Tick(Instant now);
  // False if it came from another cluster, and was ignored. The message's ring is the caller's to
  // store.
  bool OnMessage(const v1::GossipMessage& message);

  // A ring that is synced. It is passed to whoever lacks it, and its lost members are called.
  void SetRing(RingPtr ring);
  void SetLoad(uint64_t keys, uint64_t bytes, uint64_t free_bytes);
  void StopAskingToJoin();
  // Tells all that this node is going, which spares them finding out.
  void Leave();

  // The caller takes both after each input, or after each few.
  std::vector<Datagram> TakeDatagrams() { return std::exchange(datagrams_, {}); }
  std::vector<Roster::Event> TakeEvents() { return roster_.TakeEvents(); }

  const v1::NodeRecord& self() const { return self_; }
  const Roster& roster() const { return roster_; }
  Duration uptime() const { return now_.time_since_epoch(); }  // Without pauses.

  // Who has just answered at a seed's address, which may be this node. kNoNode if nobody has. Seeds
  // are called again and again only while there is no ring.
  NodeId WhoAnswersAt(const std::string& seed) const;

 private:
  struct Probe {
    NodeId target;
    uint64_t incarnation;
    Instant ask_others_at;
    Instant deadline;
    std::optional<int> silent_helpers;  // Set once others were asked.
  };

  // A ping on another node's behalf.
  struct Relay {
    NodeId target;
    NodeId asker;
    uint64_t askers_probe;
    Instant deadline;
  };

  struct Answer {
    NodeId node = kNoNode;
    Instant at;
  };

  void RunRound();
  void StartProbe();
  void FollowProbes();
  void AskOthers(uint64_t number, Probe& probe);
  void WarnSuspects();
  void CallTheLost();
  std::vector<std::string> LostMembersAddresses() const;

  void HearRumors(const v1::GossipMessage& message);
  void Refute(const v1::Rumor& rumor);
  void OnPingForMe(const v1::GossipMessage& message);
  void OnAck(const v1::GossipMessage& message);
  void NoteAnswer(const std::string& dialed, NodeId node);

  void Reincarnate(size_t peers_to_tell);
  void AdjustSickness(int change);
  std::vector<NodeId> PickAlive(size_t count, NodeId except = kNoNode);

  // Each result is valid until the next datagram.
  v1::GossipMessage& Send(const std::string& address, v1::GossipMessage::Kind kind);
  v1::GossipMessage& Send(const v1::NodeRecord& to, v1::GossipMessage::Kind kind);
  v1::GossipMessage& Send(NodeId to, v1::GossipMessage::Kind kind);

  NodeId id() const { return NodeId{self_.id()}; }

  v1::NodeRecord self_;
  RingPtr ring_;
  Roster roster_;
  std::map<std::string, Answer> seeds_;
  std::mt19937_64 random_;

  std::optional<Instant> last_tick_;
  Instant now_;  // Stands still while the process does, so that a pause times nobody out.
  Instant next_round_;
  Instant next_probe_;
  Instant next_exchange_;
  Instant next_call_;

  // Lifeguard: grows with signs that the trouble is here, and stretches every timeout.
  int sickness_ = 1;
  bool superseded_earlier_start_ = false;

  std::vector<NodeId> unprobed_;  // The rest of this pass over all peers, shuffled.
  uint64_t last_probe_ = 0;
  std::map<uint64_t, Probe> probes_;
  std::map<uint64_t, Relay> relays_;

  std::vector<Datagram> datagrams_;
};

}  // namespace gyre
