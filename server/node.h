#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "base/units.h"
#include "gyre/v1/admin.pb.h"
#include "gyre/v1/gossip.pb.h"
#include "gyre/v1/kv.pb.h"
#include "server/replication/replicator.h"
#include "storage/store.h"

namespace gyre {

struct NodeOptions {
  std::string name;
  std::string zone;
  double weight = 1;

  std::string address;         // Where peers dial its gRPC door, for gossip.
  std::string client_address;  // Where clients do.
  std::string link_address;    // Where peers dial its replication link.
  bool loopback = false;       // Whether it listens on loopback only.

  std::vector<std::string> seeds;
  bool auto_join = false;
  uint32_t replicas = 3;  // Both are read at founding only.
  uint32_t vnodes = 1024;

  replication::Options replication;
};

// All of a node's state machines, wired together: gossip, founding, replication and topology.
// gyred drives it from an event loop, and the simulator from a schedule. One thread at a time.
class Node {
 public:
  class Outbox : public replication::Outbox {
   public:
    // A datagram for whoever has that gRPC address. It may be dropped.
    virtual void Gossip(std::string_view address, const v1::GossipMessage& message) = 0;
  };

  using PlanDone = absl::AnyInvocable<void(absl::StatusOr<v1::Plan>)>;

  // Everything random comes from `seed`, so it must differ from start to start. An empty store gets
  // a new id, which nobody hears of until it is synced.
  Node(NodeOptions options, storage::Store& store, uint64_t seed);
  ~Node();

  NodeId id() const;

  // For requests, frames, broken links and finished disk writes.
  replication::Replicator& replicator();

  void OnGossip(const v1::GossipMessage& message);
  void Tick(Instant now);  // Every replication::kTickInterval, and once before any other input.
  void Flush(Outbox& out);

  // Where to dial the peer's replication link, once gossip has told.
  std::optional<std::string> LinkAddressOf(NodeId peer) const;
  // Aborted, saying what the node waits for, while it knows no ring.
  absl::StatusOr<v1::Routes> Routes() const;

  // As the Admin service describes them.
  void Init(const v1::InitRequest& request, PlanDone done);
  void Change(const v1::ChangeRequest& request, PlanDone done);

  // Starts a clean stop: hands over, drains, and gives up waiting after a few seconds.
  void BeginStop();
  bool stopping() const;  // Also once it finds that it was decommissioned or removed.

  struct Exit {
    bool clean = true;
    std::string reason;  // A sentence for the operator.
  };
  // Set once the process should end.
  const std::optional<Exit>& exit() const;
};

}  // namespace gyre
