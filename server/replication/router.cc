#include "server/replication/router.h"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "base/limits.h"
#include "base/text.h"
#include "proto/operation.h"

namespace gyre::replication {
namespace {

constexpr size_t kCallOverhead = 512;

v1::Response ResponseOf(v1::Response::Outcome outcome, std::string reason = {}) {
  v1::Response response;
  response.set_outcome(outcome);
  response.set_reason(std::move(reason));
  return response;
}

}  // namespace

// A peer may still answer a tag of this node's last process, so tags start at random.
Router::Router(Context& context, const Replicas& replicas)
    : context_(context), replicas_(replicas), last_tag_(context.self.boot >> 16) {}

void Router::Submit(v1::Request request, bool system_range, Done done) {
  if (const absl::Status shape = Validate(request); !shape.ok()) {
    return Refuse(request.tag(), std::move(done), v1::Response::INVALID,
                  std::string(shape.message()));
  }
  const Ring* ring = context_.ring.get();
  if (ring == nullptr) {
    return Refuse(request.tag(), std::move(done), v1::Response::NOT_APPLIED,
                  "this node is not in a cluster yet. See what it waits for with: gyre status");
  }

  const absl::StatusOr<RangeId> range =
      system_range ? ring->system_range() : keyspace::CheckOneRange(*ring, request);
  if (!range.ok()) {
    return Refuse(request.tag(), std::move(done), v1::Response::INVALID,
                  std::string(range.status().message()));
  }
  if (!system_range) {
    if (std::string reason = WhyNoRoom(request); !reason.empty()) {
      return Refuse(request.tag(), std::move(done), v1::Response::NOT_APPLIED, std::move(reason));
    }
    GYRE_CHECK(LaneOf(*ring, *range, context_.self.lane.count) == context_.self.lane.index);
    ++context_.client_work;
  }
  const bool originate = IsWrite(request) && !request.has_origin();
  Admit(originate ? Call::Duty::kOriginate : Call::Duty::kDeliver, *range, std::move(request),
        std::move(done));
}

// Polls wait for seconds by design, so they have room of their own and never hold up a stop.
std::string Router::WhyNoRoom(const v1::Request& request) const {
  if (!IsPoll(request)) {
    if (bytes_ <= context_.options.queue_bytes) return {};
    return fmt::format("this node has {} of requests in flight; send fewer at a time",
                       FormatBytes(bytes_));
  }
  if (context_.self.stopping) return "this node is stopping; use another";
  if (poll_bytes_ <= context_.options.queue_bytes / 2) return {};
  return "this node carries as many watches as it has room for; watch fewer prefixes";
}

void Router::Refuse(uint64_t tag, Done done, v1::Response::Outcome outcome, std::string reason) {
  finished_.emplace_back(std::move(done), ResponseOf(outcome, std::move(reason)))
      .second.set_tag(tag);
}

void Router::Admit(Call::Duty duty, RangeId range, v1::Request&& request, Done done) {
  routes_.resize(replicas_.size());
  if (duty == Call::Duty::kOriginate) {
    request.mutable_origin()->set_client(context_.self.boot);
    request.mutable_origin()->set_number(routes_[Raw(range)].ledger.Open());
  }
  const Duration timeout = request.timeout_ms() == 0 ? kDefaultTimeout : request.timeout_ms() * 1ms;
  const size_t bytes = request.ByteSizeLong() + kCallOverhead;
  const uint64_t tag = request.tag();
  (IsPoll(request) ? poll_bytes_ : bytes_) += bytes;
  first_deadline_ = std::min(first_deadline_, context_.now + timeout);
  ready_.push_back(std::make_unique<Call>(duty, range, std::move(request), std::move(done),
                                          context_.now + timeout, bytes, tag));
}

void Router::Prefetch(RangeId range, const v1::Request& request) const {
  if (request.operations().empty() || LeaderHere(range) == nullptr) return;
  context_.store.Prefetch(range, KeyOf(request.operations(0)));
}

void Router::OnForward(Peer& from, const v1::Forward& forward) {
  const auto range = static_cast<RangeId>(forward.range());
  const Asker asker{&from, forward.request().tag()};
  if (const absl::Status shape = Validate(forward.request()); !shape.ok()) {
    return context_.Answer(asker, ResponseOf(v1::Response::INVALID, std::string(shape.message())));
  }
  if (std::optional<v1::Response> response = ReadStale(range, forward.request(), asker)) {
    return context_.Answer(asker, *std::move(response));
  }
  Leader* here = LeaderHere(range);
  if (here != nullptr && here->Execute(forward.request(), asker, Decode(forward.promised())))
    return;

  const Replica* replica = replicas_[Raw(range)].get();
  const NodeId leader = replica == nullptr ? kNoNode : replica->leader();
  if (forward.relayed() || leader == kNoNode || leader == from.id() || leader == context_.self.id ||
      !WhyNoRoom(forward.request()).empty()) {
    return context_.Answer(asker, ResponseOf(v1::Response::NOT_APPLIED));
  }
  Admit(Call::Duty::kRelay, range, v1::Request(forward.request()),
        [this, asker](v1::Response&& response) { context_.Answer(asker, std::move(response)); });
}

Leader* Router::LeaderHere(RangeId range) const {
  Replica* replica = replicas_[Raw(range)].get();
  return replica == nullptr ? nullptr : replica->leading();
}

std::optional<v1::Response> Router::ReadStale(RangeId range, const v1::Request& request,
                                              Asker asker) const {
  Replica* replica = replicas_[Raw(range)].get();
  if (replica == nullptr || !IsStale(request) || !context_.HasRoomToAnswer(asker)) {
    return std::nullopt;
  }
  return replica->ReadStale(request);
}

// A voter that is up in this node's zone, or kNoNode.
NodeId Router::Neighbour(RangeId range) const {
  const v1::Member* self = context_.ring->FindMember(context_.self.id);
  if (self == nullptr || self->zone().empty()) return kNoNode;
  for (const NodeId voter : context_.ring->PlacementOf(range).voters()) {
    if (voter == context_.self.id || !context_.IsUp(voter, range)) continue;
    if (context_.ring->FindMember(voter)->zone() == self->zone()) return voter;
  }
  return kNoNode;
}

NodeId Router::ChooseTarget(const Call& call) const {
  const Replica* replica = replicas_[Raw(call.range)].get();
  if (replica != nullptr && replica->leader() != kNoNode) return replica->leader();
  if (call.attempts == 0 && IsStale(call.request)) {
    if (const NodeId neighbour = Neighbour(call.range); neighbour != kNoNode) return neighbour;
  }

  const auto reachable = [&](NodeId node) {
    return node != context_.self.id && context_.IsUp(node, call.range);
  };
  const NodeId last_answered = routes_[Raw(call.range)].last_answered;
  if (reachable(last_answered)) return last_answered;

  // Any voter that hears the leader passes the request on.
  NodeList voters;
  std::ranges::copy_if(context_.ring->PlacementOf(call.range).voters(), std::back_inserter(voters),
                       reachable);
  return voters.empty() ? kNoNode : voters[call.attempts % voters.size()];
}

void Router::Attempt(CallPtr call) {
  v1::Request& request = call->request;
  if (std::optional<v1::Response> response = ReadStale(call->range, request, {})) {
    return Finish(std::move(call), *std::move(response));
  }
  request.set_tag(++last_tag_);
  if (call->duty == Call::Duty::kOriginate) {
    Ledger& ledger = routes_[Raw(call->range)].ledger;
    if (replicas_[Raw(call->range)] != nullptr) {
      ledger.RaiseMark(context_.store.state(call->range).committed);
    }
    v1::Origin& origin = *request.mutable_origin();
    origin.set_lowest_awaited(ledger.lowest_awaited());
    // The mark must be older than any attempt that may have been applied.
    if (!origin.retry()) origin.set_mark(ledger.mark());
  }

  const NodeId target = ChooseTarget(*call);
  ++call->attempts;
  if (target != kNoNode && target != context_.self.id) {
    Peer& peer = context_.PeerOf(target, call->range);
    call->sent_to = &peer;
    Forward(*call, peer);
  } else if (Leader* leader = LeaderHere(call->range);
             leader != nullptr && leader->Execute(request, {nullptr, request.tag()})) {
    call->sent_to = nullptr;
  } else {
    return Conclude(std::move(call), ResponseOf(v1::Response::NOT_APPLIED));
  }
  sent_.emplace(last_tag_, std::move(call));
}

void Router::Forward(Call& call, Peer& peer) {
  v1::Forward& forward = *peer.Outgoing(call.bytes).add_forwards();
  forward.set_range(Raw(call.range));
  forward.set_relayed(call.duty == Call::Duty::kRelay);
  // The frame leaves in this flush, before anything can end the call, so it only borrows this.
  forward.unsafe_arena_set_allocated_request(&call.request);
  if (!IsWrite(call.request) && replicas_[Raw(call.range)] != nullptr) {
    Encode(context_.store.state(call.range).promised, forward.mutable_promised());
  }
}

void Router::OnResponse(Peer* from, v1::Response&& response) {
  // Only the latest attempt is heeded.
  const auto found = sent_.find(response.tag());
  if (found == sent_.end() || found->second->sent_to != from) return;
  CallPtr call = std::move(found->second);
  sent_.erase(found);

  if (response.outcome() == v1::Response::DONE && from != nullptr && !IsStale(call->request)) {
    if (response.leader() == 0) response.set_leader(Raw(from->id()));
    const NodeId leader{response.leader()};
    routes_[Raw(call->range)].last_answered =
        context_.IsUp(leader, call->range) ? leader : from->id();
  }
  Conclude(std::move(call), std::move(response));
}

// Decides what follows an attempt: an answer, or another attempt.
void Router::Conclude(CallPtr call, v1::Response&& response) {
  Route& route = routes_[Raw(call->range)];
  route.ledger.RaiseMark(response.committed());
  const v1::Response::Outcome outcome = response.outcome();
  if (outcome == v1::Response::DONE || outcome == v1::Response::INVALID ||
      call->duty == Call::Duty::kRelay) {
    return Finish(std::move(call), std::move(response));
  }

  if (outcome == v1::Response::STALE_MARK) {
    if (call->duty != Call::Duty::kOriginate) return Finish(std::move(call), std::move(response));
    if (call->request.origin().retry()) {
      response.set_outcome(v1::Response::UNKNOWN);
      return Finish(std::move(call), std::move(response));
    }
    const bool fresher = route.ledger.mark() > call->request.origin().mark();
    return (fresher ? ready_ : parked_).push_back(std::move(call));
  }

  route.last_answered = kNoNode;
  if (outcome != v1::Response::NOT_APPLIED && IsWrite(call->request)) {
    if (call->duty != Call::Duty::kOriginate) {
      response.set_reason("the range's leader was lost before it answered");
      return Finish(std::move(call), std::move(response));
    }
    call->request.mutable_origin()->set_retry(true);
  }
  parked_.push_back(std::move(call));
}

void Router::Finish(CallPtr call, v1::Response&& response) {
  if (call->duty == Call::Duty::kOriginate) {
    routes_[Raw(call->range)].ledger.Close(call->request.origin().number());
  }
  (IsPoll(call->request) ? poll_bytes_ : bytes_) -= call->bytes;
  response.set_tag(call->tag);
  finished_.emplace_back(std::move(call->done), std::move(response));
}

// In the order of sending, which a hash map would not keep.
template <typename Predicate>
std::vector<Router::CallPtr> Router::TakeSent(Predicate wanted) {
  std::vector<CallPtr> taken;
  for (auto& [tag, call] : sent_) {
    if (wanted(*call)) taken.push_back(std::move(call));
  }
  for (const CallPtr& call : taken) sent_.erase(call->request.tag());
  std::ranges::sort(taken, {}, [](const CallPtr& call) { return call->request.tag(); });
  return taken;
}

void Router::OnInterrupted(const Peer& peer) {
  for (CallPtr& call : TakeSent([&](const Call& sent) { return sent.sent_to == &peer; })) {
    Conclude(std::move(call), ResponseOf(v1::Response::UNKNOWN));
  }
}

void Router::Tick() {
  context_.leaders_changed = true;
  const bool ending_polls = context_.self.stopping && poll_bytes_ > 0;
  if (context_.now < first_deadline_ && !ending_polls) return;

  first_deadline_ = Instant::max();
  const auto overdue = [&](const Call& call) {
    if (ending_polls && IsPoll(call.request)) return true;
    if (call.deadline > context_.now) first_deadline_ = std::min(first_deadline_, call.deadline);
    return call.deadline <= context_.now;
  };
  for (CallPtr& call : TakeSent(overdue)) GiveUp(std::move(call), /*in_flight=*/true);
  for (std::vector<CallPtr>* waiting : {&parked_, &ready_}) {
    for (CallPtr& call : *waiting) {
      if (overdue(*call)) GiveUp(std::move(call), /*in_flight=*/false);
    }
    std::erase(*waiting, nullptr);
  }
}

void Router::GiveUp(CallPtr call, bool in_flight) {
  const bool retried = call->duty == Call::Duty::kOriginate && call->request.origin().retry();
  const bool unknown = IsWrite(call->request) && (in_flight || retried);
  v1::Response response = ResponseOf(unknown ? v1::Response::UNKNOWN : v1::Response::NOT_APPLIED,
                                     Diagnose(call->range));
  Finish(std::move(call), std::move(response));
}

std::string Router::Diagnose(RangeId range) const {
  const Ring& ring = *context_.ring;
  const Placement& placement = ring.PlacementOf(range);
  const std::string subject =
      range == ring.system_range() ? "the system range" : fmt::format("range {}", Raw(range));
  if (context_.QuorumIsUp(range)) {
    return fmt::format(
        "the leader of {} did not answer in time. Allow longer, or look for the cause with: "
        "gyre status",
        subject);
  }

  std::vector<std::string> up;
  std::vector<std::string> down;
  for (const NodeId voter : placement.voters()) {
    (context_.IsUp(voter, range) ? up : down).push_back(Printable(ring.FindMember(voter)->name()));
  }
  const std::string answering =
      up.empty() ? "none answers"
                 : fmt::format("only {} answer{}", fmt::join(up, ", "), up.size() == 1 ? "s" : "");
  return fmt::format("{} needs a majority of its {} replicas, and {}. Start gyred on {}.", subject,
                     placement.voters().size(), answering, fmt::join(down, " or "));
}

bool Router::Advance() {
  if (std::exchange(context_.leaders_changed, false)) {
    std::ranges::move(parked_, std::back_inserter(ready_));
    parked_.clear();
  }
  if (ready_.empty() && context_.answers.empty() && finished_.empty()) return false;

  for (const CallPtr& call : ready_) Prefetch(call->range, call->request);
  // Each step may add to any of these lists.
  for (CallPtr& call : std::exchange(ready_, {})) Attempt(std::move(call));
  for (v1::Response& answer : std::exchange(context_.answers, {})) {
    OnResponse(nullptr, std::move(answer));
  }
  for (auto& [done, response] : std::exchange(finished_, {})) done(std::move(response));
  return true;
}

}  // namespace gyre::replication
