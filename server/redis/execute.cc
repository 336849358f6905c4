#include "server/redis/execute.h"

#include <utility>

#include "keyspace/multi.h"
#include "proto/outcome.h"
#include "server/redis/arguments.h"

namespace gyre::redis {
namespace {

void AllowStale(v1::Operation& operation) {
  if (operation.has_get()) operation.mutable_get()->set_stale(true);
  if (operation.has_inspect()) operation.mutable_inspect()->set_stale(true);
  if (operation.has_get_fields()) operation.mutable_get_fields()->set_stale(true);
  if (!operation.has_batch()) return;
  for (v1::Operation& each : *operation.mutable_batch()->mutable_operations()) AllowStale(each);
}

}  // namespace

absl::Status MakeOperation(const Command& command, Args& args, bool stale,
                           v1::Operation& operation) {
  absl::Status status = command.handler.parse(args, operation);
  if (stale && command.access == Access::kRead) AllowStale(operation);
  return status;
}

void AnswerOperation(const Command& command, const Args& args, const v1::Result& result,
                     Reply reply) {
  if (result.code() == v1::Result::WRONG_TYPE) return reply.Error(WrongType());
  absl::Status failure = FailureIn(result);
  for (const v1::Result& part : result.results()) failure.Update(FailureIn(part));
  failure.ok() ? command.handler.answer(args, result, reply) : reply.Error(failure);
}

void ExecuteAtomically(keyspace::Gateway& gateway, v1::Operation operation, OnResult done) {
  if (gateway.ring() == nullptr) return done(NoCluster());
  if (!keyspace::CheckOneRange(*gateway.ring(), operation).ok()) {
    return done(Error("CROSSSLOT Keys in request don't hash to the same slot"));
  }
  v1::Request request;
  *request.add_operations() = std::move(operation);
  gateway.Submit(std::move(request), [done = std::move(done)](v1::Response&& response) mutable {
    if (const absl::Status status = StatusOf(response); !status.ok()) {
      return done(Translate(status));
    }
    done(std::move(*response.mutable_results(0)));
  });
}

void ExecuteRangeByRange(keyspace::Gateway& gateway, v1::Operation reads, OnResult done) {
  keyspace::RunMulti(gateway, std::move(*reads.mutable_batch()->mutable_operations()), {},
                     [done = std::move(done)](absl::StatusOr<keyspace::Results> results) mutable {
                       if (!results.ok()) return done(Translate(results.status()));
                       v1::Result whole;
                       *whole.mutable_results() = *std::move(results);
                       done(std::move(whole));
                     });
}

// Cluster-aware clients send a command again on TRYAGAIN, so that must mean "not applied".
absl::Status Translate(const absl::Status& failure) {
  const std::string_view code = absl::IsAborted(failure)   ? "TRYAGAIN"
                                : absl::IsUnknown(failure) ? "UNKNOWN"
                                                           : "ERR";
  return Error("{} {}", code, MessageOf(failure));
}

absl::Status FailureIn(const v1::Result& result) {
  switch (result.code()) {
    case v1::Result::OK:
    case v1::Result::ABSENT:
    case v1::Result::CONDITION_FAILED:
    case v1::Result::NOT_AN_INTEGER:
    case v1::Result::NOT_A_FLOAT:
    case v1::Result::WOULD_OVERFLOW:
    case v1::Result::WRONG_TYPE:
      return absl::OkStatus();
    default:
      return Translate(StatusOf(v1::Operation::KIND_NOT_SET, result));
  }
}

absl::Status WrongType() {
  return Error("WRONGTYPE Operation against a key holding the wrong kind of value");
}

absl::Status NoCluster() {
  return Translate(
      NotApplied("this node is not in a cluster yet. See what it waits for with: gyre status"));
}

}  // namespace gyre::redis
