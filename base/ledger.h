#pragma once

#include <algorithm>
#include <cstdint>

#include <absl/container/inlined_vector.h>

#include "base/check.h"

namespace gyre {

// What an originator (the SDK, or a node for its Redis and plain gRPC clients) knows about its
// writes to one range. Its numbers go into every attempt, so that a retry applies once.
class Ledger {
 public:
  // Numbers a new write. It is awaited until Close.
  uint64_t Open() { return awaited_.emplace_back(++last_number_); }

  // No attempt of this write will be sent or heeded again.
  void Close(uint64_t number) {
    const auto found = std::ranges::lower_bound(awaited_, number);
    GYRE_CHECK(found != awaited_.end() && *found == number);
    awaited_.erase(found);
  }

  // The range may forget the results of all writes below this one. Needs an open write.
  uint64_t lowest_awaited() const { return awaited_.front(); }

  // The highest seq of the range that is known to be committed.
  uint64_t mark() const { return mark_; }
  void RaiseMark(uint64_t committed) { mark_ = std::max(mark_, committed); }

 private:
  absl::InlinedVector<uint64_t, 3> awaited_;  // Ascending.
  uint64_t last_number_ = 0;
  uint64_t mark_ = 0;
};

}  // namespace gyre
