#include "server/topology/view.h"

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "base/text.h"

namespace gyre::topology {
namespace {

const v1::Rumor* FindRumor(const View& view, NodeId node) {
  const auto found = std::ranges::find(view.nodes, Raw(node),
                                       [](const v1::Rumor& rumor) { return rumor.node().id(); });
  return found == view.nodes.end() ? nullptr : &*found;
}

std::string NameIsTaken(const v1::NodeRecord& pending, std::string_view other_address) {
  return fmt::format(
      "the live node at {} is also called {}. Restart the one at {} with another --name",
      Printable(other_address), Printable(pending.name()), Printable(pending.address()));
}

std::string MustReplace(const v1::Member& member, const v1::NodeRecord& pending,
                        std::string_view what) {
  return fmt::format(
      "it has the {0} of member {1} without its data. If that is lost, run: gyre replace {1} {2}",
      what, Printable(member.name()), Printable(pending.name()));
}

}  // namespace

const v1::NodeRecord* View::Find(NodeId node) const {
  const v1::Rumor* rumor = FindRumor(*this, node);
  return rumor == nullptr ? nullptr : &rumor->node();
}

bool View::IsAlive(NodeId node) const {
  const v1::Rumor* rumor = FindRumor(*this, node);
  return rumor != nullptr && rumor->health() == v1::Rumor::ALIVE;
}

std::vector<const v1::NodeRecord*> View::Pending() const {
  std::vector<const v1::NodeRecord*> pending;
  for (const v1::Rumor& rumor : nodes) {
    const NodeId id{rumor.node().id()};
    if (rumor.health() != v1::Rumor::ALIVE) continue;
    if (ring != nullptr && (ring->FindMember(id) != nullptr || ring->WasRemoved(id))) continue;
    pending.push_back(&rumor.node());
  }
  std::ranges::sort(pending, {}, [](const v1::NodeRecord* node) {
    return std::tuple<std::string_view, uint64_t>(node->name(), node->id());
  });
  return pending;
}

const v1::Member* View::MemberNamed(std::string_view name) const {
  // While a node replaces its namesake, the name means the newcomer, which is listed later.
  const v1::Member* found = nullptr;
  for (const v1::Member& member : ring->members()) {
    if (member.name() == name) found = &member;
  }
  return found;
}

std::string View::AddressOf(const v1::Member& member) const {
  const v1::NodeRecord* node = Find(NodeId{member.id()});
  return node == nullptr ? member.address() : node->address();
}

std::string View::ObstacleTo(const v1::NodeRecord& pending) const {
  for (const v1::NodeRecord* other : Pending()) {
    if (other->name() == pending.name() && other->id() != pending.id()) {
      return NameIsTaken(pending, other->address());
    }
  }
  if (ring == nullptr) return "";

  if (const v1::Member* namesake = MemberNamed(pending.name())) {
    const std::string address = AddressOf(*namesake);
    if (!IsAlive(NodeId{namesake->id()}) || address == pending.address()) {
      return MustReplace(*namesake, pending, "name");
    }
    return NameIsTaken(pending, address);
  }
  for (const v1::Member& member : ring->members()) {
    if (AddressOf(member) == pending.address()) return MustReplace(member, pending, "address");
  }
  return "";
}

v1::Member AsMember(const v1::NodeRecord& node) {
  v1::Member member;
  member.set_id(node.id());
  member.set_name(node.name());
  member.set_zone(node.zone());
  member.set_weight(node.weight());
  member.set_address(node.address());
  return member;
}

std::string ListNames(std::span<const std::string> names) {
  std::string list;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) list += i + 1 == names.size() ? " and " : ", ";
    list += Printable(names[i]);
  }
  return list;
}

}  // namespace gyre::topology
