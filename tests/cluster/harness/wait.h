#pragma once

#include <thread>

#include <absl/functional/function_ref.h>

#include "base/units.h"

namespace gyre::harness {

// How long a test waits for anything. Only a failing test gets that far, even on a busy machine.
inline constexpr std::chrono::seconds kPatience = 120s;

inline Instant Now() { return std::chrono::steady_clock::now(); }

// Whether the condition came to hold before patience ran out.
[[nodiscard]] inline bool Eventually(absl::FunctionRef<bool()> condition,
                                     Duration patience = kPatience) {
  const Instant deadline = Now() + patience;
  while (!condition()) {
    if (Now() > deadline) return false;
    std::this_thread::sleep_for(25ms);
  }
  return true;
}

}  // namespace gyre::harness
