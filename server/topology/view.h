#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/v1/gossip.pb.h"
#include "membership/ring.h"

namespace gyre::topology {

// The cluster as one node saw it at one moment. A value, so it may go to another thread.
struct View {
  NodeId self{};
  RingPtr ring;                  // Null while there is no cluster.
  std::vector<v1::Rumor> nodes;  // Itself too, and the dead.

  const v1::NodeRecord* Find(NodeId node) const;  // Null if gossip has not brought it.
  bool IsAlive(NodeId node) const;                // And not even suspected.

  // The nodes that are alive, and neither members nor removed, by name.
  std::vector<const v1::NodeRecord*> Pending() const;

  // These need a ring.
  const v1::Member* MemberNamed(std::string_view name) const;
  std::string AddressOf(const v1::Member& member) const;  // The latest that is known.

  // Why a pending node cannot simply be joined, and what to do about it. Empty if it can.
  std::string ObstacleTo(const v1::NodeRecord& pending) const;
};

v1::Member AsMember(const v1::NodeRecord& node);

// "n1", "n1 and n2", "n1, n2 and n3". Made printable.
std::string ListNames(std::span<const std::string> names);

}  // namespace gyre::topology
