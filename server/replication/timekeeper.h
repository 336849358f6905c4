#pragma once

#include <cstdint>
#include <vector>

#include "base/units.h"
#include "server/data/clock.h"

namespace gyre::replication {

// Holds this node's clock against its peers', so that one wrong clock ends no key early.
class Timekeeper {
 public:
  // A node's clock, less our steady one. A peer's stays true however our own clock jumps.
  enum class Offset : int64_t {};

  // Our own while most clocks agree with it, and otherwise their median, in doubt.
  const data::Clock& clock() const { return clock_; }
  // Whether we are the odd one out, and whether a peer is not.
  bool astray() const { return !Agrees(own_); }
  bool Agrees(Offset peer) const { return Near(peer, agreed_); }

  Offset OffsetOf(storage::UnixMs peers_clock) const { return Offset{peers_clock - steady_}; }

  void Tick(Instant now);
  void Set(storage::UnixMs own);
  void Compare(std::vector<Offset> peers);  // One for each node that is up.

 private:
  static bool Near(Offset one, Offset other);
  void Judge();

  int64_t steady_ = 0;  // In milliseconds.
  std::vector<Offset> peers_;
  storage::UnixMs told_ = 0;  // Our clock, when it was last read.
  Offset own_{};
  Offset agreed_{};
  data::Clock clock_;
};

}  // namespace gyre::replication
