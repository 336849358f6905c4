#pragma once

#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <google/protobuf/arena.h>

#include "gyre/v1/link.pb.h"
#include "membership/ids.h"
#include "server/replication/replicator.h"
#include "server/runtime/listener.h"
#include "server/runtime/poller.h"
#include "server/runtime/resolver.h"

namespace gyre::runtime {

// Carries frames to and from peers, on one TCP connection for each of their lanes, which either end
// may dial. It never blocks, and loses frames rather than hoard them. It must last for as long as
// the poller turns, which must tick every kTickInterval.
class Link {
 public:
  // As Replicator and Node describe these.
  class Host {
   public:
    virtual replication::Replicator::Reception OnFrame(v1::Frame& frame) = 0;
    virtual void OnLinkDown(NodeId peer, uint32_t lane) = 0;
    virtual std::optional<std::string> LinkAddressOf(NodeId peer) = 0;

   protected:
    ~Host() = default;
  };

  Link(Poller& poller, Descriptor listening, Admission admission, NodeId self, Host& host);
  ~Link();

  // The links of this node's lanes, in order, starting with this one. It passes each of them the
  // connections that are meant for it.
  void ShareWith(std::span<Link* const> lanes) { lanes_.assign(lanes.begin(), lanes.end()); }

  // Only queues the frame, and so never calls the host.
  void Send(NodeId peer, const v1::Frame& frame);
  // Dials those whom frames wait for, and makes one write to each.
  void Flush();

 private:
  struct Connection;
  using PeerLane = std::pair<NodeId, uint32_t>;

  struct Peer {
    Connection* connection = nullptr;  // The one to send on.
    Instant next_dial;
    unsigned dials = 0;  // Since a connection last worked.
    bool resolving = false;
  };

  void Dial(Connection& connection);
  void Connect(Connection& connection, const std::vector<Endpoint>& endpoints);
  void Write(Connection& connection);
  void Read(Connection& connection);
  void PassOn(Connection& connection, uint32_t lane);
  void Deliver(Connection& connection, v1::Frame& frame);
  bool Supersedes(const Connection& challenger, const Connection& holder) const;
  void Break(Connection& connection, std::string_view why);
  bool StopUsing(const Connection& connection);  // False if it was not in use.
  void Close(Connection& connection);
  void OnTick();

  Poller& poller_;
  const NodeId self_;
  Host& host_;
  std::vector<Link*> lanes_;
  std::map<PeerLane, Peer> peers_;
  std::list<Connection> connections_;  // Closed ones stay until the next tick.
  std::vector<char> arena_block_;
  google::protobuf::Arena arena_;  // Holds the frame that is being delivered.
  Instant next_complaint_;
  Resolver resolver_;
  Listener listener_;
};

}  // namespace gyre::runtime
