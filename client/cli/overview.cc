#include "client/cli/overview.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "base/text.h"

namespace gyre::cli {

absl::StatusOr<Overview> Overview::Of(absl::StatusOr<v1::ClusterStatus> status) {
  if (!status.ok()) return status.status();
  if (!status->has_ring()) {
    return absl::FailedPreconditionError(
        "this node belongs to no cluster yet. To see what it waits for, run: gyre status");
  }
  absl::StatusOr<RingPtr> ring = Ring::Create(status->ring());
  if (!ring.ok()) return ring.status();
  status->mutable_leaders()->Resize((*ring)->range_count() + 1, 0);
  return Overview(*std::move(status), *std::move(ring));
}

RangeView Overview::View(RangeId range) const {
  const size_t slots = kTokenCount / ring_->range_count();
  RangeView view{.range = Raw(range),
                 .first_slot = Raw(range) * slots,
                 .last_slot = (Raw(range) + 1) * slots - 1};
  const Placement& placement = ring_->PlacementOf(range);
  for (const NodeId node : placement.current) view.replicas.push_back(NameOf(node));
  for (const NodeId node : placement.next) view.next.push_back(NameOf(node));
  if (const NodeId leader{status_.leaders(Raw(range))}; leader != kNoNode) {
    view.leader = NameOf(leader);
  }
  return view;
}

std::vector<RangeView> Overview::ViewAll() const {
  std::vector<RangeView> views;
  views.reserve(ring_->range_count());
  for (size_t i = 0; i < ring_->range_count(); ++i) views.push_back(View(static_cast<RangeId>(i)));
  return views;
}

size_t Overview::LeaderlessRanges() const {
  return std::count(status_.leaders().begin(), status_.leaders().end() - 1, 0);
}

std::string Overview::NameOf(NodeId node) const {
  const v1::Member* member = ring_->FindMember(node);
  return member != nullptr ? member->name() : fmt::format("{:016x}", Raw(node));
}

bool Serves(const v1::ClusterStatus& status) {
  return status.has_ring() && std::ranges::count(status.leaders(), 0) == 0;
}

std::string StateOf(const v1::NodeStatus& node) {
  return absl::AsciiStrToLower(v1::NodeStatus::State_Name(node.state()));
}

std::string JoinNames(const std::vector<std::string>& names, std::string_view separator) {
  std::string text;
  for (const std::string& name : names) {
    if (!text.empty()) text += separator;
    text += Printable(name);
  }
  return text;
}

std::vector<std::string> MembersDown(const v1::ClusterStatus& status) {
  std::vector<std::string> names;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (!node.up() && node.state() != v1::NodeStatus::PENDING) names.push_back(node.name());
  }
  return names;
}

std::vector<std::string> NodesWaiting(const v1::ClusterStatus& status) {
  std::vector<std::string> names;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.up() && node.state() == v1::NodeStatus::PENDING && node.note().empty()) {
      names.push_back(node.name());
    }
  }
  return names;
}

}  // namespace gyre::cli
