#include "server/replication/peer.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace gyre::replication {
namespace {

constexpr int kHeartbeatsPerSilence = 10;

// Frames are cut at this size, so that the receiver hears from us while a burst arrives.
constexpr size_t kFrameBytes = 1 * kMiB;
constexpr size_t kMessageOverhead = 64;

}  // namespace

Peer::Peer(NodeId id, uint32_t lane, const Options& options, const Self& self,
           google::protobuf::Arena& arena, Sighting sighting)
    : id_(id), lane_(lane), options_(options), self_(self), arena_(arena), sighting_(sighting) {}

Peer::Identity Peer::IdentifyNewProcess(uint64_t boot) {
  if (!up_) return Identity::kGenuine;

  if (boot != rival_boot_) {
    rival_boot_ = boot;
    sent_before_rival_ = sent_;
  }
  return echoed_ > sent_before_rival_ ? Identity::kClone : Identity::kUndecided;
}

Peer::Arrival Peer::Receive(const v1::Frame& frame, Epoch epoch, Instant now) {
  if (frame.boot() != sighting_.boot) Meet(frame.boot());
  if (frame.number() <= received_) return {};
  const bool gap = frame.number() != received_ + 1;
  received_ = frame.number();
  calling_ = true;

  sighting_.synced = frame.synced();
  their_epoch_ = Epoch{frame.epoch()};
  stopping_ = frame.stopping();
  disk_wait_ = std::chrono::milliseconds(frame.disk_wait_ms());
  if (disk_wait_ > options_.disk_stall) settled_at_ = now + options_.probation;

  // It does not know this process yet.
  if (frame.to_boot() != self_.boot) {
    heartbeat_at_ = now;
    return {};
  }

  const bool returned = OnEcho(frame.echo(), now);
  if (!up_) return {};

  // Rule 8, fencing: what was said under a ring that we lack is as good as lost.
  const bool fenced = their_epoch_ > epoch;
  const bool we_lost = returned || gap || fenced;
  const bool they_lost = frame.losses() > their_losses_;
  their_losses_ = frame.losses();
  if (we_lost) {
    ++our_losses_;
    heartbeat_at_ = now;
  }
  if (we_lost || they_lost) {
    epoch_sent_ = {};
    part_bytes_in_flight = 0;
  }
  return {.interrupted = we_lost || they_lost, .deliver = !fenced};
}

void Peer::Meet(uint64_t boot) {
  GYRE_CHECK(!up_);
  sighting_.boot = boot;
  received_ = 0;
  their_losses_ = 0;
  // Whatever made the last process fall silent ended with it.
  settled_at_ = {};
}

// True if that brings the peer up.
bool Peer::OnEcho(uint64_t echo, Instant now) {
  if (echo <= echoed_ || echo > sent_) return false;
  echoed_ = echo;
  heard_at_ = now;
  for (; untaken_.size() > sent_ - echoed_; untaken_.pop_front())
    untaken_bytes_ -= untaken_.front();
  if (up_) return false;

  up_ = true;
  const bool fell_silent = settled_at_ == Instant::max();
  settled_at_ =
      std::max(fell_silent ? now + options_.probation : settled_at_, now + options_.settling);
  return true;
}

bool Peer::OnLinkDown() {
  // Answers that are still on their way prove nothing about the link from here on.
  echoed_ = sent_;
  return GoDown();
}

bool Peer::CheckSilence(Instant now) {
  if (!up_ || now - heard_at_ <= options_.silence) return false;
  settled_at_ = Instant::max();
  return GoDown();
}

bool Peer::GoDown() {
  pending_.clear();
  untaken_.clear();
  untaken_bytes_ = 0;
  heartbeat_at_ = {};
  return std::exchange(up_, false);
}

v1::Frame& Peer::Outgoing(size_t bytes, bool can_wait) {
  GYRE_CHECK(up_);
  bytes += kMessageOverhead;
  if (pending_.empty() || pending_.back().bytes + bytes > kFrameBytes) {
    pending_.push_back({google::protobuf::Arena::CreateMessage<v1::Frame>(&arena_), 0});
    pending_.back().frame->set_can_wait(true);
  }
  if (!can_wait) pending_.back().frame->clear_can_wait();
  AddToOutgoing(bytes);
  return *pending_.back().frame;
}

void Peer::AddToOutgoing(size_t bytes) {
  pending_.back().bytes += bytes;
  untaken_bytes_ += bytes;
}

void Peer::Flush(const Ring& ring, Instant now, Outbox& out) {
  const bool lacks_ring = up_ && std::max(their_epoch_, epoch_sent_) < ring.epoch();
  if (pending_.empty()) {
    if (now < heartbeat_at_ && !lacks_ring) return;
    pending_.push_back({google::protobuf::Arena::CreateMessage<v1::Frame>(&arena_), 0});
  }
  if (lacks_ring) {
    *pending_.front().frame->mutable_ring() = ring.proto();
    epoch_sent_ = ring.epoch();
  }
  for (const auto& [frame, bytes] : pending_) {
    Stamp(*frame, ring);
    out.Send(id_, *frame);
    if (up_) untaken_.push_back(bytes);
  }
  pending_.clear();
  calling_ = false;
  heartbeat_at_ = now + options_.silence / kHeartbeatsPerSilence;
}

void Peer::Stamp(v1::Frame& frame, const Ring& ring) {
  frame.set_cluster(Raw(ring.cluster()));
  frame.set_from(Raw(self_.id));
  frame.set_to(Raw(id_));
  frame.set_boot(self_.boot);
  frame.set_to_boot(sighting_.boot);
  frame.set_lanes(self_.lane.count);
  frame.set_lane(self_.lane.index);
  frame.set_to_lane(lane_);
  frame.set_number(++sent_);
  frame.set_echo(received_);
  frame.set_losses(our_losses_);
  frame.set_epoch(Raw(ring.epoch()));
  frame.set_synced(self_.synced);
  frame.set_synced_at_boot(self_.synced_at_boot);
  frame.set_disk_wait_ms(static_cast<uint32_t>(self_.disk_wait / 1ms));
  frame.set_stopping(self_.stopping);
  frame.set_clock_ms(self_.clock);
}

}  // namespace gyre::replication
