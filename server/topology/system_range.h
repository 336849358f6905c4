#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "gyre/v1/topology.pb.h"
#include "membership/ring.h"
#include "server/replication/replicator.h"

namespace gyre::topology {

// The keys of the system range, where the next ring is decided, as any node reads and writes them.
// Every call needs the replicator to have a ring, and answers from a later Tick.
class SystemRange {
 public:
  struct Reading {
    RingPtr ring;
    uint64_t revision = 0;  // 0 for the founding ring, which was never written.
    std::vector<v1::Readiness> readiness;
  };

  using ReadDone = absl::AnyInvocable<void(absl::StatusOr<Reading>)>;
  // Aborted if the write was not applied, and Unknown if it may have been.
  using WriteDone = absl::AnyInvocable<void(absl::Status)>;

  explicit SystemRange(replication::Replicator& replicator) : replicator_(replicator) {}

  void Tick();

  // Reads the ring and what these members have published, or is Aborted. It also has the replicator
  // adopt that ring: only a read shows that a ring is decided.
  void Read(std::span<const v1::Member> publishers, ReadDone done);

  // Writes the next ring, unless another has followed the one that was read.
  void Succeed(const Reading& read, const Ring& next, WriteDone done);

  void Publish(NodeId self, const v1::Readiness& readiness, WriteDone done);

 private:
  void Submit(v1::Request request, replication::Done done);
  void Write(v1::Request request, WriteDone done);
  absl::StatusOr<Reading> Interpret(const v1::Response& response);

  replication::Replicator& replicator_;
  // Held until Tick, because a ring must not change in the middle of one of the replicator's steps.
  std::vector<std::pair<replication::Done, v1::Response>> answered_;
};

}  // namespace gyre::topology
