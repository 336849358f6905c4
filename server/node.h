#pragma once

#include <cstdint>
#include <functional>
#include <memory>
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
#include "gyre/v1/topology.pb.h"
#include "server/replication/replicator.h"
#include "server/topology/view.h"
#include "storage/store.h"

namespace gyre {

class Gossiper;

namespace topology {
class Driver;
class Proposer;
class SystemRange;
struct Founding;
}  // namespace topology

struct NodeOptions {
  std::string name;
  std::string zone;
  double weight = 1;

  std::string address;         // Where peers dial its gRPC door, for gossip.
  std::string client_address;  // Where clients do.
  std::string link_address;    // Where peers dial its replication link.
  std::string redis_address;   // Where cluster-aware Redis clients dial it, if anywhere.
  bool loopback = false;       // Whether it listens on loopback only.

  std::vector<std::string> seeds;
  bool auto_join = false;
  uint32_t replicas = 3;  // Both are read at founding only.
  uint32_t vnodes = 1024;

  uint32_t lanes = 1;  // A power of two. The node itself replicates the first.
  replication::Options replication;

  // Runs the planner, which may take a good part of a second, where it holds up no request. The
  // task shares nothing with the node. By default it runs inside the call.
  std::function<void(absl::AnyInvocable<void()>)> run_aside = [](auto task) { task(); };
};

// Nothing if no node has run on the store.
std::optional<NodeId> StoredId(const storage::Store& store);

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

  NodeId id() const { return id_; }

  // For requests, frames, broken links and finished disk writes.
  replication::Replicator& replicator() { return replicator_; }

  // The replicator of another lane, for another thread to drive. It must be given this one's rings,
  // and this one its summaries.
  std::unique_ptr<replication::Replicator> NewLane(uint32_t index, storage::Store& store) const;

  void OnGossip(const v1::GossipMessage& message);
  void Tick(Instant now);  // Every replication::kTickInterval, and once before any other input.
  void Flush(Outbox& out);

  // Where to dial the peer's replication link, once gossip has told.
  std::optional<std::string> LinkAddressOf(NodeId peer) const;
  // Aborted, saying what the node waits for, while it knows no ring.
  absl::StatusOr<v1::Routes> Routes() const;

  // What it has heard of every node, and what it knows of itself.
  topology::View View() const;
  v1::NodeReport Report() const;

  // As the Admin service describes them. `done` may run inside the call.
  void Init(const v1::InitRequest& request, PlanDone done);
  void Change(const v1::ChangeRequest& request, PlanDone done);

  // Starts a clean stop: hands over, drains, and gives up waiting after a few seconds.
  void BeginStop();
  // Also once it finds that it was decommissioned or removed.
  bool stopping() const { return stop_.has_value(); }

  struct Exit {
    bool clean = true;
    std::string reason;  // A sentence for the operator.
  };
  // Set once the process should end.
  const std::optional<Exit>& exit() const { return exit_; }

 private:
  struct Stop {
    Instant earliest;
    Instant latest;
    Exit exit;
  };

  // A first ring on its way to the disk.
  struct Founded {
    ClusterId cluster;
    v1::Plan plan;
    PlanDone done;
  };

  void FollowRing();
  void OnNewRing(const Ring& ring);
  void TendPending();
  topology::Founding FoundingFacts() const;
  void Found(RingPtr ring, v1::Plan plan, PlanDone done);
  void AskToJoin(const topology::View& view);
  void SetWaiting(std::string reason);
  std::string NoCluster() const;
  void StopWith(Exit exit, Duration linger);
  void CheckExit();
  void CheckClock();
  bool id_synced() const { return store_.synced_batch() >= id_batch_; }

  NodeOptions options_;
  storage::Store& store_;
  NodeId id_;
  uint64_t boot_;
  storage::BatchNumber id_batch_;
  replication::Replicator replicator_;
  std::unique_ptr<Gossiper> gossiper_;
  std::unique_ptr<topology::SystemRange> system_range_;
  std::unique_ptr<topology::Proposer> proposer_;
  std::unique_ptr<topology::Driver> driver_;

  Instant now_;
  Instant next_load_;
  Instant next_tending_;
  Instant next_foreign_warning_;

  Epoch followed_{};  // The latest ring that OnNewRing has seen.
  bool decommissioning_ = false;
  bool asking_to_join_ = false;
  bool clock_astray_ = false;
  std::string waiting_;  // What it waits for, while it is pending.
  std::optional<Founded> founded_;
  std::optional<Stop> stop_;
  std::optional<Exit> exit_;
};

}  // namespace gyre
