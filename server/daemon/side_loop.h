#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "server/daemon/worker.h"
#include "server/runtime/loop.h"

namespace gyre::runtime {

// The loop of a lane other than the first, on a thread of its own. It replicates its ranges and
// serves Redis clients. For gossip and topology it relies on the main loop, and reports to it.
class SideLoop {
 public:
  SideLoop(Loop& main, uint32_t lane, storage::Store& store, DiskThread& disk,
           const DescriptorBudget& budget, redis::Shared& redis);
  ~SideLoop() { End(); }

  Worker& worker() { return worker_; }

  // All that follows is for the main loop's thread.

  void Start();
  void AdoptRing(RingPtr ring);
  // Hands its ranges over, and takes no more from its clients.
  void BeginStop();
  bool clients_answered() const { return clients_answered_; }
  // Waits for its thread, and drops the tasks that are left.
  void End();
  // After End: destroys the callbacks of the requests that still wait.
  void DropRequests();

 private:
  void Run();
  void Tick();
  std::optional<std::string> LinkAddressOf(NodeId peer);

  Loop& main_;
  const uint32_t lane_;
  Poller poller_{replication::kTickInterval};
  std::unique_ptr<replication::Replicator> replicator_;
  Worker worker_;

  struct Address {
    std::optional<std::string> latest;
    bool asking = false;
  };
  std::map<NodeId, Address> addresses_;
  Instant report_at_;
  bool running_ = true;
  std::atomic<bool> clients_answered_ = false;
  std::thread thread_;
};

}  // namespace gyre::runtime
