#pragma once

#include <cstdint>

namespace gyre {

enum class ClusterId : uint64_t {};  // Random, chosen at founding. Never 0.
enum class NodeId : uint64_t {};     // Random, kept in the node's data directory.
enum class Token : uint16_t {};      // A key's place on the ring: its Redis Cluster slot.
enum class RangeId : uint16_t {};    // One of the ring's equal arcs, counted clockwise.
enum class Epoch : uint64_t {};      // Orders the rings of a cluster. The highest wins.

inline constexpr NodeId kNoNode{};

}  // namespace gyre
