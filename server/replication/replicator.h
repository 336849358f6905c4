#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "base/units.h"
#include "gyre/v1/kv.pb.h"
#include "gyre/v1/link.pb.h"
#include "gyre/v1/report.pb.h"
#include "keyspace/gateway.h"
#include "membership/ring.h"
#include "server/replication/lane.h"
#include "server/replication/options.h"
#include "server/replication/outbox.h"
#include "storage/store.h"

namespace gyre::replication {

class Peer;
class Replica;
struct Context;

using keyspace::Done;

// A replica's state at one point among its leader's entries.
struct Snapshot {
  Position position;
  v1::Receipts receipts;
  std::unique_ptr<storage::Cursor> rows;
};

// How one lane is doing, for the first lane to answer for the whole node.
struct Summary {
  RingPtr ring;
  absl::Status verdict;
  bool drained = false;
  bool caught_up = false;
  std::vector<RangeId> ready_to_advance;
  v1::ReplicationReport report;
};

// The latest ring that any lane has written to the store. Null if there is none.
RingPtr StoredRing(const storage::Store& store);

// One node's part in replicating the ranges of one lane. It owns no thread, socket or clock: its
// caller feeds it whatever is ready, then calls Flush once.
class Replicator {
 public:
  // Resumes with the store's ring, if it has one. `boot` is random for each process, and never 0.
  Replicator(Options options, NodeId self, uint64_t boot, storage::Store& store, Lane lane = {});
  ~Replicator();

  // Stores and follows the ring, if it is the first or a later one of the same cluster. It must
  // be decided: founded, or returned by a read of the system range, here or elsewhere. A first ring
  // takes effect only once it is synced.
  void AdoptRing(RingPtr ring);
  const RingPtr& ring() const;  // Null until there is one. Frames bring later ones too.
  Epoch stored_epoch() const;   // Of the latest ring that is synced, or 0.

  // Checks the request, and takes it to the leader of its keys' range, which must be in this
  // lane, waiting out a failover.
  // `done` runs by the request's timeout, and never inside this call. A write without an origin is
  // retried here, and its outcome is DONE, INVALID, NOT_APPLIED or UNKNOWN for the write as a
  // whole.
  void Submit(v1::Request request, Done done);
  // The same, for keys of the system range.
  void SubmitToSystemRange(v1::Request request, Done done);

  struct Reception {
    // The frame came from the running process of the node that it names, and its connection is the
    // one to answer on.
    bool accepted = false;
    // To be sent back on the frame's own connection, which should then be closed.
    std::unique_ptr<v1::Frame> rejection;
  };
  // May move from the frame's contents.
  Reception OnFrame(v1::Frame& frame);
  // The connection to that lane of the peer broke, which spares waiting for silence.
  void OnLinkDown(NodeId peer, uint32_t lane = 0);
  void OnSynced();
  void Tick(Instant now);  // Every kTickInterval.
  // In each turn of the loop, after any Tick and before all else. Only deadlines depend on it.
  void SetClock(std::chrono::system_clock::time_point now);
  void Flush(Outbox& out);

  // Whether the clock is far from that of most other nodes.
  bool clock_astray() const;

  // Not OK once a peer has shown that this data directory is a copy, or was rolled back. The
  // process must then exit.
  const absl::Status& verdict() const;

  // Hands every range over and takes no more. Requests are still served, by forwarding.
  void BeginStop();
  // Nothing is left that could be handed over, no request waits, and all is synced.
  bool drained() const;

  // Whether this node leads the range and has counted a quorum (rule 2).
  bool Serves(RangeId range) const;
  // Whether it is a member, and every range that it votes in has a leader that it is in step with.
  bool CaughtUp() const;
  // The moving ranges that it serves and that need not hold up the ring's phase. In Copying, their
  // new replicas have caught up. In Joint, serving is enough (rule 7).
  std::vector<RangeId> RangesReadyToAdvance() const;
  v1::ReplicationReport Report() const;

  // The verdict, `drained` and the three above cover the other lanes too, as they were last
  // summarized to this one.
  Summary Summarize() const;
  void OnSummary(uint32_t lane, Summary summary);

  // For each of these ranges that this node serves, has all replicas that are in step take a
  // snapshot at one position. Each keeps it under `id` for half a minute.
  void PinSnapshots(uint64_t id, std::span<const RangeId> ranges);
  // Nothing if it has not arrived, or was taken before.
  std::optional<Snapshot> TakeSnapshot(uint64_t id, RangeId range);

  // Both need a range that this node serves.
  //
  // Takes a snapshot now, and gives it once rule 4 holds for it: all of it is committed, and it has
  // every write acknowledged before this call. Nothing if this node's ballot ends first, or no
  // quorum answers in time. `done` runs as for Submit.
  void ReadSnapshot(RangeId range, absl::AnyInvocable<void(std::optional<Snapshot>)> done);
  // Raises the range's seq to `seq`, unless it holds keys. Like a write, that may be lost until a
  // read has shown it. Its watchers are told to list again.
  void Leap(RangeId range, Seq seq);

 private:
  struct Parts;

  void Follow(RingPtr ring);
  void Deliver(Peer& peer, v1::Frame& frame);
  void Deliver(NodeId from, const v1::RangeMessage& message);
  void Confirm(Peer& peer, const v1::Probe& probe);
  void Interrupt(const Peer& peer);
  bool InLane(uint32_t range) const;
  void ReleaseHeld();
  void Pin(uint64_t id, RangeId range);
  Snapshot SnapshotOf(RangeId range) const;
  Replica* ReplicaOf(uint32_t range) const;
  void Prefetch(uint32_t range) const;

  std::unique_ptr<Parts> parts_;  // Behind a pointer, so that their headers stay in this folder.
  Context& context_;
};

}  // namespace gyre::replication
