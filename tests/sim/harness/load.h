#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/sim/harness/cluster.h"

namespace gyre::sim {

struct LoadOptions {
  int clients = 4;  // Every other one retries by itself, and has several requests under way.
  int ranges = 0;   // How many it uses, from the first. 0 for all.
  int keys_per_range = 2;
  size_t padding = 0;     // Added to each value.
  Duration pause = 20ms;  // Between a client's requests, on average.
  ClientOptions client;
};

// Clients that send a random mix of every operation, from its construction until Stop. The cluster
// must not be run after it is destroyed.
class Load {
 public:
  Load(Cluster& cluster, LoadOptions options);

  // One more request from every client, right now.
  void Burst();
  // Runs the cluster until all requests have ended.
  void Stop();

  const std::vector<std::string>& keys() const { return keys_; }
  int answered() const { return answered_; }
  int unanswered() const { return unanswered_; }
  Duration slowest() const { return slowest_; }

 private:
  void Send(Client& client, bool again);
  std::vector<Operation> InventRequest();
  Operation InventWrite(size_t key);

  Cluster& cluster_;
  Random& random_;
  const LoadOptions options_;
  std::vector<Client*> clients_;
  std::vector<std::string> keys_;              // Range by range.
  std::map<std::string, uint64_t> revisions_;  // The latest that any client saw.
  int64_t values_ = 0;

  bool stopped_ = false;
  int under_way_ = 0;
  int answered_ = 0;
  int unanswered_ = 0;
  Duration slowest_{};
};

}  // namespace gyre::sim
