#include "membership/gossip_roster.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

namespace gyre {
namespace {

constexpr size_t kMaxEntries = 4096;
constexpr size_t kMaxNewsPerMessage = 32;
// News is told this many times for each doubling of the cluster.
constexpr int kRetellings = 3;

// Lifeguard: a lone accuser may be the sick one, so its suspicion lasts longer.
constexpr int kConvincingAccusers = 3;
constexpr double kLoneSuspicionFactor = 4;

// Long enough for every rumor that the node is alive to have died out.
constexpr Duration kMourning = 60s;

// `witnesses` is how many nodes could accuse at all.
Duration SuspicionTimeout(Duration shortest, int accusers, int witnesses) {
  const int wanted = std::min(kConvincingAccusers, witnesses);
  if (accusers >= wanted || wanted == 1) return shortest;
  const double doubt = 1 - std::log(std::max(accusers, 1)) / std::log(wanted);
  return std::chrono::duration_cast<Duration>(shortest * (1 + (kLoneSuspicionFactor - 1) * doubt));
}

}  // namespace

const Roster::Entry* Roster::Find(NodeId node) const {
  const auto found = entries_.find(node);
  return found == entries_.end() ? nullptr : &found->second;
}

void Roster::SetRing(RingPtr ring) {
  ring_ = std::move(ring);
  std::vector<NodeId> foreign;
  for (const auto& [id, entry] : entries_) {
    if (IsForeign(entry.node())) foreign.push_back(id);
  }
  for (const NodeId id : foreign) Forget(id);
}

bool Roster::IsForeign(const v1::NodeRecord& node) const {
  return ring_ != nullptr && node.cluster() != 0 && ClusterId{node.cluster()} != ring_->cluster();
}

bool Roster::HearFrom(const v1::NodeRecord& node, Instant now) {
  return Merge(node, v1::Rumor::ALIVE, now);
}

bool Roster::HearOf(const v1::Rumor& rumor, Instant now) {
  const bool unknown = Merge(rumor.node(), rumor.health(), now);
  if (rumor.health() == v1::Rumor::ALIVE) return unknown;
  for (const uint64_t accuser : rumor.accusers()) {
    Accuse(NodeId{rumor.node().id()}, rumor.node().incarnation(), NodeId{accuser}, now);
  }
  return unknown;
}

bool Roster::Merge(const v1::NodeRecord& node, v1::Rumor::Health health, Instant now) {
  const NodeId id{node.id()};
  if (id == kNoNode || IsForeign(node) || !v1::Rumor::Health_IsValid(health)) return false;
  if (node.left()) health = v1::Rumor::DEAD;

  auto found = entries_.find(id);
  if (found == entries_.end()) {
    // Otherwise nodes would remind each other of the forgotten for ever.
    if (health == v1::Rumor::DEAD && !IsMember(id)) return false;
    if (entries_.size() >= kMaxEntries) return false;
    found = entries_.emplace(id, Entry{.since = now}).first;
    found->second.rumor.set_health(v1::Rumor::DEAD);
  } else if (node.incarnation() <= found->second.node().incarnation()) {
    v1::NodeRecord& known = *found->second.rumor.mutable_node();
    if (node.incarnation() == known.incarnation() && node.boot() == known.boot() &&
        node.load().version() > known.load().version()) {
      *known.mutable_load() = node.load();
    }
    return false;
  }

  Entry& entry = found->second;
  const bool unknown = node.boot() != entry.node().boot();
  if (health == v1::Rumor::DEAD && entry.up() && !node.left()) health = v1::Rumor::SUSPECT;
  *entry.rumor.mutable_node() = node;
  entry.rumor.clear_accusers();
  if (unknown && entry.up() && health != v1::Rumor::DEAD) events_.push_back({node, true});
  SetHealth(entry, health, now);
  return unknown;
}

void Roster::Accuse(NodeId node, uint64_t incarnation, NodeId accuser, Instant now) {
  const auto found = entries_.find(node);
  if (found == entries_.end() || found->second.node().incarnation() != incarnation) return;
  Entry& entry = found->second;
  const auto& accusers = entry.rumor.accusers();
  if (accusers.size() >= kConvincingAccusers || std::ranges::count(accusers, Raw(accuser)) > 0) {
    return;
  }
  entry.rumor.add_accusers(Raw(accuser));
  if (entry.alive()) SetHealth(entry, v1::Rumor::SUSPECT, now);
  if (entry.up()) MakeNews(entry);
}

void Roster::SetHealth(Entry& entry, v1::Rumor::Health health, Instant now) {
  const bool was_up = entry.up();
  entry.rumor.set_health(health);
  entry.since = now;
  if (entry.up() != was_up) events_.push_back({entry.node(), entry.up()});
  MakeNews(entry);
}

void Roster::Expire(Duration shortest, Instant now) {
  int witnesses = 1;  // This node.
  for (const auto& [id, entry] : entries_) witnesses += entry.alive() ? 1 : 0;

  std::vector<NodeId> mourned;
  for (auto& [id, entry] : entries_) {
    const Duration age = now - entry.since;
    if (entry.suspect() &&
        age >= SuspicionTimeout(shortest, entry.rumor.accusers_size(), witnesses)) {
      SetHealth(entry, v1::Rumor::DEAD, now);
    } else if (!entry.up() && age >= kMourning && !IsMember(id)) {
      mourned.push_back(id);
    }
  }
  for (const NodeId id : mourned) Forget(id);
}

void Roster::MakeNews(const Entry& entry) {
  news_[NodeId{entry.node().id()}] = kRetellings * std::bit_width(entries_.size() + 1);
}

void Roster::TellNews(Rumors& out) {
  std::vector<std::pair<int, NodeId>> freshest;
  freshest.reserve(news_.size());
  for (const auto& [id, tellings] : news_) freshest.emplace_back(tellings, id);
  if (freshest.size() > kMaxNewsPerMessage) {
    std::ranges::nth_element(freshest, freshest.begin() + kMaxNewsPerMessage, std::greater());
    freshest.resize(kMaxNewsPerMessage);
  }
  for (const auto& [tellings, id] : freshest) {
    *out.Add() = entries_.at(id).rumor;
    if (--news_[id] == 0) news_.erase(id);
  }
}

void Roster::TellAll(Rumors& out) const {
  for (const auto& [id, entry] : entries_) *out.Add() = entry.rumor;
}

void Roster::Forget(NodeId node) {
  entries_.erase(node);
  news_.erase(node);
}

bool Roster::IsMember(NodeId node) const {
  return ring_ != nullptr && ring_->FindMember(node) != nullptr;
}

}  // namespace gyre
