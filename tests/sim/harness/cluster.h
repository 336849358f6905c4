#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "gyre/v1/admin.pb.h"
#include "tests/checker/history.h"
#include "tests/sim/harness/auditor.h"
#include "tests/sim/harness/client.h"
#include "tests/sim/harness/machine.h"
#include "tests/sim/harness/network.h"
#include "tests/sim/harness/world.h"

namespace gyre::sim {

// But for the number of vnodes and the cache, the defaults are those that ship.
struct Settings {
  int nodes = 3;  // All are seeds.
  uint32_t replicas = 3;
  uint32_t vnodes = 4;
  int zones = 1;
  bool found = true;  // If not, the nodes are only started.

  replication::Options replication;
  storage::StoreOptions store = {.cache_bytes = kMiB};
  Hardware hardware;
  Weather weather;
  uint64_t seed = FirstSeed();
};

using Machines = std::vector<Machine*>;
using Condition = std::function<bool(Cluster&)>;

// Machines, their network and their clients. Nothing happens unless it is run. It fails the running
// test as soon as the auditor objects, and at its end if the history is not linearizable.
class Cluster {
 public:
  // Founds the cluster as `gyre init` would, and lets it settle.
  explicit Cluster(const Settings& settings);
  ~Cluster();

  World& world() { return world_; }
  Network& network() { return network_; }
  Auditor& auditor() { return auditor_; }
  checker::History& history() { return history_; }

  // Machines are named n1, n2 and so on. A new one has an empty disk, and is not yet started.
  Machine& AddMachine();
  Machine& machine(int index) { return machines_[index]; }
  const Machines& machines() const { return everyone_; }
  Machines Running() const;
  Machine& AnyMachine();  // One that runs, if there is one.
  Client& NewClient(ClientOptions options = {});

  void RunFor(Duration duration);
  // Tests the condition after every event. False if the time ran out, or the run has failed.
  bool RunUntil(const Condition& condition, Duration limit = 30s);
  // Runs until no change is under way, all replicas are equal and committed, preferred leaders
  // lead, former replicas are empty and removed nodes have exited. If not, it fails the run.
  bool Settle(Duration limit = 60s);

  // Asks as the CLI would, and runs until the answer comes.
  absl::StatusOr<v1::Plan> Change(Machine& via, const v1::ChangeRequest& request);

  void Isolate(Machine& machine);  // From every other, in both directions.

  // The latest that any node has followed. There must be one.
  const Ring& ring() const { return *auditor_.latest_ring(); }
  RangeId RangeOf(std::string_view key) const;
  std::string KeyIn(RangeId range) const;  // A "{tag}", which also serves as a prefix.
  Machine& MachineOf(NodeId node);         // The first that has had the id.
  Machines ReplicasOf(RangeId range);      // The preferred leader first.
  Machine* LeaderOf(RangeId range);        // The one that serves the highest ballot, or null.

 private:
  void Found();
  // Each is empty if all is as Settle wants it.
  std::string WhyUnsettled();
  std::string WhyUnsettled(Machine& machine);
  std::string WhyUnsettled(RangeId range);

  const Settings settings_;
  World world_;
  Network network_{world_, settings_.weather};
  Auditor auditor_{world_};
  checker::History history_;
  std::deque<Client> clients_;
  std::deque<Machine> machines_;
  Machines everyone_;
};

}  // namespace gyre::sim
