#pragma once

#include <algorithm>

#include "base/units.h"

namespace gyre::sdk {

// `first`, doubled so many times, but no more than `limit`.
inline Duration Doubled(Duration first, int times, Duration limit) {
  for (; times > 0 && first < limit; --times) first *= 2;
  return std::min(first, limit);
}

}  // namespace gyre::sdk
