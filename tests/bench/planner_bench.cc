// Prints the tables of docs/ring.md, and exits 1 if a plan misses one of the planner's bounds.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <openssl/evp.h>

#include "base/check.h"
#include "membership/shares.h"
#include "tests/unit/membership/rehearsal.h"

namespace gyre {
namespace {

constexpr size_t kReplicas = 3;
constexpr size_t kMostNodes = 100;
constexpr double kMostSeconds = 1;

// Some keys, and their nodes before and after the last node joined. The leader is first.
struct Arc {
  double keys = 0;  // As a fraction of all.
  std::vector<size_t> before;
  std::vector<size_t> after;
};

// Each as a multiple of what is fair, or of the minimum.
struct Figures {
  double replicas = 0;  // Of the fullest node.
  double leaders = 0;
  double copies = 0;
};

Figures Measure(const std::vector<Arc>& arcs, size_t nodes) {
  std::vector<double> replicas(nodes);
  std::vector<double> leaders(nodes);
  double copies = 0;
  for (const Arc& arc : arcs) {
    leaders[arc.after.front()] += arc.keys;
    for (const size_t node : arc.after) {
      replicas[node] += arc.keys;
      if (std::ranges::count(arc.before, node) == 0) copies += arc.keys;
    }
  }
  const double fair = static_cast<double>(kReplicas) / nodes;
  return {std::ranges::max(replicas) / fair, std::ranges::max(leaders) * nodes, copies / fair};
}

uint64_t Md5Token(const std::string& text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  GYRE_CHECK(EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_md5(), nullptr) == 1);
  uint64_t token = 0;
  std::memcpy(&token, digest.data(), sizeof token);
  return token;
}

Figures MeasureMd5Ring(size_t nodes, int cluster) {
  constexpr int kVnodesPerNode = 150;
  std::map<uint64_t, size_t> ring;
  for (size_t node = 0; node < nodes; ++node) {
    for (int vnode = 0; vnode < kVnodesPerNode; ++vnode) {
      ring[Md5Token(fmt::format("cluster{}-node{}#{}", cluster, node, vnode))] = node;
    }
  }
  const auto walk = [&](auto at, size_t present) {
    std::vector<size_t> found;
    for (; found.size() < kReplicas; ++at) {
      if (at == ring.end()) at = ring.begin();
      const size_t node = at->second;
      if (node < present && std::ranges::count(found, node) == 0) found.push_back(node);
    }
    return found;
  };

  std::vector<Arc> arcs;
  uint64_t previous = ring.rbegin()->first;
  for (auto at = ring.begin(); at != ring.end(); previous = at++->first) {
    arcs.push_back({(at->first - previous) / 0x1p64, walk(at, nodes - 1), walk(at, nodes)});
  }
  return Measure(arcs, nodes);
}

// Its luck depends on the nodes' names, so this is the mean of several clusters.
Figures MeasureMd5Rings(size_t nodes) {
  constexpr int kClusters = 20;
  Figures mean;
  for (int cluster = 0; cluster < kClusters; ++cluster) {
    const Figures figures = MeasureMd5Ring(nodes, cluster);
    mean.replicas += figures.replicas / kClusters;
    mean.leaders += figures.leaders / kClusters;
    mean.copies += figures.copies / kClusters;
  }
  return mean;
}

// A key goes to node hash % N and the two after it.
Figures MeasureModulo(size_t nodes) {
  const size_t period = nodes * (nodes - 1);
  std::vector<Arc> arcs(period, {.keys = 1.0 / period});
  for (size_t hash = 0; hash < period; ++hash) {
    for (size_t i = 0; i < kReplicas; ++i) {
      arcs[hash].before.push_back((hash + i) % (nodes - 1));
      arcs[hash].after.push_back((hash + i) % nodes);
    }
  }
  return Measure(arcs, nodes);
}

Figures MeasureGyre(const Rehearsal& rehearsal) {
  const std::vector<Share> shares = SharesOf(rehearsal.layout());
  const double fair_leaders = static_cast<double>(rehearsal.layout().owners_size()) / shares.size();
  const double fair = fair_leaders * kReplicas;
  return {std::ranges::max(shares, {}, &Share::replicas).replicas / fair,
          std::ranges::max(shares, {}, &Share::leaders).leaders / fair_leaders,
          rehearsal.outcomes().back().copies / fair};
}

void PrintComparison() {
  fmt::print("| nodes | placement | most replicas | most leaders | copies | planning |\n");
  fmt::print("|---:|---|---:|---:|---:|---:|\n");
  Rehearsal rehearsal({});
  for (const size_t nodes : {6, 12, 25, 100}) {
    const auto row = [&](const char* placement, const Figures& figures, const std::string& time) {
      const auto overload = [](double ratio) { return std::max(0.0, 100 * (ratio - 1)); };
      fmt::print("| {} | {} | +{:.1f}% | +{:.1f}% | {:.2f} | {} |\n", nodes, placement,
                 overload(figures.replicas), overload(figures.leaders), figures.copies, time);
    };
    rehearsal.ResizeTo(nodes);
    row("Gyre", MeasureGyre(rehearsal),
        fmt::format("{:.0f} ms", 1000 * rehearsal.outcomes().back().seconds));
    row("MD5 ring", MeasureMd5Rings(nodes), "-");
    row("hash modulo N", MeasureModulo(nodes), "-");
  }
}

// Returns how many plans missed a bound.
int PrintSweep(Scenario scenario) {
  Rehearsal resized(scenario);
  resized.ResizeTo(kMostNodes);
  resized.ResizeTo(1);
  std::vector<Outcome> outcomes = resized.outcomes();
  for (const size_t nodes : {3, 9, 30, 97}) {
    Rehearsal mixed(scenario);
    mixed.Join(nodes);
    mixed.MixChanges();
    outcomes.insert(outcomes.end(), mixed.outcomes().begin(), mixed.outcomes().end());
  }

  const std::string name =
      fmt::format("{} | {}", scenario.zones, scenario.weighted ? "0.5 to 3" : "equal");
  int missed = 0;
  double copies = 0;
  double minimum = 0;
  double worst_ratio = 0;
  for (const Outcome& outcome : outcomes) {
    copies += outcome.copies;
    minimum += outcome.minimum;
    if (outcome.copies > 0) worst_ratio = std::max(worst_ratio, outcome.copies / outcome.minimum);
    if (outcome.balanced() && outcome.frugal() && outcome.seconds < kMostSeconds) continue;
    ++missed;
    fmt::print(stderr, "missed: {} | {}: {:.2f} of the slack, {} copies for {:.1f}, {:.2f} s\n",
               name, outcome.change, outcome.slack_used, outcome.copies, outcome.minimum,
               outcome.seconds);
  }
  std::ranges::sort(outcomes, {}, &Outcome::seconds);
  fmt::print("| {} | {} of {} | {:.3f} | {:.3f} | {:.0f} ms | {:.0f} ms |\n", name,
             outcomes.size() - missed, outcomes.size(), copies / minimum, worst_ratio,
             1000 * outcomes[outcomes.size() / 2].seconds, 1000 * outcomes.back().seconds);
  return missed;
}

}  // namespace
}  // namespace gyre

int main() {
  gyre::PrintComparison();
  fmt::print(
      "\n| zones | weights | plans in bounds | copies, in all | copies, worst | median | slowest "
      "|\n"
      "|---:|---|---:|---:|---:|---:|---:|\n");
  int missed = 0;
  for (const int zones : {1, 2, 3, 4, 5}) {
    for (const bool weighted : {false, true}) {
      missed += gyre::PrintSweep({.zones = zones, .weighted = weighted});
    }
  }
  return missed == 0 ? 0 : 1;
}
