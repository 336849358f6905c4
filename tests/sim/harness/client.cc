#include "tests/sim/harness/client.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "tests/sim/harness/cluster.h"

namespace gyre::sim {
namespace {

using checker::Code;
using checker::Kind;
using checker::Outcome;

constexpr Duration kLatency = 200us;
constexpr Duration kRetryPause = 20ms;
// A node answers by the request's timeout, give or take a tick and the way back.
constexpr Duration kGrace = 50ms;

template <typename Write>
Write* EncodeWrite(const Operation& operation, Write* write) {
  write->set_key(operation.key);
  if (operation.if_absent) write->mutable_condition()->set_if_absent(true);
  if (operation.if_revision) write->mutable_condition()->set_if_revision(*operation.if_revision);
  return write;
}

void Encode(const Operation& operation, v1::Operation& out) {
  switch (operation.kind) {
    case Kind::kGet:
      return out.mutable_get()->set_key(operation.key);
    case Kind::kPut:
      return EncodeWrite(operation, out.mutable_put())->set_value(operation.value);
    case Kind::kDelete:
      return void(EncodeWrite(operation, out.mutable_remove()));
    case Kind::kIncrement:
      return EncodeWrite(operation, out.mutable_increment())->set_amount(operation.amount);
  }
}

checker::Result Decode(const v1::Result& result) {
  static const std::map<v1::Result::Code, Code> codes = {
      {v1::Result::OK, Code::kOk},
      {v1::Result::ABSENT, Code::kAbsent},
      {v1::Result::CONDITION_FAILED, Code::kConditionFailed},
      {v1::Result::NOT_AN_INTEGER, Code::kNotAnInteger},
      {v1::Result::WOULD_OVERFLOW, Code::kWouldOverflow}};
  return {codes.at(result.code()), result.value(), result.number(), result.revision()};
}

v1::Response Without(uint64_t tag, v1::Response::Outcome outcome, std::string reason) {
  v1::Response response;
  response.set_tag(tag);
  response.set_outcome(outcome);
  response.set_reason(std::move(reason));
  return response;
}

}  // namespace

Operation Get(std::string key) { return {.kind = Kind::kGet, .key = std::move(key)}; }
Operation Delete(std::string key) { return {.kind = Kind::kDelete, .key = std::move(key)}; }

Operation Put(std::string key, std::string value) {
  return {.kind = Kind::kPut, .key = std::move(key), .value = std::move(value)};
}

Operation Increment(std::string key, int64_t amount) {
  return {.kind = Kind::kIncrement, .key = std::move(key), .amount = amount};
}

Operation IfAbsent(Operation write) {
  write.if_absent = true;
  return write;
}

Client::Client(Cluster& cluster, int number, ClientOptions options)
    : options(options),
      cluster_(cluster),
      world_(cluster.world()),
      number_(number),
      id_(world_.random().Next() | 1) {}

Client::CallPtr Client::Begin(std::vector<Operation> operations,
                              std::function<void(const Call&)> done) {
  auto call = std::make_shared<Call>();
  call->range_ = cluster_.RangeOf(operations.front().key);
  call->history_index_ = cluster_.history().size();
  call->began_ = world_.now();
  call->done_ = std::move(done);
  for (Operation& operation : operations) {
    operation.client = number_;
    operation.start = operation.end = world_.now() / 1us;
    Encode(operation, *call->request_.add_operations());
    cluster_.history().push_back(operation);
  }
  call->operations = std::move(operations);

  if (options.retries && call->operation().kind != Kind::kGet) {
    call->request_.mutable_origin()->set_client(id_);
    call->request_.mutable_origin()->set_number(ledgers_[call->range_].Open());
  }
  Attempt(call);
  return call;
}

Operation Client::Await(const CallPtr& call) {
  cluster_.RunUntil([&](Cluster&) { return call->finished; }, 2 * options.timeout + 1s);
  return call->operation();
}

void Client::Attempt(const CallPtr& call) {
  Random& random = world_.random();
  Duration timeout = std::max<Duration>(call->began_ + options.timeout - world_.now(), 1ms);
  if (options.retries) timeout = std::min(timeout, options.patience);

  v1::Request& request = call->request_;
  request.set_tag(++last_tag_);
  request.set_timeout_ms(timeout / 1ms);
  if (request.has_origin()) {
    const Ledger& ledger = ledgers_[call->range_];
    request.mutable_origin()->set_lowest_awaited(ledger.lowest_awaited());
    request.mutable_origin()->set_retry(call->maybe_applied_);
    if (!call->maybe_applied_) request.mutable_origin()->set_mark(ledger.mark());
  }
  world_.After(timeout + kGrace, [this, call, tag = request.tag()] {
    OnResponse(call, Without(tag, v1::Response::UNKNOWN, "the node did not answer"));
  });

  Machine& machine = options.via != nullptr ? *options.via : cluster_.AnyMachine();
  auto arrive = [this, call, &machine, request] { Arrive(call, machine, request); };
  if (std::exchange(hold_next_attempt_, false)) {
    held_attempt_ = arrive;
  } else if (random.Percent(options.mishaps)) {
    // A first attempt travels once, but a retry leaves a receipt, so even a copy must do no harm.
    if (request.origin().retry()) world_.After(random.Around(kLatency), arrive);
    world_.After(random.UpTo(3 * timeout), std::move(arrive));
  } else {
    world_.After(random.Around(kLatency), std::move(arrive));
  }
}

void Client::ReleaseAttempt() { std::exchange(held_attempt_, nullptr)(); }

void Client::Arrive(const CallPtr& call, Machine& machine, v1::Request request) {
  if (!machine.running()) {
    return Reply(call,
                 Without(request.tag(), v1::Response::NOT_APPLIED, "the connection was refused"));
  }
  if (request.has_origin() && call->finished) world_.Count("attempts that outlived their request");
  if (world_.tracing()) {
    world_.Trace("client {} asks {}: {}", number_, machine.name(), request.ShortDebugString());
  }
  machine.Submit(std::move(request),
                 [this, call](v1::Response&& response) { Reply(call, std::move(response)); });
}

void Client::Reply(const CallPtr& call, v1::Response response) {
  if (std::exchange(lose_next_reply_, false) || world_.random().Percent(options.mishaps)) return;
  world_.After(world_.random().Around(kLatency),
               [this, call, response = std::move(response)] { OnResponse(call, response); });
}

void Client::OnResponse(const CallPtr& call, const v1::Response& response) {
  // Only the latest attempt is heeded, and only once.
  if (call->finished || response.tag() != call->request_.tag()) return;
  call->request_.set_tag(0);
  ledgers_[call->range_].RaiseMark(response.committed());

  const v1::Response::Outcome outcome = response.outcome();
  if (outcome == v1::Response::INVALID) world_.Fail("a request was refused: " + response.reason());
  if (outcome == v1::Response::UNKNOWN) call->maybe_applied_ = true;
  const bool forgotten = outcome == v1::Response::STALE_MARK && call->maybe_applied_;
  if (forgotten) world_.Count("retries that came after an eviction");

  const bool time_left = world_.now() + 2 * kRetryPause < call->began_ + options.timeout;
  if (outcome == v1::Response::DONE || forgotten || !options.retries || !time_left) {
    return Finish(*call, response);
  }
  if (call->maybe_applied_ && call->request_.has_origin()) world_.Count("writes retried");
  world_.After(world_.random().Around(kRetryPause), [this, call] { Attempt(call); });
}

void Client::Finish(Call& call, const v1::Response& response) {
  const bool answered = response.outcome() == v1::Response::DONE;
  GYRE_CHECK(!answered || response.results_size() == std::ssize(call.operations));
  const Outcome otherwise = call.maybe_applied_ ? Outcome::kUnknown : Outcome::kNotApplied;
  for (size_t index = 0; index < call.operations.size(); ++index) {
    Operation& operation = call.operations[index];
    operation.end = world_.now() / 1us;
    operation.outcome = answered ? Outcome::kAnswered : otherwise;
    if (answered) operation.result = Decode(response.results(index));
    cluster_.history()[call.history_index_ + index] = operation;
    if (world_.tracing()) world_.Trace("{} {}", Describe(operation), response.reason());
  }
  world_.Count(answered              ? "requests answered"
               : call.maybe_applied_ ? "requests of unknown outcome"
                                     : "requests not applied");
  if (call.request_.has_origin()) ledgers_[call.range_].Close(call.request_.origin().number());
  call.finished = true;
  call.reason = response.reason();
  call.took = world_.now() - call.began_;
  if (call.done_) call.done_(call);
}

}  // namespace gyre::sim
