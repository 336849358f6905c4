#include "client/core/dispatcher.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"
#include "client/core/backoff.h"
#include "proto/operation.h"

namespace gyre::sdk {
namespace {

// A batch ends with the request that takes it past this. More delays the calls at its front.
constexpr size_t kBatchBytes = 256 * kKiB;
constexpr Duration kLongestGathering = 2ms;

// How long the first node may take before another is tried: enough to wait out a failover.
constexpr Duration kFirstAttempt = 1500ms;
constexpr Duration kLongestAttempt = 10s;
constexpr Duration kLongestMargin = 200ms;

v1::Response FailureOf(v1::Response::Outcome outcome, std::string reason) {
  v1::Response response;
  response.set_outcome(outcome);
  response.set_reason(std::move(reason));
  return response;
}

}  // namespace

Dispatcher::Dispatcher(uint64_t client, const std::vector<std::string>& endpoints, Network& network)
    : client_(client), router_(endpoints, network) {}

void Dispatcher::Submit(v1::Request request, Instant deadline, keyspace::Done done, Instant now,
                        Party party) {
  GYRE_CHECK(router_.ring() != nullptr);
  const absl::StatusOr<RangeId> range = keyspace::CheckOneRange(*router_.ring(), request);
  if (!range.ok()) {
    return Refuse(std::move(done), v1::Response::INVALID, std::string(range.status().message()));
  }
  if (now >= deadline) {
    return Refuse(std::move(done), v1::Response::NOT_APPLIED,
                  "the timeout left no time to send it");
  }

  const CallId id{++calls_submitted_};
  Call& call = calls_[id];
  call.id = id;
  call.request = std::move(request);
  call.done = std::move(done);
  call.party = party;
  call.stale = IsStale(call.request);
  call.poll = IsPoll(call.request);
  call.bytes = call.request.ByteSizeLong();
  call.range = *range;
  call.deadline = deadline;
  call.margin = std::min((deadline - now) / 10, kLongestMargin);
  if (IsWrite(call.request)) call.number = ledgers_[Raw(call.range)].Open();

  polls_ += call.poll;
  if (!call.poll) bytes_in_flight_ += call.bytes;
  deadlines_.emplace(deadline, id);
  Route(call, now);
}

void Dispatcher::Refuse(keyspace::Done done, v1::Response::Outcome outcome, std::string reason) {
  completions_.push_back({std::move(done), FailureOf(outcome, std::move(reason))});
}

bool Dispatcher::FillBatch(LinkId link, v1::RequestBatch& batch, Instant now) {
  const auto found = lanes_.find(link);
  if (found == lanes_.end() || found->second.queued.empty()) return false;
  Lane& lane = found->second;
  if (lane.gathering()) return false;

  batch.Clear();
  batch.set_cluster(Raw(router_.ring()->cluster()));
  Party party{};
  for (size_t bytes = 0; !lane.queued.empty();) {
    Call& call = calls_.at(*lane.queued.begin());
    const bool together =
        party != Party{} && call.party == party && bytes + call.bytes < kMaxRequestBytes;
    if (bytes >= kBatchBytes && !together) break;
    party = call.party;
    lane.queued.erase(lane.queued.begin());
    Attempt(call, *batch.add_requests(), now);
    lane.sent.emplace_hint(lane.sent.end(), call.tag, call.id);
    lane.polls_sent += call.poll;
    bytes += call.bytes;
  }
  // What did not fit has waited already.
  lane.gathers_until = lane.queued.empty() ? std::optional(now + kLongestGathering) : std::nullopt;
  return true;
}

void Dispatcher::OnRoutes(LinkId link, const v1::Routes& routes, Instant now) {
  if (const absl::Status status = router_.OnRoutes(link, routes, now); !status.ok()) {
    return OnLinkDown(link, status, now);
  }
  ledgers_.resize(router_.ring()->range_count());
  RouteStranded(now);
}

void Dispatcher::OnResponses(LinkId link, v1::ResponseBatch& batch, Instant now) {
  router_.OnHeard(link, Epoch{batch.epoch()}, now);
  const Lane& lane = lanes_[link];
  for (v1::Response& response : *batch.mutable_responses()) {
    // Only a call's latest attempt is heeded, and none once the call has ended.
    const auto found = lane.sent.find(response.tag());
    if (found != lane.sent.end()) OnResponse(calls_.at(found->second), response, now);
  }
}

void Dispatcher::OnLinkDown(LinkId link, const absl::Status& cause, Instant now) {
  const std::string reason = fmt::format("the connection to {} was lost: {}",
                                         Printable(router_.AddressOf(link)), MessageOf(cause));
  router_.Close(link, cause, now);
  const auto lost = lanes_.extract(link);
  if (lost.empty()) return;

  for (const auto& [tag, id] : lost.mapped().sent) {
    Call& call = calls_.at(id);
    call.tag = 0;
    call.maybe_applied = true;
    call.reason = reason;
    Route(call, now);  // The pause between dials is pause enough.
  }
  for (const CallId id : lost.mapped().queued) Route(calls_.at(id), now);
}

Instant Dispatcher::next_tick() const {
  if (!completions_.empty()) return {};
  Instant next = next_upkeep_;
  if (!deadlines_.empty()) next = std::min(next, deadlines_.begin()->first);
  if (!resting_.empty()) next = std::min(next, resting_.begin()->first);
  for (const auto& [link, lane] : lanes_) {
    if (lane.gathering()) next = std::min(next, *lane.gathers_until);
  }
  return next;
}

void Dispatcher::Tick(Instant now) {
  const auto first_is_due = [&](const Timers& timers) {
    return !timers.empty() && timers.begin()->first <= now;
  };
  while (first_is_due(deadlines_)) Expire(calls_.at(deadlines_.begin()->second));
  while (first_is_due(resting_)) {
    Call& call = calls_.at(resting_.begin()->second);
    resting_.erase(resting_.begin());
    Route(call, now);
  }

  for (auto& [link, lane] : lanes_) {
    if (lane.gathers_until <= now) lane.gathers_until.reset();
  }

  if (now < next_upkeep_) return;
  next_upkeep_ = now + Router::kTickInterval;
  for (const LinkId link : router_.TakeSilent(now)) {
    OnLinkDown(link, absl::UnavailableError("no answer"), now);
  }
  for (const auto& [link, lane] : lanes_) {
    if (!lane.idle()) router_.Await(link, lane.busy_since, now);
  }
  router_.Tick(now);
  RouteStranded(now);
}

void Dispatcher::Route(Call& call, Instant now) {
  call.link = call.stale ? router_.ChooseNearest(call.range, now) : router_.Choose(call.range, now);
  if (call.link == kNoLink) {
    stranded_.insert(call.id);
    return;
  }
  Lane& lane = lanes_[call.link];
  if (lane.idle()) lane.busy_since = now;
  lane.queued.insert(call.id);
}

void Dispatcher::RouteStranded(Instant now) {
  while (!stranded_.empty()) {
    Call& call = calls_.at(*stranded_.begin());
    stranded_.erase(stranded_.begin());
    Route(call, now);
    if (call.link == kNoLink) return;  // Then there is none for the others either.
  }
}

void Dispatcher::Attempt(Call& call, v1::Request& request, Instant now) {
  // The node gives up first, so that its "not applied" and its reason arrive in time.
  const Duration left = call.deadline - call.margin - now;
  Duration wait = Doubled(kFirstAttempt, call.attempts++, kLongestAttempt);
  const Duration idling = call.poll ? call.request.operations(0).poll().wait_ms() * 1ms : 0ms;
  wait += idling;
  if (left < wait + kFirstAttempt) wait = left;

  call.tag = ++attempts_sent_;
  request.set_tag(call.tag);
  request.set_timeout_ms(std::max<int64_t>(wait / 1ms, 1));
  *request.mutable_operations() = call.request.operations();
  // A late attempt must not idle until it times out, which would count against its node.
  if (call.poll) {
    request.mutable_operations(0)->mutable_poll()->set_wait_ms(
        std::clamp<Duration>(wait - kFirstAttempt, 0s, idling) / 1ms);
  }
  if (call.number == 0) return;

  // A later mark could be past the seq at which an earlier attempt applied, and then hide that its
  // result was forgotten.
  const Ledger& ledger = ledgers_[Raw(call.range)];
  if (!call.maybe_applied) call.mark = ledger.mark();
  v1::Origin& origin = *request.mutable_origin();
  origin.set_client(client_);
  origin.set_number(call.number);
  origin.set_lowest_awaited(ledger.lowest_awaited());
  origin.set_mark(call.mark);
  origin.set_retry(call.maybe_applied);
}

void Dispatcher::OnResponse(Call& call, v1::Response& response, Instant now) {
  const LinkId link = call.link;
  LeaveLane(call);
  ledgers_[Raw(call.range)].RaiseMark(response.committed());

  if (response.outcome() == v1::Response::DONE) {
    router_.OnServed(link);
    // Any replica may have served a stale read.
    if (!call.stale) router_.OnLeader(link, call.range, NodeId{response.leader()});
    return Finish(call, std::move(response));
  }

  call.reason = response.reason();
  switch (response.outcome()) {
    case v1::Response::INVALID:
      return call.maybe_applied ? GiveUp(call) : Finish(call, std::move(response));
    case v1::Response::STALE_MARK:
      if (call.maybe_applied) return GiveUp(call);
      break;
    case v1::Response::NOT_APPLIED:
      router_.OnNotServed(link, now);
      break;
    default:  // Also an outcome that a later version has added.
      call.maybe_applied = true;
      router_.OnNotServed(link, now);
  }
  Retry(call, now);
}

void Dispatcher::Retry(Call& call, Instant now) {
  const Duration pause = PauseFor(call);
  // An attempt with no time to be answered could only turn "not applied" into "outcome unknown".
  if (now + pause + 2 * call.margin >= call.deadline) return GiveUp(call);
  if (pause == 0s) return Route(call, now);
  call.rests_until = now + pause;
  resting_.emplace(call.rests_until, call.id);
}

// None at first, since another node is likely to do better. Then spread, by a multiplicative hash,
// so that calls that failed together do not return together.
Duration Dispatcher::PauseFor(const Call& call) const {
  if (call.attempts == 1) return 0s;
  const Duration longest = Doubled(10ms, call.attempts - 2, 200ms);
  const auto percent = static_cast<int>(((client_ + Raw(call.id)) * 0x9E3779B97F4A7C15 >> 32) % 50);
  return longest - longest * percent / 100;
}

void Dispatcher::Expire(Call& call) {
  if (call.tag != 0) call.maybe_applied = true;
  if (stranded_.contains(call.id)) {
    call.reason = router_.Trouble();
  } else if (call.reason.empty() && call.link != kNoLink) {
    call.reason = fmt::format("{} did not answer in time. See `gyre status`, or allow more time.",
                              Printable(router_.AddressOf(call.link)));
  }
  LeaveLane(call);
  stranded_.erase(call.id);
  resting_.erase({call.rests_until, call.id});
  GiveUp(call);
}

void Dispatcher::GiveUp(Call& call) {
  const bool unknown = call.maybe_applied && call.number != 0;
  Finish(call, FailureOf(unknown ? v1::Response::UNKNOWN : v1::Response::NOT_APPLIED,
                         std::move(call.reason)));
}

void Dispatcher::Finish(Call& call, v1::Response&& response) {
  completions_.push_back({std::move(call.done), std::move(response)});
  if (call.number != 0) ledgers_[Raw(call.range)].Close(call.number);
  polls_ -= call.poll;
  if (!call.poll) bytes_in_flight_ -= call.bytes;
  const CallId id = call.id;
  deadlines_.erase({call.deadline, id});
  calls_.erase(id);
}

void Dispatcher::LeaveLane(Call& call) {
  if (call.link == kNoLink) return;
  Lane& lane = lanes_.at(std::exchange(call.link, kNoLink));
  if (call.tag == 0) {
    lane.queued.erase(call.id);
  } else {
    lane.sent.erase(std::exchange(call.tag, 0));
    lane.polls_sent -= call.poll;
  }
}

}  // namespace gyre::sdk
