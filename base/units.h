#pragma once

#include <chrono>
#include <cstddef>
#include <type_traits>

namespace gyre {

using namespace std::chrono_literals;

// State machines are told the time. Only differences between instants mean anything.
using Instant = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kGiB = 1024 * kMiB;

// The number behind a typed identifier, for the wire, the disk or an index.
template <typename Id>
constexpr std::underlying_type_t<Id> Raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

}  // namespace gyre
