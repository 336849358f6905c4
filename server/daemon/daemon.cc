#include "server/daemon/daemon.h"

#include <algorithm>
#include <random>
#include <utility>

#include <spdlog/spdlog.h>

namespace gyre::runtime {
namespace {

// Once the node is done, how long clients have to take their last answers.
constexpr Duration kLastCall = 1s;

// How far the slot map may lag behind what gossip knows of the nodes.
constexpr Duration kSlotMapInterval = 100ms;

uint64_t RandomSeed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

Daemon::Daemon(const NodeOptions& options, Poller& poller, storage::Engine& engine,
               std::span<const std::unique_ptr<storage::Store>> stores, Ports ports,
               const DescriptorBudget& budget)
    : node_(std::make_unique<Node>(options, *stores[0], RandomSeed())),
      disk_(engine, stores[0]->lifetime_batches()),
      redis_(RandomSeed()),
      worker_({.poller = poller,
               .replicator = node_->replicator(),
               .lane = 0,
               .node = node_->id(),
               .disk = disk_,
               .budget = budget,
               .redis = redis_,
               .link_address_of = [this](NodeId peer) { return node_->LinkAddressOf(peer); },
               .link_port = std::move(ports.link),
               .redis_port = std::move(ports.redis),
               .redis_cluster_port = std::move(ports.redis_cluster)}),
      loop_(poller, *node_, worker_.courier()),
      grpc_(loop_, std::move(ports.grpc), budget.grpc_and_http),
      pages_([this] { return loop_.Readiness(); }),
      http_(poller, std::move(ports.http), budget.grpc_and_http, "",
            [this](const Session::Wake& /*wake*/) { return pages_.NewSession(); }) {
  std::vector<Worker*> workers = {&worker_};
  for (uint32_t lane = 1; lane < stores.size(); ++lane) {
    side_loops_.push_back(
        std::make_unique<SideLoop>(loop_, lane, *stores[lane], disk_, budget, redis_));
    workers.push_back(&side_loops_.back()->worker());
  }
  Worker::Connect(workers);
  for (const std::unique_ptr<SideLoop>& side : side_loops_) side->Start();
}

// gRPC's threads may be waiting for a loop or the node, and are released as those go.
Daemon::~Daemon() {
  for (const std::unique_ptr<SideLoop>& side : side_loops_) side->End();
  disk_.End();
  loop_.poller().Close();
  for (const std::unique_ptr<SideLoop>& side : side_loops_) side->DropRequests();
  worker_.courier().DropMail();
  node_.reset();
}

Node::Exit Daemon::Run(const StopSignals& signals) {
  while (!signals.received() && !node_->stopping() && !node_->exit()) loop_.Turn(*this);

  if (signals.received()) spdlog::info("stopping: handing ranges over and answering clients");
  node_->BeginStop();
  grpc_.Close();
  worker_.CloseRedis();
  for (const std::unique_ptr<SideLoop>& side : side_loops_) side->BeginStop();
  while (!node_->exit()) loop_.Turn(*this);

  const Instant deadline = loop_.poller().now() + (node_->exit()->clean ? kLastCall : 0s);
  while (!ClientsAnswered() && loop_.poller().now() < deadline) loop_.Turn(*this);
  return *node_->exit();
}

bool Daemon::ClientsAnswered() {
  return grpc_.idle() && !worker_.has_redis_clients() &&
         std::ranges::all_of(side_loops_, [](auto& side) { return side->clients_answered(); });
}

void Daemon::Gossip(std::string_view address, const v1::GossipMessage& message) {
  grpc_.Gossip(address, message);
}

void Daemon::Release() {
  worker_.Release();
  ShareRing();
  if (loop_.poller().now() >= slot_map_due_) ShareSlotMap();
}

void Daemon::ShareRing() {
  if (node_->replicator().ring() == shared_ring_) return;
  shared_ring_ = node_->replicator().ring();
  for (const std::unique_ptr<SideLoop>& side : side_loops_) side->AdoptRing(shared_ring_);
  ShareSlotMap();
}

// A stopping node keeps its slots, or the scans that it still answers would skip them.
void Daemon::ShareSlotMap() {
  slot_map_due_ = loop_.poller().now() + kSlotMapInterval;
  if (shared_ring_ == nullptr || node_->stopping()) return;
  auto map = std::make_shared<const redis::SlotMap>(*shared_ring_, *node_->Routes());
  if (shared_slot_map_ != nullptr && *map == *shared_slot_map_) return;
  shared_slot_map_ = map;
  worker_.AdoptSlotMap(map);
  for (const std::unique_ptr<SideLoop>& side : side_loops_) side->worker().AdoptSlotMap(map);
}

}  // namespace gyre::runtime
