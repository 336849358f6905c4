#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "base/units.h"
#include "gyre/v1/topology.pb.h"
#include "membership/ring.h"
#include "server/replication/replicator.h"
#include "server/topology/system_range.h"

namespace gyre::topology {

// Rule 7: carries a change through its phases. Every node publishes which of the ranges that it
// leads are ready, and whichever node leads the system range writes the next ring once all are.
// All that it needs is in the system range, so a change outlives any node.
class Driver {
 public:
  Driver(NodeId self, replication::Replicator& replicator, SystemRange& system_range)
      : self_(self), replicator_(replicator), system_range_(system_range) {}

  void Tick(Instant now);

  const v1::Readiness& readiness() const { return readiness_; }
  // The replicator's count of copied bytes, when this process learned of the latest change.
  uint64_t bytes_before_change() const { return bytes_before_change_; }

 private:
  void BeginEpoch(const Ring& ring);
  void Survey();
  void Publish();
  void Lead(const Ring& ring);
  void OnRead(const SystemRange::Reading& read);

  NodeId self_;
  replication::Replicator& replicator_;
  SystemRange& system_range_;
  Instant now_;

  uint64_t change_epoch_ = 0;
  uint64_t bytes_before_change_ = 0;

  std::map<RangeId, Instant> last_ready_;
  v1::Readiness readiness_;
  Instant next_survey_;
  Instant next_publishing_ = Instant::max();
  bool publishing_ = false;

  Instant next_read_;
  bool deciding_ = false;
};

// The ring's moving ranges that no report of its very epoch calls ready, the system range included.
size_t CountUnready(const Ring& ring, std::span<const v1::Readiness> reports);

}  // namespace gyre::topology
