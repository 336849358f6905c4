#include "membership/gossip.h"

#include <algorithm>
#include <limits>

namespace gyre {
namespace {

using Message = v1::GossipMessage;

// A probe waits this long before it asks others to try, and this long in all. More rides out a
// slower network, and finds the dead later.
constexpr Duration kDirectTimeout = 150ms;
constexpr Duration kProbeTimeout = 500ms;
constexpr Duration kRelayTimeout = 200ms;
constexpr size_t kHelpers = 3;
constexpr size_t kMaxRelays = 256;

// The least time that a suspect has to refute. More forgives longer pauses.
constexpr Duration kSuspicion = 2s;
constexpr size_t kMaxWarningsPerRound = 8;
constexpr int kMaxSickness = 4;

// Peers that are sent news each round, while there is any, beside the one that is probed.
constexpr size_t kFanout = 2;
constexpr size_t kEveryone = std::numeric_limits<size_t>::max();
constexpr Duration kExchangeInterval = 5s;

constexpr Duration kCallInterval = 1s;
constexpr size_t kMaxCallsToMembers = 8;
constexpr Duration kAnswerLifetime = 2 * kCallInterval;

// Keeps `count` items at most, chosen at random.
template <typename Item>
void Sample(std::vector<Item>& items, size_t count, std::mt19937_64& random) {
  if (items.size() <= count) return;
  for (size_t i = 0; i < count; ++i) std::swap(items[i], items[i + random() % (items.size() - i)]);
  items.resize(count);
}

}  // namespace

Gossiper::Gossiper(v1::NodeRecord self, const std::vector<std::string>& seeds, uint64_t random_seed)
    : self_(std::move(self)), random_(random_seed) {
  for (const std::string& seed : seeds) seeds_.try_emplace(seed);
  // Nodes that start together should not exchange together.
  next_exchange_ = now_ + kGossipRound * (1 + random_() % (kExchangeInterval / kGossipRound));
}

void Gossiper::SetRing(RingPtr ring) {
  if (ring_ == nullptr) next_call_ = next_exchange_ = now_;
  ring_ = std::move(ring);
  roster_.SetRing(ring_);
  self_.set_cluster(Raw(ring_->cluster()));
  self_.set_epoch(Raw(ring_->epoch()));
  Reincarnate(kFanout);
}

void Gossiper::SetLoad(uint64_t keys, uint64_t bytes, uint64_t free_bytes) {
  v1::Load& load = *self_.mutable_load();
  load.set_version(load.version() + 1);
  load.set_keys(keys);
  load.set_bytes(bytes);
  load.set_free_bytes(free_bytes);
}

void Gossiper::StopAskingToJoin() {
  if (!self_.auto_join()) return;
  self_.set_auto_join(false);
  Reincarnate(kFanout);
}

void Gossiper::Leave() {
  self_.set_left(true);
  Reincarnate(kEveryone);
}

NodeId Gossiper::WhoAnswersAt(const std::string& seed) const {
  const Answer& answer = seeds_.at(seed);
  if (answer.node == id()) return id();
  const Roster::Entry* entry = roster_.Find(answer.node);
  if (entry == nullptr || !entry->alive() || now_ - answer.at > kAnswerLifetime) return kNoNode;
  return answer.node;
}

void Gossiper::Tick(Instant now) {
  const Duration elapsed = now - last_tick_.value_or(now);
  last_tick_ = now;
  if (elapsed > kProbeTimeout) AdjustSickness(+1);
  now_ += std::min(elapsed, kGossipRound / 2);

  FollowProbes();
  if (now_ >= next_round_) RunRound();
  if (now_ >= next_call_) CallTheLost();
}

void Gossiper::RunRound() {
  next_round_ = now_ + kGossipRound;
  roster_.Expire(kSuspicion * sickness_, now_);
  WarnSuspects();
  if (now_ >= next_probe_) StartProbe();
  if (roster_.has_news()) {
    for (const NodeId peer : PickAlive(kFanout)) Send(peer, Message::NEWS);
  }
  if (now_ >= next_exchange_) {
    next_exchange_ = now_ + kExchangeInterval;
    for (const NodeId peer : PickAlive(1)) {
      roster_.TellAll(*Send(peer, Message::EXCHANGE).mutable_rumors());
    }
  }
}

void Gossiper::StartProbe() {
  next_probe_ = now_ + kGossipRound * sickness_;
  if (unprobed_.empty()) {
    for (const auto& [peer, entry] : roster_.entries()) {
      if (entry.up()) unprobed_.push_back(peer);
    }
    std::ranges::shuffle(unprobed_, random_);
  }
  while (!unprobed_.empty()) {
    const NodeId target = unprobed_.back();
    unprobed_.pop_back();
    const Roster::Entry* entry = roster_.Find(target);
    if (entry == nullptr || !entry->up()) continue;

    probes_[++last_probe_] = {.target = target,
                              .incarnation = entry->node().incarnation(),
                              .ask_others_at = now_ + kDirectTimeout * sickness_,
                              .deadline = now_ + kProbeTimeout * sickness_};
    Send(target, Message::PING).set_probe(last_probe_);
    return;
  }
}

void Gossiper::FollowProbes() {
  for (auto it = probes_.begin(); it != probes_.end();) {
    auto& [number, probe] = *it;
    if (!probe.silent_helpers && now_ >= probe.ask_others_at) AskOthers(number, probe);
    if (now_ < probe.deadline) {
      ++it;
      continue;
    }
    // A helper that cannot reach the target says so. If helpers are silent too, blame this end.
    if (probe.silent_helpers > 0) AdjustSickness(+1);
    roster_.Accuse(probe.target, probe.incarnation, id(), now_);
    it = probes_.erase(it);
  }

  // Relays all last equally long, so they expire in order.
  while (!relays_.empty() && now_ >= relays_.begin()->second.deadline) {
    const Relay relay = relays_.extract(relays_.begin()).mapped();
    if (roster_.Find(relay.asker) == nullptr) continue;
    Send(relay.asker, Message::NACK).set_probe(relay.askers_probe);
  }
}

void Gossiper::AskOthers(uint64_t number, Probe& probe) {
  probe.silent_helpers = 0;
  if (roster_.Find(probe.target) == nullptr) return;
  Send(probe.target, Message::PING).set_probe(number);
  for (const NodeId helper : PickAlive(kHelpers, probe.target)) {
    Message& request = Send(helper, Message::PING_FOR_ME);
    request.set_probe(number);
    request.set_subject(Raw(probe.target));
    ++*probe.silent_helpers;
  }
}

// A ping tells a suspect what is said of it, and its answer brings the refutation at first hand.
// The accusers ask at once, and everyone else only if the refutation is slow to come round.
void Gossiper::WarnSuspects() {
  std::vector<NodeId> suspects;
  for (const auto& [peer, entry] : roster_.entries()) {
    if (!entry.suspect()) continue;
    const bool accusing = std::ranges::count(entry.rumor.accusers(), self_.id()) > 0;
    if (accusing || now_ - entry.since >= kSuspicion / 2) suspects.push_back(peer);
  }
  Sample(suspects, kMaxWarningsPerRound, random_);
  for (const NodeId suspect : suspects) Send(suspect, Message::PING);
}

// This heals partitions, finds nodes that moved, and keeps wiped seeds from founding again.
void Gossiper::CallTheLost() {
  next_call_ = now_ + kCallInterval;
  std::vector<std::string> addresses = LostMembersAddresses();
  Sample(addresses, kMaxCallsToMembers, random_);
  for (const auto& [seed, answer] : seeds_) {
    if (answer.node == id() || std::ranges::count(addresses, seed) > 0) continue;
    const Roster::Entry* entry = roster_.Find(answer.node);
    if (ring_ == nullptr || entry == nullptr || !entry->alive()) addresses.push_back(seed);
  }
  for (const std::string& address : addresses) Send(address, Message::EXCHANGE).set_dialed(address);
}

std::vector<std::string> Gossiper::LostMembersAddresses() const {
  std::vector<std::string> addresses;
  if (ring_ == nullptr) return addresses;
  for (const v1::Member& member : ring_->members()) {
    const Roster::Entry* entry = roster_.Find(NodeId{member.id()});
    if (member.id() == self_.id() || (entry != nullptr && entry->alive())) continue;
    addresses.push_back(member.address());
    if (entry != nullptr && entry->node().address() != member.address()) {
      addresses.push_back(entry->node().address());
    }
  }
  return addresses;
}

bool Gossiper::OnMessage(const Message& message) {
  const v1::NodeRecord& from = message.from();
  if (from.id() == 0 || roster_.IsForeign(from)) return false;
  if (from.id() == self_.id()) {
    if (from.boot() == self_.boot()) NoteAnswer(message.dialed(), id());
    return true;
  }

  const Roster::Entry* known = roster_.Find(NodeId{from.id()});
  const bool held_dead = known != nullptr && !known->up();
  roster_.HearFrom(from, now_);
  HearRumors(message);

  switch (message.kind()) {
    case Message::PING: {
      Message& ack = Send(from, Message::ACK);
      ack.set_probe(message.probe());
      ack.set_subject(self_.id());
      break;
    }
    case Message::PING_FOR_ME:
      OnPingForMe(message);
      break;
    case Message::ACK:
      OnAck(message);
      break;
    case Message::NACK:
      if (const auto found = probes_.find(message.probe()); found != probes_.end()) {
        if (found->second.silent_helpers) --*found->second.silent_helpers;
      }
      break;
    case Message::EXCHANGE: {
      Message& answer = Send(from, Message::ROSTER);
      answer.set_dialed(message.dialed());
      roster_.TellAll(*answer.mutable_rumors());
      break;
    }
    case Message::ROSTER:
      NoteAnswer(message.dialed(), NodeId{from.id()});
      // A call goes to an address and so says nothing of its node, which may have much to refute.
      if (held_dead && !from.left()) Send(from, Message::PING);
      break;
    default:
      break;
  }
  return true;
}

void Gossiper::HearRumors(const Message& message) {
  std::vector<NodeId> strangers;
  for (const v1::Rumor& rumor : message.rumors()) {
    if (rumor.node().id() == self_.id()) {
      Refute(rumor);
    } else if (roster_.HearOf(rumor, now_)) {
      strangers.push_back(NodeId{rumor.node().id()});
    }
  }
  // A node that has just started greets everyone, for links cannot wait for news to spread.
  if (message.kind() != Message::ROSTER) return;
  for (const NodeId stranger : strangers) {
    if (roster_.Find(stranger)->up()) Send(stranger, Message::PING);
  }
}

void Gossiper::Refute(const v1::Rumor& rumor) {
  const v1::NodeRecord& node = rumor.node();
  const bool earlier_start = node.boot() != self_.boot();
  const bool accused = rumor.health() != v1::Rumor::ALIVE && !self_.left();
  if (node.incarnation() < self_.incarnation() || !(earlier_start || accused)) return;

  self_.set_incarnation(node.incarnation());
  if (!earlier_start) AdjustSickness(+1);
  // Only once, or two processes with one id would flood the cluster in turns.
  const bool tell_everyone = earlier_start && !std::exchange(superseded_earlier_start_, true);
  Reincarnate(tell_everyone ? kEveryone : kFanout);
}

void Gossiper::OnPingForMe(const Message& message) {
  const NodeId target{message.subject()};
  if (relays_.size() >= kMaxRelays) return;
  relays_[++last_probe_] = {.target = target,
                            .asker = NodeId{message.from().id()},
                            .askers_probe = message.probe(),
                            .deadline = now_ + kRelayTimeout};
  if (roster_.Find(target) != nullptr) Send(target, Message::PING).set_probe(last_probe_);
}

// The subject matters: another node may have taken over the target's address.
void Gossiper::OnAck(const Message& message) {
  const NodeId subject{message.subject()};
  if (const auto probe = probes_.find(message.probe());
      probe != probes_.end() && probe->second.target == subject) {
    probes_.erase(probe);
    AdjustSickness(-1);
  } else if (const auto found = relays_.find(message.probe());
             found != relays_.end() && found->second.target == subject) {
    const Relay relay = relays_.extract(found).mapped();
    if (roster_.Find(relay.asker) == nullptr) return;
    Message& ack = Send(relay.asker, Message::ACK);
    ack.set_probe(relay.askers_probe);
    ack.set_subject(Raw(subject));
  }
}

void Gossiper::NoteAnswer(const std::string& dialed, NodeId node) {
  if (const auto seed = seeds_.find(dialed); seed != seeds_.end()) seed->second = {node, now_};
}

void Gossiper::Reincarnate(size_t peers_to_tell) {
  self_.set_incarnation(self_.incarnation() + 1);
  for (const NodeId peer : PickAlive(peers_to_tell)) Send(peer, Message::NEWS);
}

void Gossiper::AdjustSickness(int change) {
  sickness_ = std::clamp(sickness_ + change, 1, kMaxSickness);
}

std::vector<NodeId> Gossiper::PickAlive(size_t count, NodeId except) {
  std::vector<NodeId> peers;
  peers.reserve(roster_.entries().size());
  for (const auto& [peer, entry] : roster_.entries()) {
    if (entry.alive() && peer != except) peers.push_back(peer);
  }
  Sample(peers, count, random_);
  return peers;
}

Message& Gossiper::Send(const std::string& address, Message::Kind kind) {
  Message& message = datagrams_.emplace_back(Datagram{.address = address}).message;
  message.set_kind(kind);
  *message.mutable_from() = self_;
  return message;
}

Message& Gossiper::Send(const v1::NodeRecord& to, Message::Kind kind) {
  Message& message = Send(to.address(), kind);
  if (kind != Message::EXCHANGE && kind != Message::ROSTER) {
    // Whatever the receiver would want to refute, it hears first.
    const Roster::Entry* entry = roster_.Find(NodeId{to.id()});
    if (entry != nullptr && (!entry->alive() || entry->node().boot() != to.boot())) {
      *message.add_rumors() = entry->rumor;
    }
    roster_.TellNews(*message.mutable_rumors());
  }
  if (to.epoch() < self_.epoch()) *message.mutable_ring() = ring_->proto();
  return message;
}

Message& Gossiper::Send(NodeId to, Message::Kind kind) {
  return Send(roster_.entries().at(to).node(), kind);
}

}  // namespace gyre
