#include "server/replication/sweeper.h"

#include <algorithm>

namespace gyre::replication {
namespace {

// More frees space sooner where few keys have expired, and costs such a node more of its time.
constexpr int64_t kRowsPerTick = 300;
// Sweeping runs at full speed once about one key in this many has expired.
constexpr int64_t kRowsPerExpiry = 10;
constexpr int64_t kMostRowsPerTick = 2'000;
constexpr int64_t kSeekCost = 50;

}  // namespace

void Sweeper::Review() {
  const data::Clock& clock = context_.time.clock();
  if (!due_.empty() || !clock.trusted) return;
  for (size_t index = 0; index < replicas_.size(); ++index) {
    const auto range = static_cast<RangeId>(index);
    if (replicas_[index] == nullptr || replicas_[index]->leading() == nullptr) continue;
    if (context_.store.first_deadline(range) <= clock.now) due_.push_back(range);
  }
}

void Sweeper::Tick() {
  int64_t left = std::min(credit_ + kRowsPerTick, kMostRowsPerTick);
  int64_t earned = 0;
  while (left > 0 && !due_.empty()) {
    Replica* replica = replicas_[Raw(due_.front())].get();
    Leader* leader = replica == nullptr ? nullptr : replica->leading();
    const Leader::Swept swept = leader == nullptr ? Leader::Swept() : leader->Sweep(left);
    left -= static_cast<int64_t>(swept.rows) + kSeekCost;
    earned += static_cast<int64_t>(swept.expired) * kRowsPerExpiry;
    if (!swept.more) due_.pop_front();
  }
  credit_ = left + earned;
}

}  // namespace gyre::replication
