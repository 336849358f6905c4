#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gyre/v1/gossip.pb.h"
#include "gyre/v1/link.pb.h"
#include "tests/sim/harness/world.h"

namespace gyre::sim {

class Machine;

// What happens to every frame and datagram. The last three are chances, in percent.
struct Weather {
  Duration latency = 200us;
  int loss = 0;
  int duplication = 0;
  int straggling = 0;  // Arriving up to a second late, behind others that left after it.
};

bool Carries(const v1::Frame& frame, v1::RangeMessage::KindCase kind);

// Carries frames and gossip between machines. It is harsher than TCP, as link.proto allows.
class Network {
 public:
  // One direction between two machines.
  struct Path {
    int cuts = 0;         // While there are any, nothing gets through and nobody is told.
    int loss = 0;         // In percent, on top of the weather's.
    Duration clear_at{};  // Nothing arrives earlier, but all of it arrives, in order.
  };

  enum class Fate { kDeliver, kDrop, kHold };
  using Filter = std::function<Fate(Machine& from, Machine& to, const v1::Frame& frame)>;

  Network(World& world, Weather weather) : weather(weather), world_(world) {}

  // The address means this machine from now on.
  void Attach(std::string address, Machine& machine);
  void Detach(const std::string& address) { addresses_.erase(address); }
  Machine* Find(std::string_view address) const;  // Null if there is none.

  void Send(Machine& from, Machine& to, const v1::Frame& frame);
  void Gossip(Machine& from, std::string_view address, const v1::GossipMessage& message);
  // `to` learns that its connection to the node on `from` broke, after all that was sent on it.
  void HangUp(Machine& from, Machine& to);

  Path& path(const Machine& from, const Machine& to) { return paths_[{&from, &to}]; }
  void Cut(const Machine& one, const Machine& other);  // In both directions.
  void Heal();                                         // Every path.

  // Sends the frames that the filter held, in order, without asking it again.
  void ReleaseHeld();

  Weather weather;
  Filter filter;  // If set, sees each frame as it leaves.

 private:
  struct Held {
    Machine* from;
    Machine* to;
    v1::Frame frame;
  };

  void Transmit(Machine& from, Machine& to, const v1::Frame& frame);
  int Copies(const Path& path);
  Duration InOrder(Path& path);
  Duration Delay(Path& path);

  World& world_;
  std::map<std::string, Machine*, std::less<>> addresses_;
  std::map<std::pair<const Machine*, const Machine*>, Path> paths_;
  std::vector<Held> held_;
};

}  // namespace gyre::sim
