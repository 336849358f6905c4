#pragma once

namespace gyre::internal {
[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);
}  // namespace gyre::internal

// Ends the process if one of our own invariants is broken, in every build. Never for bad input.
#define GYRE_CHECK(condition) \
  ((condition) ? void() : ::gyre::internal::CheckFailed(#condition, __FILE__, __LINE__))
