#include "server/replication/timekeeper.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace gyre::replication {
namespace {

// More lets a wrong clock end keys that much early. Less takes a delayed frame for a wrong clock.
constexpr Duration kTolerance = 2s;

}  // namespace

bool Timekeeper::Near(Offset one, Offset other) {
  return std::abs(Raw(one) - Raw(other)) <= kTolerance / 1ms;
}

void Timekeeper::Tick(Instant now) { steady_ = now.time_since_epoch() / 1ms; }

void Timekeeper::Set(storage::UnixMs own) {
  told_ = own;
  own_ = OffsetOf(own);
  Judge();
}

void Timekeeper::Compare(std::vector<Offset> peers) {
  peers_ = std::move(peers);
  Judge();
}

void Timekeeper::Judge() {
  const auto agrees = [this](Offset peer) { return Near(peer, own_); };
  const bool trusted = 2 * (std::ranges::count_if(peers_, agrees) + 1) > std::ssize(peers_) + 1;
  agreed_ = own_;
  clock_ = {told_, trusted};
  if (trusted) return;

  // Of two in the middle, the later: a deadline that is set from it is never early.
  std::vector<Offset> all = peers_;
  all.push_back(own_);
  std::ranges::sort(all);
  agreed_ = all[all.size() / 2];
  clock_.now = steady_ + Raw(agreed_);
}

}  // namespace gyre::replication
