#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/redis/session.h"
#include "server/replication/replicator.h"
#include "tests/support/memory_engine.h"

namespace gyre::redis {

using Words = std::vector<std::string>;

std::string Bulk(std::string_view bytes);
std::string Resp(const Words& words);

// The strings and numbers in some replies, in order, without the arrays around them.
Words Leaves(std::string_view replies);

RingPtr RingOf(int nodes);  // Of 64 ranges, on the nodes 1 and up.

// Gives node K the cluster port hostK:7600.
v1::Routes RoutesOf(int nodes);

// The real core, as a cluster of one on a disk in memory. Its clock stands still unless it is
// moved.
class Core final : replication::Outbox {
 public:
  Core();

  const Ring* ring() const { return replicator_.ring().get(); }
  v1::Response Run(v1::Request request);

  std::chrono::system_clock::time_point clock{2'000'000'000s};

 private:
  void Turn();
  void Send(NodeId /*peer*/, const v1::Frame& /*frame*/) override {}
  void Write(const storage::Batch& batch) override { sealed_ = &batch; }

  storage::MemoryEngine engine_;
  std::unique_ptr<storage::Store> store_;
  replication::Replicator replicator_;
  const storage::Batch* sealed_ = nullptr;
  Instant now_;
};

// A session whose requests reach the core when and how the test says.
class Conversation final : public Backend {
 public:
  struct Pending {
    v1::Request request;
    keyspace::Done done;
  };

  Conversation(Core& core, Shared& shared, Port port = Port::kMain)
      : core_(core), shared_(shared), session_(*this, port, [this] { woken_ = true; }) {}

  // The request stops early after that many operations.
  void Complete(size_t index, int most_operations = 1'000'000);
  void Fail(size_t index, v1::Response::Outcome outcome, const std::string& reason);
  std::string TakeOutput();

  // All that the session says to these bytes, if the core answers everything.
  std::string Say(std::string_view bytes);
  // The same for one inline command, with a space in place of each line break but the last.
  std::string operator()(std::string_view line);

  Session& session() { return session_; }
  std::vector<int> RequestSizes() const;

  std::vector<Pending> pending;
  size_t requests = 0;
  bool in_cluster = true;
  SlotMapPtr map;

 private:
  const Ring* ring() override { return in_cluster ? core_.ring() : nullptr; }
  void Submit(v1::Request&& request, keyspace::Done&& done) override;
  const SlotMapPtr& slot_map() override { return map; }
  Shared& shared() override { return shared_; }

  void Respond(size_t index, v1::Response response);

  Core& core_;
  Shared& shared_;
  Session session_;
  bool woken_ = false;
};

// A node with a client on its main port.
struct Lone {
  Core core;
  Shared shared{1};
  Conversation talk{core, shared};
};

}  // namespace gyre::redis
