#pragma once

#include <optional>
#include <span>
#include <string>

#include <absl/functional/any_invocable.h>

#include "server/redis/session.h"
#include "server/replication/replicator.h"
#include "server/runtime/courier.h"
#include "server/runtime/disk_thread.h"
#include "server/runtime/door.h"
#include "server/runtime/link.h"
#include "server/runtime/process.h"

namespace gyre::runtime {

// What every loop has: it joins one lane's replicator to the disk, to peers and to Redis clients.
class Worker final : public replication::Outbox, Link::Host, redis::Backend {
 public:
  struct Parts {
    Poller& poller;
    replication::Replicator& replicator;
    uint32_t lane;
    NodeId node;
    DiskThread& disk;
    DescriptorBudget budget;
    redis::Shared& redis;
    absl::AnyInvocable<std::optional<std::string>(NodeId)> link_address_of;
    // Only the first lane listens, and deals the connections out.
    Descriptor link_port;
    Descriptor redis_port;
    Descriptor redis_cluster_port;
  };

  explicit Worker(Parts parts);

  // Introduces the workers of all lanes, given in order, to each other. Before any loop turns.
  static void Connect(std::span<Worker* const> workers);

  Courier& courier() { return courier_; }

  // For any thread.
  void AdoptSlotMap(redis::SlotMapPtr map);
  // As Door::Close, for both Redis ports.
  void CloseRedis();
  bool has_redis_clients() const { return !redis_.empty() || !redis_cluster_.empty(); }

  // Both hold their effects back until Release.
  void Send(NodeId peer, const v1::Frame& frame) override { link_.Send(peer, frame); }
  void Write(const storage::Batch& batch) override { sealed_ = &batch; }
  void Release();

 private:
  Door NewRedisDoor(Descriptor listening, Admission admission, redis::Port port);

  replication::Replicator::Reception OnFrame(v1::Frame& frame) override;
  void OnLinkDown(NodeId peer, uint32_t lane) override { replicator_.OnLinkDown(peer, lane); }
  std::optional<std::string> LinkAddressOf(NodeId peer) override { return link_address_of_(peer); }

  const Ring* ring() override { return replicator_.ring().get(); }
  void Submit(v1::Request&& request, replication::Done&& done) override;
  const redis::SlotMapPtr& slot_map() override { return slot_map_; }
  redis::Shared& shared() override { return redis_shared_; }

  Poller& poller_;
  replication::Replicator& replicator_;
  DiskThread& disk_;
  absl::AnyInvocable<std::optional<std::string>(NodeId)> link_address_of_;
  const storage::Batch* sealed_ = nullptr;
  redis::Shared& redis_shared_;
  redis::SlotMapPtr slot_map_;
  Courier courier_;
  Link link_;
  Door redis_;
  Door redis_cluster_;
};

}  // namespace gyre::runtime
