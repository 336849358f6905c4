#pragma once

#include <cstdint>
#include <deque>

#include "server/replication/context.h"
#include "server/replication/replica.h"

namespace gyre::replication {

// Has a lane's leaders delete the expired keys that nobody reads.
//
// There is no index of deadlines, which would double the cost of a write and grow with each
// renewal. A range knows only its first deadline, and is passed over once that has come. Passes
// are slow while they find little, and speed up with what they find.
class Sweeper {
 public:
  Sweeper(Context& context, const Replicas& replicas) : context_(context), replicas_(replicas) {}

  void Review();  // A few times a second.
  void Tick();

 private:
  Context& context_;
  const Replicas& replicas_;
  std::deque<RangeId> due_;
  int64_t credit_ = 0;  // In small rows. A large one overdraws it.
};

}  // namespace gyre::replication
