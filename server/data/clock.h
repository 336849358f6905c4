#pragma once

#include "storage/value.h"

namespace gyre::data {

// The time of day, which only deadlines depend on.
struct Clock {
  storage::UnixMs now = 0;
  // If not, this node's peers disagree with it, and nothing may expire.
  bool trusted = true;

  bool HasExpired(const storage::Value& value) const { return trusted && value.EndsBy(now); }
};

}  // namespace gyre::data
