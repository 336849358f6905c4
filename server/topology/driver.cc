#include "server/topology/driver.h"

#include <algorithm>
#include <vector>

#include "membership/phases.h"

namespace gyre::topology {
namespace {

// While a change is under way. Less ends each phase sooner, and costs more writes and reads.
constexpr Duration kPollInterval = 50ms;
// A ring whose proposer died before reading it back takes effect within this time.
constexpr Duration kIdleReadInterval = 1s;
// Mends a report that a late write of an earlier one has overwritten.
constexpr Duration kRepublishInterval = 2s;
// Under load, ranges are not all ready at one instant. Much more would hide a new replica's death.
constexpr Duration kReadinessLifetime = 1s;

}  // namespace

void Driver::Tick(Instant now) {
  now_ = now;
  const RingPtr& ring = replicator_.ring();
  if (ring == nullptr) return;
  if (Raw(ring->epoch()) != readiness_.epoch()) BeginEpoch(*ring);
  if (!ring->stable() && now_ >= next_survey_) {
    Survey();
    if (!publishing_ && now_ >= next_publishing_) Publish();
  }
  Lead(*ring);
}

void Driver::BeginEpoch(const Ring& ring) {
  last_ready_.clear();
  readiness_.Clear();
  readiness_.set_epoch(Raw(ring.epoch()));
  next_publishing_ = Instant::max();
  next_read_ = now_;
  if (ring.proto().change().epoch() != change_epoch_) {
    change_epoch_ = ring.proto().change().epoch();
    bytes_before_change_ = replicator_.Report().bytes_copied();
  }
}

void Driver::Survey() {
  next_survey_ = now_ + kPollInterval;
  for (const RangeId range : replicator_.RangesReadyToAdvance()) last_ready_[range] = now_;
  std::erase_if(last_ready_,
                [&](const auto& ready) { return now_ - ready.second > kReadinessLifetime; });

  google::protobuf::RepeatedField<uint32_t> ranges;
  for (const auto& [range, when] : last_ready_) ranges.Add(Raw(range));
  if (std::ranges::equal(ranges, readiness_.ranges())) return;
  *readiness_.mutable_ranges() = std::move(ranges);
  next_publishing_ = now_;
}

void Driver::Publish() {
  publishing_ = true;
  next_publishing_ = now_ + kRepublishInterval;
  system_range_.Publish(self_, readiness_, [this](const absl::Status& written) {
    publishing_ = false;
    if (!written.ok()) next_publishing_ = now_;
  });
}

void Driver::Lead(const Ring& ring) {
  // A new leader reads at once: its predecessor may have written a ring that nobody has seen.
  if (!replicator_.Serves(ring.system_range())) {
    next_read_ = now_;
    return;
  }
  if (deciding_ || now_ < next_read_) return;

  deciding_ = true;
  next_read_ = now_ + (ring.stable() ? kIdleReadInterval : kPollInterval);
  system_range_.Read(ring.stable() ? std::span<const v1::Member>() : ring.members(),
                     [this](const absl::StatusOr<SystemRange::Reading>& read) {
                       deciding_ = false;
                       if (read.ok()) OnRead(*read);
                     });
}

void Driver::OnRead(const SystemRange::Reading& read) {
  if (read.ring->stable() || CountUnready(*read.ring, read.readiness) > 0) return;
  deciding_ = true;
  // Whatever becomes of the write, the next read tells.
  system_range_.Succeed(read, *AdvanceChange(*read.ring), [this](const absl::Status& written) {
    deciding_ = false;
    if (written.ok()) next_read_ = now_;
  });
}

size_t CountUnready(const Ring& ring, std::span<const v1::Readiness> reports) {
  std::vector<bool> unready(ring.range_count() + 1);
  for (size_t range = 0; range < unready.size(); ++range) {
    unready[range] = ring.PlacementOf(static_cast<RangeId>(range)).moving();
  }
  for (const v1::Readiness& report : reports) {
    if (Epoch{report.epoch()} != ring.epoch()) continue;
    for (const uint32_t range : report.ranges()) {
      if (range < unready.size()) unready[range] = false;
    }
  }
  return std::count(unready.begin(), unready.end(), true);
}

}  // namespace gyre::topology
