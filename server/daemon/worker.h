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
    absl::AnyInvocable<std::optional<std::string>(NodeId)> link_address_of;
    // Only the first lane listens, and deals the connections out.
    Descriptor link_port;
    Descriptor redis_port;
  };

  explicit Worker(Parts parts);

  // Introduces the workers of all lanes, given in order, to each other. Before any loop turns.
  static void Connect(std::span<Worker* const> workers);

  Courier& courier() { return courier_; }
  Door& redis() { return redis_; }

  // Both hold their effects back until Release.
  void Send(NodeId peer, const v1::Frame& frame) override { link_.Send(peer, frame); }
  void Write(const storage::Batch& batch) override { sealed_ = &batch; }
  void Release();

 private:
  replication::Replicator::Reception OnFrame(v1::Frame& frame) override;
  void OnLinkDown(NodeId peer, uint32_t lane) override { replicator_.OnLinkDown(peer, lane); }
  std::optional<std::string> LinkAddressOf(NodeId peer) override { return link_address_of_(peer); }

  const Ring* ring() override { return replicator_.ring().get(); }
  void Submit(v1::Request&& request, replication::Done&& done) override;

  Poller& poller_;
  replication::Replicator& replicator_;
  DiskThread& disk_;
  absl::AnyInvocable<std::optional<std::string>(NodeId)> link_address_of_;
  const storage::Batch* sealed_ = nullptr;
  Courier courier_;
  Link link_;
  Door redis_;
};

}  // namespace gyre::runtime
