#include "tests/unit/client/world.h"

#include <numeric>

#include "membership/phases.h"
#include "membership/planner.h"
#include "proto/operation.h"
#include "proto/outcome.h"

namespace gyre::sdk {
namespace {

constexpr ClusterId kCluster{77};

std::string AddressOf(uint64_t node) { return "n" + std::to_string(node); }

}  // namespace

World::World(int nodes, const std::vector<std::string>& endpoints, uint64_t seed)
    : random_(seed), dispatcher_(seed + 1, endpoints, *this) {
  std::vector<int> members(nodes);
  std::iota(members.begin(), members.end(), 1);
  ChangeRing(members);
}

World::CallPtr World::Increment(const std::string& key, Duration timeout) {
  v1::Operation operation;
  operation.mutable_increment()->set_key(key);
  operation.mutable_increment()->set_amount(1);
  return Submit(std::move(operation), timeout);
}

World::CallPtr World::Get(const std::string& key, Duration timeout) {
  v1::Operation operation;
  operation.mutable_get()->set_key(key);
  return Submit(std::move(operation), timeout);
}

World::CallPtr World::Submit(v1::Operation operation, Duration timeout, Dispatcher::Party party) {
  while (dispatcher_.router().ring() == nullptr) Step();
  auto call = std::make_shared<Call>(Call{.start = now_, .deadline = now_ + timeout});
  const auto done = [this, call, kind = operation.kind_case()](v1::Response&& response) {
    GYRE_CHECK(!call->result);
    const absl::Status status = StatusOf(kind, response);
    call->result = status.ok() ? absl::StatusOr<v1::Result>(response.results(0)) : status;
    call->end = now_;
  };
  v1::Request request;
  *request.add_operations() = std::move(operation);
  dispatcher_.Submit(std::move(request), call->deadline, done, now_, party);
  Flush();
  return call;
}

World::CallPtr World::Await(CallPtr call) {
  while (!call->result) Step();
  return call;
}

void World::Run(Duration span) {
  const Instant end = now_ + span;
  After(span, [] {});
  while (now_ < end) Step();
}

void World::Step() {
  if (!events_.empty() && events_.begin()->first <= dispatcher_.next_tick()) {
    auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  } else {
    now_ = std::max(now_, dispatcher_.next_tick());
    dispatcher_.Tick(now_);
  }
  for (Completion& completion : dispatcher_.TakeCompletions()) {
    completion.done(std::move(completion.response));
  }
  Flush();
}

void World::Flush() {
  for (auto& [id, link] : links_) {
    v1::RequestBatch batch;
    if (!link.writable || !dispatcher_.FillBatch(id, batch, now_)) continue;
    ++batches;
    link.writable = false;
    OnLink(id, 0s, [this, id, batch] {
      links_.at(id).writable = true;
      for (const v1::Request& request : batch.requests()) Serve(id, request);
    });
  }
}

void World::After(Duration delay, std::function<void()> event) {
  events_.emplace(now_ + delay, std::move(event));
}

void World::OnLink(LinkId link, Duration delay, std::function<void()> event) {
  if (links_.contains(link)) delay += distances[links_.at(link).node];
  After(delay + 100us + random_() % 400 * 1us, [this, link, event = std::move(event)] {
    if (!links_.contains(link)) return;
    const int node = links_.at(link).node;
    if (node == 0 || health_[node] == Health::kFrozen) return OnLink(link, 100ms, event);
    if (health_[node] == Health::kDead) {
      return dispatcher_.OnLinkDown(link, absl::UnavailableError("connection refused"), now_);
    }
    event();
  });
}

void World::Open(LinkId link, const std::string& address) {
  ++dials;
  links_[link] = {.node = wires_.at(address), .writable = true};
  AskRoutes(link);
}

void World::AskRoutes(LinkId link) {
  OnLink(link, 0s, [this, link] {
    const int node = links_.at(link).node;
    v1::Routes routes;
    routes.set_self(node);
    *routes.mutable_ring() = ring_->proto();
    if (health_[node] == Health::kStranger) routes.mutable_ring()->set_cluster(Raw(kCluster) + 1);
    for (const v1::Member& member : ring_->members()) {
      v1::Routes::Node& listed = *routes.add_nodes();
      listed.set_id(member.id());
      listed.set_address(AddressOf(member.id()));
    }
    dispatcher_.OnRoutes(link, routes, now_);
  });
}

void World::Serve(LinkId link, const v1::Request& request) {
  const int node = links_.at(link).node;
  arrivals.push_back({node, request});
  const bool cut_off = health_[node] == Health::kCutOff;

  v1::ResponseBatch batch;
  batch.set_epoch(Raw(ring_->epoch()));
  v1::Response& response = *batch.add_responses();
  response.set_reason("the leader was lost");
  switch (cut_off ? Fate::kRefused : fate()) {
    case Fate::kServed:
      response = Apply(request);
      if (const int leader = LeaderOf(std::string(KeyOf(request.operations(0))));
          leader != node && !IsStale(request)) {
        response.set_leader(leader);
      }
      break;
    case Fate::kRefused:
      response.set_outcome(v1::Response::NOT_APPLIED);
      response.set_reason("no quorum");
      break;
    case Fate::kAnswerLost:
      Apply(request);
      break;
    case Fate::kStraggles:
      After(random_() % 500 * 1ms, [this, request] { Apply(request); });
      break;
  }
  response.set_tag(request.tag());
  OnLink(link, (cut_off ? request.timeout_ms() : request.operations(0).poll().wait_ms()) * 1ms,
         [this, link, batch]() mutable { dispatcher_.OnResponses(link, batch, now_); });
}

v1::Response World::Apply(const v1::Request& request) {
  const std::string key(KeyOf(request.operations(0)));
  Range& range = ranges_[ring_->RangeOf(key)];
  const v1::Origin& origin = request.origin();
  v1::Response response;
  response.set_outcome(v1::Response::DONE);
  if (!IsWrite(request.operations(0))) {
    response.add_results()->set_value(std::to_string(values_[key]));
  } else if (range.receipts.contains(origin.number())) {
    *response.add_results() = range.receipts[origin.number()];
  } else if (origin.number() < range.lowest_awaited || origin.mark() < range.forgotten) {
    response.set_outcome(v1::Response::STALE_MARK);
    response.set_reason("its result was forgotten");
  } else {
    v1::Result& result = *response.add_results();
    result.set_number(++values_[key]);
    result.set_revision(++range.seq);
    range.receipts[origin.number()] = result;
    range.lowest_awaited = std::max(range.lowest_awaited, origin.lowest_awaited());
    range.receipts.erase(range.receipts.begin(), range.receipts.lower_bound(range.lowest_awaited));
  }
  response.set_committed(range.seq);
  return response;
}

void World::SetHealth(int node, Health health) {
  health_[node] = health;
  if (health != Health::kDead) return;
  for (const auto& [id, link] : links_) {
    if (link.node == node) OnLink(id, 0s, [] {});
  }
}

void World::ChangeRing(const std::vector<int>& members) {
  std::vector<v1::Member> wanted;
  for (const int node : members) {
    v1::Member& member = wanted.emplace_back();
    member.set_id(node);
    member.set_name(AddressOf(node));
    member.set_weight(1);
    wires_.emplace(AddressOf(node), node);
  }
  if (ring_ == nullptr) {
    ring_ = FirstRing(kCluster, PlanFirstLayout(wanted, 3, 16).value().layout);
    return;
  }
  ring_ =
      BeginChange(*ring_, PlanNextLayout(ring_->proto().current(), wanted, 3).value().layout, {});
  while (!ring_->stable()) ring_ = AdvanceChange(*ring_);
}

void World::Forget() {
  for (auto& [id, range] : ranges_) range = {.seq = range.seq, .forgotten = range.seq};
}

int World::LeaderOf(const std::string& key) const {
  const NodeList& replicas = ring_->PlacementOf(ring_->RangeOf(key)).current;
  for (const NodeId replica : replicas) {
    const auto found = health_.find(static_cast<int>(replica));
    if (found == health_.end() || found->second == Health::kWell) return static_cast<int>(replica);
  }
  return static_cast<int>(replicas.front());
}

std::string World::KeyLedBy(int node) const {
  for (int i = 0;; ++i) {
    if (std::string key = "key" + std::to_string(i); LeaderOf(key) == node) return key;
  }
}

}  // namespace gyre::sdk
