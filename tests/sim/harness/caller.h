#pragma once

#include <functional>
#include <string>

#include "keyspace/gateway.h"
#include "tests/sim/harness/cluster.h"

namespace gyre::sim {

// Sends any request, as a door would, and keeps no history: it is for the keys and operations that
// the checker has no model of. The cluster must not be run after it is destroyed.
class Caller final : public keyspace::Gateway {
 public:
  // Without `via`, each request goes to any machine that runs.
  explicit Caller(Cluster& cluster, Machine* via = nullptr) : cluster_(cluster), via_(via) {}

  const Ring* ring() override { return &cluster_.ring(); }
  void Submit(v1::Request&& request, keyspace::Done&& done) override;

  // These take an operation in Protobuf's text format. One that fails is NOT_APPLIED or UNKNOWN.
  void Begin(const std::string& operation, std::function<void(const v1::Result&)> done);
  v1::Result Do(const std::string& operation);  // Runs the cluster until it has ended.

 private:
  Cluster& cluster_;
  Machine* const via_;
};

}  // namespace gyre::sim
