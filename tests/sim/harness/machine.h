#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "server/node.h"
#include "storage/store.h"
#include "tests/sim/harness/auditor.h"
#include "tests/sim/harness/network.h"
#include "tests/sim/harness/world.h"
#include "tests/support/memory_engine.h"

namespace gyre::sim {

struct Hardware {
  Duration fsync = 1ms;
  // How long inputs gather before the loop takes them in and flushes. 0 flushes after each.
  Duration turn{};
};

// A host with a disk, and on it at most one process: the node and the store that ship, driven as
// gyred's loop drives them.
class Machine final : private Node::Outbox {
 public:
  Machine(World& world, Network& network, Auditor& auditor, NodeOptions options,
          storage::StoreOptions store_options, Hardware hardware);
  ~Machine() override;

  const std::string& name() const { return options.name; }
  NodeId id() const { return id_; }  // Of its latest process.

  // Takes over its address, and starts a process unless one runs.
  void Start();
  // Begins a clean stop.
  void Stop();
  bool stopping() const { return running() && (asked_to_stop_ || node_->stopping()); }

  // What becomes of the batch that is on its way to the disk.
  enum class Unsynced { kLost, kKept, kTorn };
  // Both end the process at once. Only after Kill do its peers see their connections close.
  void Kill(Unsynced unsynced = Unsynced::kLost);
  void CutPower(Unsynced unsynced = Unsynced::kLost);

  bool running() const { return node_ != nullptr; }
  // Set if the latest process ended by its own decision.
  const std::optional<Node::Exit>& exit() const { return exit_; }

  // A frozen process takes in nothing, and finds all of it waiting when it thaws.
  void Freeze();
  void Thaw();

  // A stalled disk finishes no batch, across restarts too.
  void StallDisk();
  void ResumeDisk();
  bool writing() const { return batch_ != nullptr; }
  void JumpClock(Duration ahead) { clock_offset_ += ahead; }  // The steady one.
  // How far its time of day is off, across restarts too.
  void SetSkew(Duration skew) { skew_ = skew; }

  // Has the process run the task and then flush. If it ends first, the task is destroyed.
  void Post(absl::AnyInvocable<void(Node&)> task);
  // It must be running. Should it end first, the outcome is UNKNOWN, as when a connection breaks.
  void Submit(v1::Request request, replication::Done done);
  void Receive(Machine& from, std::unique_ptr<v1::Frame> frame);
  void OnHungUp(Machine& peer);

  // For looking, while it runs.
  Node& node() const { return *node_; }
  replication::Replicator& replicator() const { return node_->replicator(); }
  storage::Store& store() const { return *store_; }

  // What a process would find in the key's row if it started now. Nothing if the key is absent.
  std::optional<std::string> ValueOnDisk(RangeId range, std::string_view key) const;

  NodeOptions options;  // Both are read at each start.
  storage::StoreOptions store_options;
  Hardware hardware;
  storage::MemoryEngine disk;  // To be replaced only while no process runs.

 private:
  void Send(NodeId peer, const v1::Frame& frame) override;
  void Write(const storage::Batch& batch) override;
  void Gossip(std::string_view address, const v1::GossipMessage& message) override;

  // Runs the event only if this process is still running by then.
  void Later(Duration delay, void (Machine::*event)());
  void Tick();
  void Wake();
  void Turn();
  void FinishWrite();
  void End(Unsynced unsynced);
  void HangUp();

  World& world_;
  Network& network_;
  Auditor& auditor_;

  NodeId id_{};
  uint64_t life_ = 0;  // Rises whenever a process ends.
  std::unique_ptr<storage::Store> store_;
  std::unique_ptr<Node> node_;
  std::optional<Node::Exit> exit_;
  Auditor::Watch watch_;

  std::vector<absl::AnyInvocable<void(Node&)>> inbox_;
  std::map<NodeId, Machine*> connections_;
  std::map<uint64_t, std::pair<uint64_t, replication::Done>> calls_;  // Each with its tag.
  uint64_t last_call_ = 0;
  Duration clock_offset_{};
  Duration skew_{};
  bool tick_due_ = false;
  bool turn_due_ = false;
  bool frozen_ = false;
  bool asked_to_stop_ = false;

  const storage::Batch* batch_ = nullptr;  // On its way to the disk.
  bool disk_stalled_ = false;
  bool write_overdue_ = false;
};

}  // namespace gyre::sim
