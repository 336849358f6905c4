#pragma once

#include <cstddef>

#include "base/units.h"

namespace gyre::replication {

// How often the state machines want to be told the time.
inline constexpr Duration kTickInterval = 10ms;

// No promise depends on these. The defaults ship; the simulator shrinks them to reach rare paths.
struct Options {
  // A peer that has not answered for this long is down. More rides out longer pauses, and makes
  // requests wait longer for a leader that froze.
  Duration silence = 1s;
  // How long a preferred leader must be back before it leads again. More spreads load later.
  Duration settling = 1s;
  // The same, for one that fell silent or whose disk stalled, and so may well do it again.
  Duration probation = 10s;
  // A disk that takes this long over a batch has stalled. More tolerates slower disks as leaders.
  Duration disk_stall = 400ms;

  // Clients whose results a range keeps. More costs memory; fewer ends more retries as unknown.
  size_t clients_per_range = 256;
  // The same for the size of those results, all of which must fit in one frame.
  size_t receipt_bytes = 8 * kMiB;

  // The size at which a catch-up is cut into parts. More stalls the loop and the link for longer.
  size_t part_bytes = 1 * kMiB;
  // The bound on each queue: requests in flight, unsynced writes, frames that a peer has not taken,
  // changed keys staged for a range. More absorbs larger bursts, and costs memory.
  size_t queue_bytes = 64 * kMiB;
};

}  // namespace gyre::replication
