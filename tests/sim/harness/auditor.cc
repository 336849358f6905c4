#include "tests/sim/harness/auditor.h"

#include <algorithm>
#include <functional>

#include "tests/sim/harness/describe.h"

namespace gyre::sim {
namespace {

using Message = v1::RangeMessage;

Auditor::Watch::Range Look(const Auditor::Watch& watch, RangeId range) {
  const storage::RangeState& state = watch.store->state(range);
  return {state.promised, state.position, state.committed, watch.node->replicator().Serves(range)};
}

// Counts for itself, since Placement::HasQuorum is under test.
bool OnQuorum(const Ring& ring, RangeId range, const std::function<bool(NodeId)>& holds) {
  const auto on_most_of = [&](const NodeList& nodes) {
    return std::ranges::count_if(nodes, holds) > std::ssize(nodes) / 2;
  };
  const Placement& placement = ring.PlacementOf(range);
  const bool joint = ring.proto().phase() == v1::Ring::JOINT && placement.moving();
  return on_most_of(placement.current) && (!joint || on_most_of(placement.next));
}

// True if the key was new, or had this value already.
template <typename Map>
bool Agrees(Map& map, const typename Map::key_type& key, typename Map::mapped_type value) {
  return map.try_emplace(key, value).first->second == value;
}

}  // namespace

uint64_t DigestOf(storage::Store& store, RangeId range) {
  const std::hash<std::string_view> hash;
  uint64_t digest = hash(store.state(range).receipts.Encode().SerializeAsString());
  for (const auto rows = store.Scan(range, {}); rows->Valid(); rows->Next()) {
    digest = (digest * 31 + hash(rows->key())) * 31 + hash(rows->value());
  }
  return digest;
}

void Auditor::Fail(const Watch& watch, RangeId range, std::string_view what) {
  const Watch::Range now = Look(watch, range);
  world_.Fail(fmt::format("range {} on {} (promised {}, position {}, committed {}) {}", Raw(range),
                          watch.name, Describe(now.promised), Describe(now.position), now.committed,
                          what));
}

// ---- State ----

Auditor::Watch Auditor::OnStart(std::string name, Node& node, storage::Store& store) {
  Watch watch{std::move(name), &node, &store};
  if (node.replicator().stored_epoch() < synced_epochs_[node.id()]) {
    world_.Fail(watch.name + " has forgotten a ring that it followed before its last sync");
  }
  OnTurn(watch);
  return watch;
}

void Auditor::OnTurn(Watch& watch) {
  const RingPtr& ring = watch.node->replicator().ring();
  if (ring == nullptr) return;
  if (ring != watch.ring) {
    world_.Trace("{} follows ring {}", watch.name, Raw(ring->epoch()));
    CheckRing(ring);
    watch.ring = ring;
    watch.audited.assign(ring->range_count() + 1, std::nullopt);
  }
  for (size_t index = 0; index < watch.audited.size(); ++index) {
    const auto range = static_cast<RangeId>(index);
    const Watch::Range now = Look(watch, range);
    if (watch.audited[index] == now || !watch.store->readable(range)) continue;
    CheckRange(watch, range, now);
    watch.audited[index] = now;
  }
}

void Auditor::CheckRange(const Watch& watch, RangeId range, const Watch::Range& now) {
  world_.Trace("{} has r{} promised {} position {} committed {}{}", watch.name, Raw(range),
               Describe(now.promised), Describe(now.position), now.committed,
               now.serving ? ", serving" : "");
  if (now.committed > now.position.seq) Fail(watch, range, "has committed more than it holds");
  if (now.promised < now.position.ballot) Fail(watch, range, "holds a ballot above its promise");

  const Ballot ballot = now.position.ballot;
  const bool fenced = ballot.epoch < watch.ring->PlacementOf(range).since;
  const auto promised = [&](NodeId node) { return pasts_[range].synced_promises[node] >= ballot; };
  if (ballot.node == watch.node->id() && !fenced && !OnQuorum(*watch.ring, range, promised)) {
    Fail(watch, range, "took over without the synced promises of a quorum");
  }
  const std::optional<Watch::Range>& before = watch.audited[Raw(range)];
  if (fenced && before && before->position != now.position) {
    Fail(watch, range, "took a write under a ballot that its ring has fenced");
  }
  if (fenced && now.serving) {
    Fail(watch, range, "serves under a ballot that its ring has fenced");
  }
  if (now.serving && !SyncedOnQuorum(*watch.ring, range, {ballot, now.committed})) {
    Fail(watch, range, "serves, but no quorum has synced what it calls committed");
  }
  if (compares_rows) CheckContents(watch, range);
}

void Auditor::CheckContents(const Watch& watch, RangeId range) {
  const storage::RangeState& state = watch.store->state(range);
  Past& past = pasts_[range];
  const uint64_t digest = DigestOf(*watch.store, range);
  if (!Agrees(past.digests, state.position, digest)) {
    Fail(watch, range, "differs from what was held at that position before");
  }
  if (state.committed != state.position.seq) return;

  if (!Agrees(past.committed_digests, state.committed, digest)) {
    Fail(watch, range, "differs from what was committed at that seq before");
  }
  const v1::Receipts receipts = state.receipts.Encode();
  for (const v1::Receipt& receipt : receipts.receipts()) {
    if (!Agrees(past.committed_writes, {receipt.client(), receipt.number()}, receipt.seq())) {
      Fail(watch, range, "has committed one request twice");
    }
  }
}

// ---- Rings ----

void Auditor::CheckRing(const RingPtr& ring) {
  const auto [known, is_new] = rings_.try_emplace(ring->epoch(), ring);
  if (known->second->proto().SerializeAsString() != ring->proto().SerializeAsString()) {
    return world_.Fail(fmt::format("two rings have one epoch:\n{}\n{}", Describe(*known->second),
                                   Describe(*ring)));
  }
  if (!is_new) return;
  world_.Trace("new {}", Describe(*ring));
  const auto before = rings_.find(Epoch{Raw(ring->epoch()) - 1});
  if (before != rings_.end()) CheckSuccession(*before->second, *ring);
}

void Auditor::CheckSuccession(const Ring& before, const Ring& after) {
  for (size_t index = 0; index <= before.range_count(); ++index) {
    const Placement& was = before.PlacementOf(static_cast<RangeId>(index));
    const Placement& is = after.PlacementOf(static_cast<RangeId>(index));
    if (!std::ranges::is_permutation(was.voters(), is.voters()) && is.since != after.epoch()) {
      world_.Fail(fmt::format("range {} has other voters, and its ballots are not fenced: {}",
                              index, Describe(after)));
    }
  }

  if (!after.stable()) return;
  const bool was_joint = before.proto().phase() == v1::Ring::JOINT;
  const v1::ChangeRecord& change = after.proto().change();
  if (change.cancelled()) {
    return world_.Count(was_joint ? "changes cancelled in Joint" : "changes cancelled in Copying");
  }
  world_.Count("changes done: " + change.description().substr(0, change.description().find(' ')));

  for (size_t index = 0; index <= before.range_count(); ++index) {
    const auto range = static_cast<RangeId>(index);
    const auto served = [&](const auto& synced) {
      return was_joint && synced.first.epoch == before.epoch() &&
             SyncedOnQuorum(before, range, {synced.first, 0});
    };
    if (before.PlacementOf(range).moving() &&
        std::ranges::none_of(pasts_[range].synced_positions, served)) {
      world_.Fail(fmt::format("range {} moved without having served under a joint ballot: {}",
                              index, Describe(before)));
    }
  }
}

// ---- Disks ----

void Auditor::OnSealed(Watch& watch) {
  const RingPtr& ring = watch.node->replicator().ring();
  watch.sealed_epoch = ring == nullptr ? Epoch{} : ring->epoch();
  watch.sealed.resize(ring == nullptr ? 0 : ring->range_count() + 1);
  for (size_t range = 0; range < watch.sealed.size(); ++range) {
    watch.sealed[range] = Look(watch, static_cast<RangeId>(range));
  }
}

void Auditor::OnWritten(const Watch& watch) {
  const NodeId node = watch.node->id();
  synced_epochs_[node] = watch.sealed_epoch;
  for (size_t range = 0; range < watch.sealed.size(); ++range) {
    const Watch::Range& sealed = watch.sealed[range];
    Past& past = pasts_[static_cast<RangeId>(range)];
    Ballot& promised = past.synced_promises[node];
    promised = std::max(promised, sealed.promised);
    Seq& seq = past.synced_positions[sealed.position.ballot][node];
    seq = std::max(seq, sealed.position.seq);
  }
}

bool Auditor::Synced(RangeId range, NodeId node, Position position) {
  const auto& positions = pasts_[range].synced_positions;
  const auto under_ballot = positions.find(position.ballot);
  if (under_ballot == positions.end()) return false;
  const auto held = under_ballot->second.find(node);
  return held != under_ballot->second.end() && held->second >= position.seq;
}

bool Auditor::SyncedOnQuorum(const Ring& ring, RangeId range, Position position) {
  return OnQuorum(ring, range, [&](NodeId node) { return Synced(range, node, position); });
}

// ---- Frames ----

void Auditor::OnSend(const Watch& watch, const v1::Frame& frame) {
  for (const Message& message : frame.messages()) {
    CheckMessage(watch, message);
    CountDangers(message);
  }
  for (const v1::Forward& forward : frame.forwards()) {
    if (forward.relayed()) world_.Count("requests relayed");
  }
}

void Auditor::OnAccepted(const Watch& watch, const v1::Frame& frame) {
  if (Raw(watch.node->replicator().ring()->epoch()) < frame.ring().epoch()) {
    world_.Fail(watch.name + " took in a frame, but not the later ring that came with it");
  }
}

void Auditor::CheckMessage(const Watch& watch, const Message& message) {
  const auto range = static_cast<RangeId>(message.range());
  const NodeId node = watch.node->id();
  const Ballot ballot = Decode(message.ballot());
  // The frame's epoch fences it, and the range may since have been erased.
  if (ballot.epoch < watch.node->replicator().ring()->PlacementOf(range).since) return;
  if ((message.has_prepare() || message.has_promise()) &&
      pasts_[range].synced_promises[node] < ballot) {
    Fail(watch, range, "speaks of a promise that is not synced");
  }
  if (message.has_holding() && !Synced(range, node, {ballot, message.holding().seq()})) {
    Fail(watch, range, "acknowledges a position that is not synced");
  }
  // A later position in the same batch takes the place of the one reported.
  if (message.has_report() && Decode(message.report().position()).ballot == ballot &&
      !Synced(range, node, Decode(message.report().position())) &&
      pasts_[range].synced_promises[node] <= ballot &&
      watch.store->state(range).promised == ballot) {
    Fail(watch, range, "reports a position that is not synced");
  }
}

void Auditor::CountDangers(const Message& message) {
  if (message.has_announce() && message.announce().id() == 1) world_.Count("takeovers");
  if (message.has_outbid()) world_.Count("ballots outbid");
  if (message.has_out_of_step()) world_.Count("followers out of step");
  if (message.resign().successor() != 0) world_.Count("handovers announced");
  if (message.entry().evicted() != 0) world_.Count("evictions replicated");
  if (!message.report().keys().empty()) world_.Count("catch-ups of a divergent replica");

  const Message::Part& part = message.part();
  if (!part.has_start()) return;
  if (!part.last()) world_.Count("catch-ups in several parts");
  if (!part.start().whole()) return world_.Count("catch-ups from changed keys");
  const bool is_new = Decode(part.start().from()) == Position{};
  world_.Count(is_new ? "whole copies to a new replica" : "whole copies over an old state");
}

}  // namespace gyre::sim
