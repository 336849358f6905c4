#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "client/core/dispatcher.h"

namespace gyre::sdk {

// A dispatcher, on a seeded clock and network, against nodes that keep the contract of kv.proto.
// Node N is NodeId{N}, and advertises the address "nN", which leads to it unless it is rewired.
class World final : private Network {
 public:
  enum class Health {
    kWell,
    kDead,      // Refuses connections.
    kFrozen,    // Its sockets stay open, and nothing comes out.
    kCutOff,    // Answers, but reaches no leader: every request times out, not applied.
    kStranger,  // Belongs to another cluster.
  };

  // What becomes of one attempt.
  enum class Fate {
    kServed,
    kRefused,     // Not applied, and says so.
    kAnswerLost,  // Applied, but reported as unknown.
    kStraggles,   // Reported as unknown, and reaches the leader later.
  };

  struct Call {
    Instant start;
    Instant deadline;
    Instant end;
    std::optional<absl::StatusOr<v1::Result>> result;

    absl::Status status() const { return result.value().status(); }
    Duration took() const { return end - start; }
  };
  using CallPtr = std::shared_ptr<const Call>;

  struct Arrival {
    int node = 0;
    v1::Request request;
  };

  World(int nodes, const std::vector<std::string>& endpoints, uint64_t seed = 1);

  CallPtr Increment(const std::string& key, Duration timeout = 5s);
  CallPtr Get(const std::string& key, Duration timeout = 5s);
  CallPtr Submit(v1::Operation operation, Duration timeout = 5s, Dispatcher::Party party = {});
  // Runs until the call has ended.
  CallPtr Await(CallPtr call);
  void Run(Duration span);

  void SetHealth(int node, Health health);
  // Makes the address lead to that node. Node 0 is a black hole.
  void Rewire(const std::string& address, int node) { wires_[address] = node; }
  // A new ring, with these members.
  void ChangeRing(const std::vector<int>& members);
  // Every range evicts the client's receipts.
  void Forget();

  int LeaderOf(const std::string& key) const;
  std::string KeyLedBy(int node) const;
  int64_t ValueOf(const std::string& key) { return values_[key]; }
  const Dispatcher& dispatcher() const { return dispatcher_; }

  std::function<Fate()> fate = [] { return Fate::kServed; };
  std::map<int, Duration> distances;  // By node: what each trip takes beyond the usual.
  std::vector<Arrival> arrivals;
  int batches = 0;
  int dials = 0;

 private:
  struct Link {
    int node = 0;
    bool writable = false;
  };

  struct Range {
    uint64_t seq = 0;
    uint64_t forgotten = 0;
    uint64_t lowest_awaited = 0;
    std::map<uint64_t, v1::Result> receipts;  // By number.
  };

  void Open(LinkId link, const std::string& address) override;
  void AskRoutes(LinkId link) override;
  void Close(LinkId link) override { links_.erase(link); }

  void Step();
  void Flush();
  void After(Duration delay, std::function<void()> event);
  // After a trip through the network, if the link is still open then and its node is awake.
  void OnLink(LinkId link, Duration delay, std::function<void()> event);
  void Serve(LinkId link, const v1::Request& request);
  v1::Response Apply(const v1::Request& request);

  std::mt19937_64 random_;
  Instant now_ = Instant(1h);
  std::multimap<Instant, std::function<void()>> events_;

  RingPtr ring_;
  std::map<int, Health> health_;
  std::map<std::string, int> wires_;
  std::map<LinkId, Link> links_;
  std::map<RangeId, Range> ranges_;
  std::map<std::string, int64_t> values_;

  Dispatcher dispatcher_;
};

}  // namespace gyre::sdk
