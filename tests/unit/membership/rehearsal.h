#pragma once

// A cluster that exists only as a layout, for the planner's tests and its benchmark.

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "gyre/v1/ring.pb.h"

namespace gyre {

v1::Member MakeMember(uint64_t id, const std::string& zone = "", double weight = 1);

// The fewest copies with which any assignment of replicas, on a ring or not, could obey the zones
// of `to` and bring its members within their slack.
size_t FewestPossibleCopies(const v1::Layout& from, const v1::Layout& to);

struct Scenario {
  int zones = 1;  // New nodes go to each in turn.
  bool weighted = false;
  uint32_t replicas = 3;
  uint32_t vnodes = 1024;
  uint32_t seed = 1;
};

// How one plan measures up.
struct Outcome {
  std::string change;
  double slack_used = 0;  // By the member furthest from a fair share. At most 1 is in bounds.
  size_t copies = 0;
  double minimum = 0;
  double allowed_ratio = 0;  // 1.05, or 1.1 with weights or zones.
  double seconds = 0;        // Of processor time.

  bool balanced() const { return slack_used <= 1; }
  bool frugal() const { return copies <= allowed_ratio * minimum; }
};

class Rehearsal {
 public:
  explicit Rehearsal(Scenario scenario) : scenario_(scenario), random_(scenario.seed) {}

  // Each is one change. The first must be Join, which founds the cluster.
  void Join(size_t nodes);
  void Leave(size_t nodes);      // Chosen at random.
  void Reweight(double factor);  // Of the oldest node.
  void SetReplicas(uint32_t replicas);

  // One node at a time.
  void ResizeTo(size_t nodes);

  // Joins and leaves of several nodes at once, reweights and changes of the number of replicas.
  void MixChanges();

  const v1::Layout& layout() const { return layout_; }
  const std::vector<v1::Member>& members() const { return members_; }
  const std::vector<Outcome>& outcomes() const { return outcomes_; }

 private:
  void Plan(const std::string& change);

  Scenario scenario_;
  std::mt19937 random_;
  uint64_t last_id_ = 0;
  std::vector<v1::Member> members_;
  v1::Layout layout_;
  std::vector<Outcome> outcomes_;
};

}  // namespace gyre
