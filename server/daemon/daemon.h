#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/daemon/side_loop.h"
#include "server/daemon/worker.h"
#include "server/node.h"
#include "server/rpc/server.h"
#include "server/runtime/http.h"
#include "server/runtime/loop.h"
#include "server/runtime/process.h"

namespace gyre::runtime {

struct Ports {
  Descriptor grpc;
  Descriptor link;
  Descriptor redis;  // These three are invalid if their doors are off.
  Descriptor redis_cluster;
  Descriptor http;
};

// Joins a node to its disk, its peers and its clients. The caller's thread is the main loop.
class Daemon final : Loop::Outbox {
 public:
  // One store for each of the node's lanes.
  Daemon(const NodeOptions& options, Poller& poller, storage::Engine& engine,
         std::span<const std::unique_ptr<storage::Store>> stores, Ports ports,
         const DescriptorBudget& budget);
  ~Daemon() override;

  // Until a signal or the node itself calls for a stop, and that is done.
  Node::Exit Run(const StopSignals& signals);

 private:
  void ShareRing();
  void ShareSlotMap();
  bool ClientsAnswered();

  void Send(NodeId peer, const v1::Frame& frame) override { worker_.Send(peer, frame); }
  void Write(const storage::Batch& batch) override { worker_.Write(batch); }
  void Gossip(std::string_view address, const v1::GossipMessage& message) override;
  void Release() override;

  std::unique_ptr<Node> node_;
  DiskThread disk_;
  redis::Shared redis_;
  Worker worker_;
  Loop loop_;
  std::vector<std::unique_ptr<SideLoop>> side_loops_;
  RingPtr shared_ring_;
  redis::SlotMapPtr shared_slot_map_;
  Instant slot_map_due_;
  rpc::Server grpc_;
  HttpPages pages_;
  Door http_;
};

}  // namespace gyre::runtime
