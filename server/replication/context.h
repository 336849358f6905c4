#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "base/units.h"
#include "gyre/v1/link.pb.h"
#include "gyre/v1/report.pb.h"
#include "membership/ring.h"
#include "server/data/evaluate.h"
#include "server/replication/options.h"
#include "server/replication/peers.h"
#include "server/replication/search_queue.h"
#include "server/replication/timekeeper.h"
#include "storage/store.h"

namespace gyre::replication {

// Who awaits a response: this node's router, or another's.
struct Asker {
  Peer* peer;  // Null for this node.
  uint64_t tag;
};

// What the ranges of one lane share: its ring, disk, links and time.
struct Context {
  Context(Options options, Self self, storage::Store& store)
      : options(options), self(self), store(store) {}

  // Who speaks for the range on another node.
  Peer& PeerOf(NodeId node, RangeId range) { return peers.For(node, *ring, range); }
  // This node counts as up.
  bool IsUp(NodeId node, RangeId range);
  bool QuorumIsUp(RangeId range);

  // A message for the caller to fill in, to go with the next flush. The peer must be up.
  v1::RangeMessage& Send(Peer& peer, RangeId range, Ballot ballot, bool can_wait = false);
  // The same, but it leaves only once every change so far is synced. `to` may be this node.
  v1::RangeMessage& SendOnceSynced(NodeId to, RangeId range, Ballot ballot);

  // Reads wait unless this is true, since a few bytes can ask for megabytes.
  bool HasRoomToAnswer(Asker asker) const {
    return read_bytes <= options.queue_bytes && (asker.peer == nullptr || !asker.peer->congested());
  }
  void Answer(Asker asker, v1::Response&& response);

  // Has every replica ticked at that time, or soon after.
  void WakeAt(Instant time) { wake_at = std::min(wake_at, time); }

  data::Subject SubjectOf(RangeId range) const { return {store, range, time.clock()}; }
  bool disk_backed_up() const { return store.backlog_bytes() > options.queue_bytes; }

  const Options options;
  Self self;
  storage::Store& store;
  RingPtr ring;
  Peers peers{options, self};

  Instant now;
  Instant wake_at = Instant::max();
  Timekeeper time;

  struct Held {
    storage::BatchNumber until;
    Peer* to;  // Null for this node.
    v1::RangeMessage message;
  };
  std::deque<Held> held;

  // For this node's router: responses from its own leaders, and a reason to try waiting requests.
  std::vector<v1::Response> answers;
  bool leaders_changed = false;

  // The id of the probes that the next flush sends.
  uint64_t next_probe = 1;
  // The memory of the requests that this node's leaders have taken and not answered.
  size_t waiting_bytes = 0;
  // The values that were read for requests since the last flush.
  size_t read_bytes = 0;
  // The memory of waiting polls, and of the entries that are kept for watchers.
  size_t poll_bytes = 0;
  size_t tail_bytes = 0;
  SearchQueue watch_searches{store};
  // Requests and entries handled since the last tick. Bulk copies give way to them.
  size_t client_work = 0;

  v1::ReplicationReport counters;
};

}  // namespace gyre::replication
