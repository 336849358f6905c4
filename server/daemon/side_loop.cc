#include "server/daemon/side_loop.h"

#include <utility>

#include <pthread.h>

namespace gyre::runtime {
namespace {

// More saves an idle node some work, and lets status, readiness and a stop lag further behind.
constexpr Duration kReportInterval = 50ms;

}  // namespace

SideLoop::SideLoop(Loop& main, uint32_t lane, storage::Store& store, DiskThread& disk,
                   const DescriptorBudget& budget, redis::Shared& redis)
    : main_(main),
      lane_(lane),
      replicator_(main.node().NewLane(lane, store)),
      worker_({.poller = poller_,
               .replicator = *replicator_,
               .lane = lane,
               .node = main.node().id(),
               .disk = disk,
               .budget = budget,
               .redis = redis,
               .link_address_of = [this](NodeId peer) { return LinkAddressOf(peer); }}) {
  poller_.OnTick([this] { Tick(); });
}

void SideLoop::Start() {
  thread_ = std::thread([this] { Run(); });
}

void SideLoop::AdoptRing(RingPtr ring) {
  poller_.Post([this, ring = std::move(ring)] { replicator_->AdoptRing(ring); });
}

void SideLoop::BeginStop() {
  poller_.Post([this] {
    replicator_->BeginStop();
    worker_.CloseRedis();
  });
}

void SideLoop::End() {
  if (!thread_.joinable()) return;
  poller_.Post([this] { running_ = false; });
  thread_.join();
  poller_.Close();
}

void SideLoop::DropRequests() {
  worker_.courier().DropMail();
  replicator_.reset();
}

void SideLoop::Run() {
  ::pthread_setname_np(::pthread_self(), "gyre-loop");
  while (running_) {
    poller_.Poll();
    replicator_->Flush(worker_);
    worker_.Release();
    poller_.RunDeferred();
  }
}

void SideLoop::Tick() {
  replicator_->Tick(poller_.now());
  clients_answered_ = !worker_.has_redis_clients();
  if (poller_.now() < report_at_) return;
  report_at_ = poller_.now() + kReportInterval;
  main_.Post([lane = lane_, summary = replicator_->Summarize()](Node& node) mutable {
    node.replicator().OnSummary(lane, std::move(summary));
  });
}

// Answers with what it heard last, and asks again for the next dial.
std::optional<std::string> SideLoop::LinkAddressOf(NodeId peer) {
  Address& address = addresses_[peer];
  if (!std::exchange(address.asking, true)) {
    main_.Post([this, peer](Node& node) {
      poller_.Post(
          [this, peer, latest = node.LinkAddressOf(peer)] { addresses_[peer] = {latest}; });
    });
  }
  return address.latest;
}

}  // namespace gyre::runtime
