#include "client/core/router.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "base/text.h"
#include "client/core/backoff.h"

namespace gyre::sdk {
namespace {

// A node that went silent with its sockets open is left after the sum of these two.
constexpr Duration kQuiet = 300ms;
constexpr Duration kPatience = 900ms;
constexpr Duration kDialTimeout = 2s;

// Between dials of one address: while calls have nowhere to go, and while they do.
constexpr Duration kUrgentPause = 250ms;
constexpr Duration kRelaxedPause = 4s;
constexpr size_t kSparesPerTick = 4;

// Even an idle client must meet the new nodes before the last one that it knows has left.
constexpr Duration kRefreshInterval = 2s;

// A link is timed this often at once, and then with each refresh.
constexpr int kFirstRoundTrips = 3;
// Less than a trip between zones, and more than a busy node adds.
constexpr Duration kAsNear = 500us;

}  // namespace

std::string NoNodeAnswers(std::span<const std::string> causes) {
  constexpr size_t kShown = 5;
  return fmt::format(
      "no node answers ({}). Start gyred there, or give the endpoint of a live node.",
      fmt::join(causes.first(std::min(causes.size(), kShown)), "; "));
}

bool Router::Door::Due(Duration longest_pause, Instant now) const {
  if (link != kNoLink) return false;
  return failures == 0 || now >= changed + Doubled(25ms, failures - 1, longest_pause);
}

// A slow answer is more often a busy moment than a longer way.
void Router::Door::Time(Duration sample) {
  round_trip = round_trips++ == 0 ? sample : std::min(sample, round_trip + round_trip / 4);
}

Router::Router(const std::vector<std::string>& endpoints, Network& network) : network_(network) {
  for (const std::string& address : endpoints) DoorAt(address).endpoint = true;
}

LinkId Router::Choose(RangeId range, Instant now) {
  const NodeId leader = leaders_[Raw(range)];
  if (const Door* door = SoundDoorOf(leader, now)) return door->link;

  Seek(leader, now);
  // If the leader has failed, its successor is one of these.
  for (const NodeId replica : ring_->PlacementOf(range).replicas) {
    if (const Door* door = SoundDoorOf(replica, now)) return door->link;
  }

  const Door* least_bad = nullptr;
  for (const auto& [address, door] : doors_) {
    if (door.Sound(now)) return door.link;
    if (door.ready() && (least_bad == nullptr || door.struck < least_bad->struck))
      least_bad = &door;
  }
  OpenSpares(kUrgentPause, now);
  return least_bad == nullptr ? kNoLink : least_bad->link;
}

LinkId Router::ChooseNearest(RangeId range, Instant now) {
  absl::InlinedVector<const Door*, 4> timed;
  for (const NodeId replica : ring_->PlacementOf(range).current) {
    Door* door = SoundDoorOf(replica, now);
    if (door == nullptr) {
      Seek(replica, now);
      continue;
    }
    if (door->round_trips < kFirstRoundTrips) Ask(*door, now);
    if (door->round_trips > 0) timed.push_back(door);
  }
  if (timed.empty()) return Choose(range, now);

  std::ranges::sort(timed, {}, &Door::round_trip);
  const Duration least = timed.front()->round_trip;
  while (timed.back()->round_trip > least + std::max(least / 4, kAsNear)) timed.pop_back();
  return timed[stale_reads_++ % timed.size()]->link;
}

absl::Status Router::OnRoutes(LinkId link, const v1::Routes& routes, Instant now) {
  if (ring_ != nullptr && ClusterId{routes.ring().cluster()} != ring_->cluster()) {
    return absl::FailedPreconditionError(
        "it belongs to another cluster than this client first met");
  }
  if (NodeId{routes.self()} == kNoNode) return absl::InvalidArgumentError("it is not a Gyre node");

  const Epoch epoch{routes.ring().epoch()};
  if (ring_ == nullptr || epoch > ring_->epoch()) {
    absl::StatusOr<RingPtr> ring = Ring::Create(routes.ring());
    if (!ring.ok()) return ring.status();
    if (ring_ != nullptr && (*ring)->range_count() != ring_->range_count()) {
      return absl::InvalidArgumentError("its ring has another number of ranges");
    }
    next_refresh_ = now + kRefreshInterval;
    next_spares_ = now;
    ring_ = *std::move(ring);
    leaders_.clear();
    for (size_t range = 0; range < ring_->range_count(); ++range) {
      leaders_.push_back(ring_->PlacementOf(static_cast<RangeId>(range)).current.front());
    }
  }
  if (epoch == ring_->epoch()) LearnAddresses(routes);

  Door& door = *by_link_.at(link);
  if (door.ready() && door.asked)
    door.Time(now - *door.asked);  // The first answer includes the dial.
  door.node = NodeId{routes.self()};
  door.heard = now;
  door.asked.reset();
  IndexReadyDoors();
  return absl::OkStatus();
}

void Router::OnHeard(LinkId link, Epoch epoch, Instant now) {
  Door& door = *by_link_.at(link);
  door.heard = now;
  if (epoch > ring_->epoch()) Ask(door, now);
}

void Router::OnServed(LinkId link) {
  Door& door = *by_link_.at(link);
  door.failures = door.silences = door.strikes = 0;
  door.shunned_until = {};
}

void Router::OnLeader(LinkId link, RangeId range, NodeId leader) {
  leaders_[Raw(range)] = leader == kNoNode ? by_link_.at(link)->node : leader;
}

void Router::OnNotServed(LinkId link, Instant now) {
  Door& door = *by_link_.at(link);
  door.struck = now;
  if (door.Sound(now)) door.shunned_until = now + Doubled(2s, door.strikes++, 16s);
}

void Router::Await(LinkId link, Instant since, Instant now) {
  Door& door = *by_link_.at(link);
  if (now < std::max(since, door.heard) + kQuiet) return;
  Ask(door, now);
  // So that the calls have somewhere to go, should this link fail them.
  const auto is_spare = [&](const auto& other) {
    return other.first != door.node && other.second->Sound(now);
  };
  if (std::ranges::none_of(reaching_, is_spare)) OpenSpares(kUrgentPause, now);
}

std::vector<LinkId> Router::TakeSilent(Instant now) {
  std::vector<LinkId> silent;
  for (auto& [address, door] : doors_) {
    if (!door.asked) continue;
    // The question may be stuck behind a large value on a slow line, which must get through in the
    // end: hence the doubling.
    const Duration patience = door.ready() ? Doubled(kPatience, door.silences, 30s) : kDialTimeout;
    if (now < std::max(*door.asked, door.heard) + patience) continue;
    if (door.ready()) ++door.silences;
    silent.push_back(door.link);
  }
  return silent;
}

void Router::Close(LinkId link, const absl::Status& cause, Instant now) {
  Door& door = *by_link_.at(link);
  if (door.ready()) {
    // A link that ends as soon as it is ready has failed as much as a dial.
    if (now > door.changed + kRefreshInterval) door.failures = 0;
    next_refresh_ = next_spares_ = now;
  }
  door = {.address = std::move(door.address),
          .endpoint = door.endpoint,
          .changed = now,
          .failures = door.failures + 1,
          .cause = cause,
          .silences = door.silences};
  by_link_.erase(link);
  IndexReadyDoors();
  network_.Close(link);
}

void Router::Tick(Instant now) {
  if (reaching_.empty()) return OpenSpares(ring_ == nullptr ? kUrgentPause : kRelaxedPause, now);
  if (now < next_refresh_) return;
  next_refresh_ = now + kRefreshInterval;

  // In turn, since a node that is cut off has an old ring.
  std::vector<Door*> ready;
  for (auto& [address, door] : doors_) {
    if (door.ready()) ready.push_back(&door);
  }
  Ask(*ready[refreshes_++ % ready.size()], now);
}

bool Router::Unreachable() const {
  return std::ranges::all_of(doors_, [](const auto& entry) {
    const Door& door = entry.second;
    return !door.ready() && door.failures > 0 && !absl::IsAborted(door.cause);
  });
}

std::string Router::Trouble() const {
  std::vector<std::string> causes;
  for (const auto& [address, door] : doors_) {
    const std::string_view cause = door.cause.ok() ? "no answer" : MessageOf(door.cause);
    // The node knows best what it waits for.
    if (absl::IsAborted(door.cause)) return fmt::format("{}: {}", Printable(address), cause);
    causes.push_back(fmt::format("{}: {}", Printable(address), cause));
  }
  return NoNodeAnswers(causes);
}

Router::Door& Router::DoorAt(const std::string& address) {
  Door& door = doors_[address];
  door.address = address;
  return door;
}

Router::Door* Router::SoundDoorOf(NodeId node, Instant now) {
  const auto found = reaching_.find(node);
  return found != reaching_.end() && found->second->Sound(now) ? found->second : nullptr;
}

// Dials the node, unless it is reached already or has failed just now.
void Router::Seek(NodeId node, Instant now) {
  const auto found = advertised_.find(node);
  if (found == advertised_.end() || reaching_.contains(node)) return;
  if (found->second->Due(kRelaxedPause, now)) Open(*found->second, now);
}

void Router::Open(Door& door, Instant now) {
  door.link = LinkId{++links_opened_};
  door.changed = now;
  door.asked = now;
  by_link_[door.link] = &door;
  network_.Open(door.link, door.address);
}

// A few at a time, so that trouble in a large cluster does not have every client dial every node.
void Router::OpenSpares(Duration longest_pause, Instant now) {
  if (now < next_spares_) return;
  std::vector<Door*> due;
  for (auto& [address, door] : doors_) {
    if (door.Due(longest_pause, now)) due.push_back(&door);
  }
  for (const auto& [node, door] : advertised_) {
    if (reaching_.contains(node) && !door->endpoint) std::erase(due, door);
  }
  std::ranges::sort(due, {},
                    [](const Door* door) { return std::tie(door->changed, door->address); });
  due.resize(std::min(due.size(), kSparesPerTick));
  for (Door* door : due) Open(*door, now);
  if (!due.empty()) next_spares_ = now + kTickInterval;
}

void Router::Ask(Door& door, Instant now) {
  if (door.asked) return;
  door.asked = now;
  network_.AskRoutes(door.link);
}

void Router::LearnAddresses(const v1::Routes& routes) {
  advertised_.clear();
  for (const v1::Routes::Node& node : routes.nodes()) {
    if (node.address().empty() || ring_->FindMember(NodeId{node.id()}) == nullptr) continue;
    advertised_[NodeId{node.id()}] = &DoorAt(node.address());
  }
  std::erase_if(doors_, [&](const auto& entry) {
    const Door& door = entry.second;
    return !door.endpoint && door.link == kNoLink &&
           std::ranges::none_of(advertised_, [&](const auto& to) { return to.second == &door; });
  });
}

void Router::IndexReadyDoors() {
  reaching_.clear();
  for (auto& [address, door] : doors_) {
    if (door.ready()) reaching_.emplace(door.node, &door);
  }
}

}  // namespace gyre::sdk
