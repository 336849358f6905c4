#include "server/topology/founding.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <xxhash.h>

#include "base/text.h"
#include "membership/phases.h"
#include "membership/planner.h"

namespace gyre::topology {
namespace {

using Founders = std::map<NodeId, const v1::NodeRecord*>;

uint64_t Hash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

template <typename... Args>
absl::Status Refuse(fmt::format_string<Args...> format, Args&&... args) {
  return absl::FailedPreconditionError(fmt::format(format, std::forward<Args>(args)...));
}

const v1::NodeRecord* AnyoneInACluster(const View& view) {
  for (const v1::Rumor& rumor : view.nodes) {
    if (rumor.node().cluster() != 0) return &rumor.node();
  }
  return nullptr;
}

std::vector<std::string> SilentSeeds(const Founding& facts) {
  std::vector<std::string> silent;
  for (const Founding::Seed& seed : facts.seeds) {
    if (seed.answers == kNoNode) silent.push_back(seed.address);
  }
  return silent;
}

absl::StatusOr<PlannedChange> Found(const Founding& facts, const Founders& founders) {
  std::vector<v1::Member> members;
  for (const auto& [id, node] : founders) {
    if (const std::string obstacle = facts.view.ObstacleTo(*node); !obstacle.empty()) {
      return absl::FailedPreconditionError(obstacle);
    }
    members.push_back(AsMember(*node));
  }
  absl::StatusOr<PlannedLayout> planned = PlanFirstLayout(members, facts.replicas, facts.vnodes);
  if (!planned.ok()) return planned.status();

  // As random as the members' ids, yet two nodes that are told to found at once make one cluster.
  const ClusterId cluster{Hash(planned->layout.SerializeAsString()) | 1};
  v1::Plan plan = DescribeMove(facts.view, v1::Layout(), planned->layout);
  plan.set_description("init");
  plan.mutable_warnings()->Add(planned->warnings.begin(), planned->warnings.end());
  return PlannedChange{FirstRing(cluster, std::move(planned->layout)), std::move(plan)};
}

}  // namespace

uint64_t DigestOfSeeds(std::vector<std::string> seeds) {
  std::ranges::sort(seeds);
  seeds.erase(std::unique(seeds.begin(), seeds.end()), seeds.end());
  return Hash(fmt::format("{}", fmt::join(seeds, ",")));
}

absl::StatusOr<PlannedChange> FoundUnasked(const Founding& facts) {
  const View& view = facts.view;
  const v1::NodeRecord& self = *view.Find(view.self);
  if (facts.seeds.empty() && facts.loopback) return Found(facts, {{view.self, &self}});

  if (const v1::NodeRecord* node = AnyoneInACluster(view)) {
    return Refuse("for the ring of the cluster that {} is in", Printable(node->name()));
  }
  if (facts.seeds.empty()) {
    return Refuse("for a cluster. Restart with --seeds to find one, or found one with: gyre init");
  }
  if (const std::vector<std::string> silent = SilentSeeds(facts); !silent.empty()) {
    return Refuse("for an answer from {}. If there is no cluster yet, do without by: gyre init",
                  ListNames(silent));
  }

  Founders founders;
  for (const Founding::Seed& seed : facts.seeds) founders[seed.answers] = view.Find(seed.answers);
  if (founders.size() < 2) return Refuse("for a cluster, which one seed founds only by: gyre init");
  for (const auto& [id, node] : founders) {
    if (node->seeds() == self.seeds()) continue;
    return Refuse("for a cluster, as {} has other --seeds. Make them equal, or run: gyre init",
                  Printable(node->name()));
  }
  for (const auto& [id, node] : founders) {
    const std::string obstacle = view.ObstacleTo(*node);
    if (!obstacle.empty()) return Refuse("to found a cluster, but {}", obstacle);
  }
  if (const v1::NodeRecord* lowest = founders.begin()->second; lowest != &self) {
    return Refuse("for {} to found the cluster", Printable(lowest->name()));
  }
  if (facts.uptime < kFoundingSilence) {
    return Refuse("a few seconds, to be sure that there is no cluster yet");
  }
  return Found(facts, founders);
}

absl::StatusOr<PlannedChange> FoundOnRequest(const Founding& facts) {
  if (const v1::NodeRecord* node = AnyoneInACluster(facts.view)) {
    return Refuse("{} is in a cluster already. See it with: gyre status", Printable(node->name()));
  }
  Founders founders;
  for (const v1::NodeRecord* node : facts.view.Pending()) founders[NodeId{node->id()}] = node;

  absl::StatusOr<PlannedChange> founded = Found(facts, founders);
  if (const std::vector<std::string> silent = SilentSeeds(facts); founded.ok() && !silent.empty()) {
    founded->plan.add_warnings(
        fmt::format("No answer from {}. If a cluster exists there, this makes a second one.",
                    ListNames(silent)));
  }
  return founded;
}

}  // namespace gyre::topology
