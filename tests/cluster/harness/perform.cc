#include "tests/cluster/harness/perform.h"

#include <utility>

#include "base/check.h"
#include "base/text.h"

namespace gyre::harness {
namespace {

using checker::Code;
using checker::Kind;
using checker::Operation;
using checker::Outcome;
using checker::Result;

std::string Answer(Operation& operation, Result result) {
  operation.outcome = Outcome::kAnswered;
  operation.result = std::move(result);
  return "";
}

std::string Fail(Operation& operation, bool not_applied, std::string error) {
  operation.outcome = not_applied ? Outcome::kNotApplied : Outcome::kUnknown;
  return error;
}

absl::StatusOr<Result> Call(Client& client, const Operation& operation) {
  const WriteOptions options = {.if_absent = operation.if_absent,
                                .if_revision = operation.if_revision};
  switch (operation.kind) {
    case Kind::kGet: {
      const absl::StatusOr<Entry> entry = client.Get(operation.key);
      if (!entry.ok()) return entry.status();
      return Result{.value = entry->value, .revision = entry->revision};
    }
    case Kind::kPut: {
      const absl::StatusOr<Revision> revision = client.Put(operation.key, operation.value, options);
      if (!revision.ok()) return revision.status();
      return Result{.revision = *revision};
    }
    case Kind::kDelete: {
      const absl::StatusOr<bool> existed = client.Delete(operation.key, options);
      if (!existed.ok()) return existed.status();
      return Result{.code = *existed ? Code::kOk : Code::kAbsent};
    }
    case Kind::kIncrement: {
      const absl::StatusOr<Counter> sum =
          client.Increment(operation.key, operation.amount, options);
      if (!sum.ok()) return sum.status();
      return Result{.number = sum->value, .revision = sum->revision};
    }
  }
  return absl::InternalError("an operation of no kind");
}

}  // namespace

std::string Perform(Client& client, Operation& operation) {
  absl::StatusOr<Result> result = Call(client, operation);
  if (result.ok()) return Answer(operation, *std::move(result));

  const absl::Status& status = result.status();
  const bool conditional = operation.if_absent || operation.if_revision.has_value();
  if (absl::IsNotFound(status)) return Answer(operation, {.code = Code::kAbsent});
  if (absl::IsFailedPrecondition(status) && conditional) {
    return Answer(operation, {.code = Code::kConditionFailed});
  }
  return Fail(operation, !absl::IsUnknown(status), status.ToString());
}

std::string Perform(RedisClient& client, Operation& operation) {
  GYRE_CHECK(!operation.if_absent && !operation.if_revision.has_value());
  if (!client.open()) return Fail(operation, true, "no connection");

  std::string reply;
  switch (operation.kind) {
    case Kind::kGet:
      reply = client.Call({"GET", operation.key});
      if (reply == RedisClient::kNil) return Answer(operation, {.code = Code::kAbsent});
      if (reply.starts_with('$')) return Answer(operation, {.value = reply.substr(1)});
      break;
    case Kind::kPut:
      reply = client.Call({"SET", operation.key, operation.value});
      if (reply == "+OK") return Answer(operation, {});
      break;
    case Kind::kDelete:
      reply = client.Call({"DEL", operation.key});
      if (reply == ":1") return Answer(operation, {});
      if (reply == ":0") return Answer(operation, {.code = Code::kAbsent});
      break;
    case Kind::kIncrement:
      GYRE_CHECK(operation.amount == 1);
      reply = client.Call({"INCR", operation.key});
      if (reply.starts_with(':')) {
        return Answer(operation, {.number = ParseInteger(reply.substr(1)).value()});
      }
      break;
  }
  return Fail(operation, Contains(reply, "not applied"), reply);
}

}  // namespace gyre::harness
