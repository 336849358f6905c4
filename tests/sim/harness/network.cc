#include "tests/sim/harness/network.h"

#include <algorithm>
#include <memory>

#include "tests/sim/harness/describe.h"
#include "tests/sim/harness/machine.h"

namespace gyre::sim {

bool Carries(const v1::Frame& frame, v1::RangeMessage::KindCase kind) {
  return std::ranges::count(frame.messages(), kind, &v1::RangeMessage::kind_case) > 0;
}

void Network::Attach(std::string address, Machine& machine) {
  addresses_[std::move(address)] = &machine;
}

Machine* Network::Find(std::string_view address) const {
  const auto found = addresses_.find(address);
  return found == addresses_.end() ? nullptr : found->second;
}

void Network::Send(Machine& from, Machine& to, const v1::Frame& frame) {
  const Fate fate = filter ? filter(from, to, frame) : Fate::kDeliver;
  if (fate == Fate::kDeliver) Transmit(from, to, frame);
  if (fate == Fate::kHold) held_.push_back({&from, &to, frame});
}

void Network::ReleaseHeld() {
  for (const Held& held : std::exchange(held_, {})) Transmit(*held.from, *held.to, held.frame);
}

void Network::Transmit(Machine& from, Machine& to, const v1::Frame& frame) {
  Path& way = path(from, to);
  const int copies = Copies(way);
  if (const std::string text = world_.tracing() ? Describe(frame) : ""; !text.empty()) {
    world_.Trace("{} sends {} #{}{}:{}", from.name(), to.name(), frame.number(),
                 copies == 0 ? " (lost)" : "", text);
  }
  for (int copy = 0; copy < copies; ++copy) {
    world_.After(Delay(way), [&from, &to, frame = std::make_unique<v1::Frame>(frame)]() mutable {
      to.Receive(from, std::move(frame));
    });
  }
}

void Network::Gossip(Machine& from, std::string_view address, const v1::GossipMessage& message) {
  Machine* to = Find(address);
  if (to == nullptr) return;
  Path& way = path(from, *to);
  for (int copies = Copies(way); copies > 0; --copies) {
    world_.After(Delay(way), [to, message = v1::GossipMessage(message)]() mutable {
      to->Post([message = std::move(message)](Node& node) { node.OnGossip(message); });
    });
  }
}

void Network::HangUp(Machine& from, Machine& to) {
  Path& way = path(from, to);
  if (way.cuts > 0) return;
  world_.After(InOrder(way), [&from, &to] { to.OnHungUp(from); });
}

void Network::Cut(const Machine& one, const Machine& other) {
  ++path(one, other).cuts;
  ++path(other, one).cuts;
}

void Network::Heal() {
  for (auto& [ends, way] : paths_) way = {.clear_at = way.clear_at};
}

int Network::Copies(const Path& path) {
  if (path.cuts > 0 || world_.random().Percent(weather.loss + path.loss)) return 0;
  return world_.random().Percent(weather.duplication) ? 2 : 1;
}

Duration Network::InOrder(Path& path) {
  path.clear_at = std::max(path.clear_at, world_.now() + world_.random().Around(weather.latency));
  return path.clear_at - world_.now();
}

Duration Network::Delay(Path& path) {
  Random& random = world_.random();
  if (!random.Percent(weather.straggling)) return InOrder(path);
  return random.UpTo(random.OneOf<Duration>({10ms, 100ms, 1s}));
}

}  // namespace gyre::sim
