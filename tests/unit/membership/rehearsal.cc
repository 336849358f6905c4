#include "tests/unit/membership/rehearsal.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "base/check.h"
#include "membership/fairness.h"
#include "membership/layout.h"
#include "membership/planner.h"
#include "membership/shares.h"

namespace gyre {
namespace {

// Minimum-cost maximum flow, by successive shortest paths.
class Network {
 public:
  static constexpr size_t kSource = 0;
  static constexpr size_t kSink = 1;

  size_t AddVertex() {
    edges_from_.emplace_back();
    return edges_from_.size() - 1;
  }

  void AddEdge(size_t from, size_t to, int capacity, int64_t cost) {
    edges_from_[from].push_back(edges_.size());
    edges_.push_back({from, to, capacity, cost});
    edges_from_[to].push_back(edges_.size());
    edges_.push_back({to, from, 0, -cost});
  }

  int64_t CostOfMaximumFlow() {
    int64_t cost = 0;
    while (FindDistances()) {
      visited_.assign(edges_from_.size(), false);
      while (PushOne(kSource)) cost += distances_[kSink];
    }
    return cost;
  }

 private:
  static constexpr int64_t kUnreached = std::numeric_limits<int64_t>::max();

  struct Edge {
    size_t from;
    size_t to;
    int capacity;
    int64_t cost;
  };

  bool FindDistances() {
    distances_.assign(edges_from_.size(), kUnreached);
    distances_[kSource] = 0;
    for (bool improved = true; improved;) {
      improved = false;
      for (const Edge& edge : edges_) {
        if (edge.capacity == 0 || distances_[edge.from] == kUnreached) continue;
        if (distances_[edge.from] + edge.cost >= distances_[edge.to]) continue;
        distances_[edge.to] = distances_[edge.from] + edge.cost;
        improved = true;
      }
    }
    return distances_[kSink] != kUnreached;
  }

  // Along a shortest path. Dead ends stay marked as visited.
  bool PushOne(size_t vertex) {
    if (vertex == kSink) return true;
    visited_[vertex] = true;
    for (const size_t index : edges_from_[vertex]) {
      Edge& edge = edges_[index];
      if (edge.capacity > 0 && !visited_[edge.to] &&
          distances_[vertex] + edge.cost == distances_[edge.to] && PushOne(edge.to)) {
        --edge.capacity;
        ++edges_[index ^ 1].capacity;
        visited_[vertex] = false;
        return true;
      }
    }
    return false;
  }

  std::vector<Edge> edges_;  // Each beside its reverse.
  std::vector<std::vector<size_t>> edges_from_{2};
  std::vector<int64_t> distances_;
  std::vector<bool> visited_;
};

double SlackUsed(const v1::Layout& layout) {
  const std::vector<FairShare> fair = FairSharesOf(layout);
  const std::vector<Share> shares = SharesOf(layout);
  const auto used = [](const Quota& quota, double count) {
    return std::abs(count - quota.fair) / quota.slack;
  };
  double most = 0;
  for (size_t m = 0; m < shares.size(); ++m) {
    most = std::max({most, used(fair[m].replicas, shares[m].replicas),
                     used(fair[m].leaders, shares[m].leaders)});
  }
  return most;
}

bool IsUniform(const v1::Layout& layout) {
  return std::ranges::all_of(layout.members(), [&](const v1::Member& member) {
    return member.zone() == layout.members(0).zone() &&
           member.weight() == layout.members(0).weight();
  });
}

}  // namespace

v1::Member MakeMember(uint64_t id, const std::string& zone, double weight) {
  v1::Member member;
  member.set_id(id);
  member.set_name(fmt::format("n{}", id));
  member.set_zone(zone);
  member.set_weight(weight);
  return member;
}

// Replicas flow from each range, through its zones, to the members.
size_t FewestPossibleCopies(const v1::Layout& from, const v1::Layout& to) {
  // Flow above a lower bound costs more than all copies together, so the bounds are met first.
  constexpr int64_t kOptional = 1'000'000;
  Network network;
  const auto add_bounded_edge = [&](size_t tail, size_t head, int least, int most) {
    network.AddEdge(tail, head, least, 0);
    network.AddEdge(tail, head, most - least, kOptional);
  };

  std::vector<size_t> members;
  for (const FairShare& share : FairSharesOf(to)) {
    members.push_back(network.AddVertex());
    add_bounded_edge(members.back(), Network::kSink, share.replicas.least(), share.replicas.most());
  }
  const std::vector<uint16_t> zone_of = NumberZones(to);
  const size_t width = Walk(to).width();
  const std::vector<ZoneSeats> seats = DealSeats(zone_of, width);
  for (const Holders& holders : HoldersOf(from)) {
    const size_t range = network.AddVertex();
    network.AddEdge(Network::kSource, range, width, 0);
    for (const ZoneSeats& zone : seats) {
      add_bounded_edge(range, network.AddVertex(), zone.least, zone.most);
    }
    for (size_t m = 0; m < members.size(); ++m) {
      const bool holds = holders.contains(IndexOf(from, to.members(m).id()));
      network.AddEdge(range + 1 + zone_of[m], members[m], 1, holds ? 0 : 1);
    }
  }
  return network.CostOfMaximumFlow() % kOptional;
}

void Rehearsal::Join(size_t nodes) {
  constexpr std::array kWeights = {0.5, 1.0, 1.0, 1.5, 2.0, 3.0};
  for (size_t i = 0; i < nodes; ++i) {
    const uint64_t id = ++last_id_;
    const double weight = scenario_.weighted ? kWeights[random_() % kWeights.size()] : 1;
    members_.push_back(MakeMember(id, fmt::format("z{}", id % scenario_.zones), weight));
  }
  Plan(fmt::format("join {}", nodes));
}

void Rehearsal::Leave(size_t nodes) {
  for (size_t i = 0; i < nodes; ++i) members_.erase(members_.begin() + random_() % members_.size());
  Plan(fmt::format("leave {}", nodes));
}

void Rehearsal::Reweight(double factor) {
  members_.front().set_weight(members_.front().weight() * factor);
  Plan(fmt::format("reweight by {}", factor));
}

void Rehearsal::SetReplicas(uint32_t replicas) {
  scenario_.replicas = replicas;
  Plan(fmt::format("set replicas to {}", replicas));
}

void Rehearsal::ResizeTo(size_t nodes) {
  while (members_.size() < nodes) Join(1);
  while (members_.size() > nodes) Leave(1);
}

void Rehearsal::MixChanges() {
  Join(3);
  Reweight(2);
  Reweight(0.5);
  for (const uint32_t replicas : {5, 3, 2, 1, 3}) SetReplicas(replicas);
  Leave(3);
}

void Rehearsal::Plan(const std::string& change) {
  const bool founding = layout_.members().empty();
  const std::clock_t start = std::clock();
  absl::StatusOr<PlannedLayout> plan =
      founding ? PlanFirstLayout(members_, scenario_.replicas, scenario_.vnodes)
               : PlanNextLayout(layout_, members_, scenario_.replicas);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  GYRE_CHECK(plan.ok() && CheckLayout(plan->layout).ok());
  const v1::Layout& next = plan->layout;

  Outcome outcome{.change = fmt::format("{}, making {} nodes", change, members_.size()),
                  .slack_used = SlackUsed(next),
                  .allowed_ratio = IsUniform(layout_) && IsUniform(next) ? 1.05 : 1.1,
                  .seconds = seconds};
  if (!founding) {
    outcome.copies = CountCopies(layout_, next);
    outcome.minimum = MinimumCopies(layout_, next);
    // Zones can force copies that the shares do not show. Counting those is slow.
    if (!outcome.frugal()) {
      outcome.minimum = std::max<double>(outcome.minimum, FewestPossibleCopies(layout_, next));
    }
  }
  outcomes_.push_back(std::move(outcome));
  layout_ = next;
}

}  // namespace gyre
