#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include <google/protobuf/arena.h>

#include "base/units.h"
#include "gyre/v1/link.pb.h"
#include "membership/ring.h"
#include "server/replication/lane.h"
#include "server/replication/options.h"
#include "server/replication/outbox.h"
#include "server/replication/timekeeper.h"
#include "storage/store.h"

namespace gyre::replication {

// What a node says about itself in every frame.
struct Self {
  NodeId id{};
  uint64_t boot = 0;
  Lane lane;
  storage::BatchNumber synced = 0;
  storage::BatchNumber synced_at_boot = 0;
  Duration disk_wait{};
  bool stopping = false;
  storage::UnixMs clock = 0;
};

// The conversation with one lane of another node, for all ranges together.
//
// It turns frames that may be lost, repeated or reordered into messages that arrive in order and at
// most once. Where any went missing, both ends are told, and start their ranges afresh. So no
// message needs a timer or an acknowledgement of its own.
class Peer {
 public:
  // The last of the peer's processes that this node heard, and how far its disk had come.
  struct Sighting {
    uint64_t boot = 0;
    storage::BatchNumber synced = 0;
  };

  // All three must outlive the peer. Frames are built in the arena, and not used after a flush.
  Peer(NodeId id, uint32_t lane, const Options& options, const Self& self,
       google::protobuf::Arena& arena, Sighting sighting);

  NodeId id() const { return id_; }
  const Sighting& sighting() const { return sighting_; }

  // It has lately answered our frames, so the link works in both directions.
  bool up() const { return up_; }
  // It has sent a frame since we did.
  bool calling() const { return calling_; }
  // It has not yet taken much of what was sent, and should be spared whatever can wait.
  bool congested() const { return untaken_bytes_ > options_.queue_bytes; }
  bool stopping() const { return stopping_; }
  Duration disk_wait() const { return disk_wait_; }
  // It has been well for long enough to be handed back the ranges that prefer it.
  bool settled(Instant now) const { return up_ && now >= settled_at_; }

  enum class Identity {
    kGenuine,
    kUndecided,   // A new process, while the last one may still be running.
    kRolledBack,  // Its disk has fewer batches than we have seen it sync.
    kClone,       // The last process has answered since this one appeared.
  };
  // For a process other than the last one, whose disk is not behind.
  Identity IdentifyNewProcess(uint64_t boot);

  struct Arrival {
    bool interrupted = false;  // The peer came or went, or messages were lost before this frame.
    bool deliver = false;      // The frame's contents are the next in order.
  };
  // For a genuine frame, after its ring has been adopted: `epoch` is ours.
  Arrival Receive(const v1::Frame& frame, Epoch epoch, Instant now);

  // Both are true if the peer was up until now.
  bool OnLinkDown();
  bool CheckSilence(Instant now);

  // The frame that the next Flush sends, with room for about `bytes` more. Needs `up()`.
  v1::Frame& Outgoing(size_t bytes = 0, bool can_wait = false);
  // Counts bytes that went into that frame before their size was known.
  void AddToOutgoing(size_t bytes);
  // Sends what is waiting, or a heartbeat if one is due.
  void Flush(const Ring& ring, Instant now, Outbox& out);

  // Bytes of catch-up that it has not finished with. An interruption clears it.
  size_t part_bytes_in_flight = 0;
  // As of its latest frame.
  Timekeeper::Offset clock_offset{};

 private:
  void Meet(uint64_t boot);
  bool OnEcho(uint64_t echo, Instant now);
  bool GoDown();
  void Stamp(v1::Frame& frame, const Ring& ring);

  const NodeId id_;
  const uint32_t lane_;
  const Options& options_;
  const Self& self_;
  google::protobuf::Arena& arena_;

  Sighting sighting_;
  uint64_t rival_boot_ = 0;
  uint64_t sent_before_rival_ = 0;

  bool up_ = false;
  bool calling_ = false;
  bool stopping_ = false;
  Duration disk_wait_{};
  Instant heard_at_;
  Instant settled_at_;
  Instant heartbeat_at_;

  uint64_t sent_ = 0;
  uint64_t echoed_ = 0;
  uint64_t received_ = 0;
  uint64_t our_losses_ = 0;
  uint64_t their_losses_ = 0;
  Epoch their_epoch_{};
  Epoch epoch_sent_{};

  std::deque<size_t> untaken_;  // The sizes of the frames after `echoed_`, while up.
  size_t untaken_bytes_ = 0;

  struct Pending {
    v1::Frame* frame;
    size_t bytes;
  };
  std::vector<Pending> pending_;
};

}  // namespace gyre::replication
