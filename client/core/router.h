#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include "base/units.h"
#include "gyre/v1/kv.pb.h"
#include "membership/ring.h"

namespace gyre::sdk {

// One connection to one address, with one Execute stream on it. Dialling again makes a new link.
enum class LinkId : uint64_t {};
inline constexpr LinkId kNoLink{};

// What the router asks of the network. Answers come later, through the Dispatcher.
class Network {
 public:
  virtual ~Network() = default;

  // Connects and asks for routes. Requests may follow once those have come.
  virtual void Open(LinkId link, const std::string& address) = 0;
  // Never while an earlier question on this link is unanswered.
  virtual void AskRoutes(LinkId link) = 0;
  // Nothing more may be reported of the link.
  virtual void Close(LinkId link) = 0;
};

// A cause and a remedy, from some "ADDRESS: what happened there".
std::string NoNodeAnswers(std::span<const std::string> causes);

// Decides which addresses to dial, and which link a range's requests take.
//
// An address proves nothing: from outside a container network it may lead nowhere, or to another
// node or cluster. So a link carries requests only once its far end has said who it is, and until
// the leader's link has, requests take any other, since every node forwards.
class Router {
 public:
  static constexpr Duration kTickInterval = 50ms;

  Router(const std::vector<std::string>& endpoints, Network& network);

  // Null until a node has answered. That node's cluster is the only one accepted afterwards.
  const RingPtr& ring() const { return ring_; }

  // The best link that is ready now, or kNoLink. Dials for a better one. Needs a ring.
  LinkId Choose(RangeId range, Instant now);
  // The same for a read that any replica may answer. Those that are about as near take turns.
  LinkId ChooseNearest(RangeId range, Instant now);

  // If not OK, the link leads somewhere useless and should be closed.
  absl::Status OnRoutes(LinkId link, const v1::Routes& routes, Instant now);
  void OnHeard(LinkId link, Epoch epoch, Instant now);
  void OnServed(LinkId link);
  // `leader` is kNoNode if it is the link's own node.
  void OnLeader(LinkId link, RangeId range, NodeId leader);
  void OnNotServed(LinkId link, Instant now);

  // Calls have waited on the link since then. If it stays quiet, it is asked for a sign of life.
  void Await(LinkId link, Instant since, Instant now);
  // The links that owe such a sign for too long, and should be closed.
  std::vector<LinkId> TakeSilent(Instant now);
  // An Aborted `cause` means that a node answered, but has no cluster yet.
  void Close(LinkId link, const absl::Status& cause, Instant now);
  void Tick(Instant now);

  const std::string& AddressOf(LinkId link) const { return by_link_.at(link)->address; }
  // Whether every address has been tried, and no node was found at any.
  bool Unreachable() const;
  // Why no link is ready, and what to do about it.
  std::string Trouble() const;

 private:
  // An address, and how dialling it has gone.
  struct Door {
    std::string address;
    bool endpoint = false;  // The user named it, so it is never forgotten.

    LinkId link = kNoLink;  // None while closed.
    NodeId node = kNoNode;  // Who is behind it. Set while the link is ready.
    Instant changed;        // When it was last opened or closed.
    int failures = 0;       // In a row.
    absl::Status cause;     // Of the latest.

    Instant heard;
    std::optional<Instant> asked;  // While a question for routes is unanswered.
    int silences = 0;              // Since it last served a request.

    // How long a question for routes takes. Unlike a request, that waits for no disk or peer.
    Duration round_trip{};
    int round_trips = 0;

    // A node that answers but does not serve may be cut off from the others.
    int strikes = 0;
    Instant struck;
    Instant shunned_until;

    bool ready() const { return node != kNoNode; }
    bool Sound(Instant now) const { return ready() && now >= shunned_until; }
    void Time(Duration sample);
    bool Due(Duration longest_pause, Instant now) const;
  };

  Door& DoorAt(const std::string& address);
  Door* SoundDoorOf(NodeId node, Instant now);
  void Seek(NodeId node, Instant now);
  void Open(Door& door, Instant now);
  void OpenSpares(Duration longest_pause, Instant now);
  void Ask(Door& door, Instant now);
  void LearnAddresses(const v1::Routes& routes);
  void IndexReadyDoors();

  Network& network_;
  RingPtr ring_;
  std::vector<NodeId> leaders_;  // By range: the preferred leader, until a response names another.

  std::map<std::string, Door> doors_;  // By address.
  absl::flat_hash_map<LinkId, Door*> by_link_;
  absl::flat_hash_map<NodeId, Door*> reaching_;    // Ready, and known to lead to the node.
  absl::flat_hash_map<NodeId, Door*> advertised_;  // Said to.

  uint64_t links_opened_ = 0;
  uint64_t refreshes_ = 0;
  uint64_t stale_reads_ = 0;
  Instant next_refresh_;
  Instant next_spares_;
};

}  // namespace gyre::sdk
