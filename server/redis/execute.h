// From a command to its operation, and from the operation's result to a reply.
#pragma once

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "keyspace/gateway.h"
#include "server/redis/command.h"

namespace gyre::redis {

// For a command that has `handler.parse`.
absl::Status MakeOperation(const Command& command, Args& args, bool stale,
                           v1::Operation& operation);
void AnswerOperation(const Command& command, const Args& args, const v1::Result& result,
                     Reply reply);

// May run inside the call that it is given to.
using OnResult = absl::AnyInvocable<void(absl::StatusOr<v1::Result>)>;

// Runs an operation at one instant. CROSSSLOT if its keys lie in several ranges.
void ExecuteAtomically(keyspace::Gateway& gateway, v1::Operation operation, OnResult done);
// Runs a batch of reads on any keys, those of each range at an instant of their own.
void ExecuteRangeByRange(keyspace::Gateway& gateway, v1::Operation reads, OnResult done);

// A failure of the core's, under the prefix that tells a Redis client what became of its command.
absl::Status Translate(const absl::Status& failure);
// Not OK if the result says that the operation could not be carried out, whatever its key holds.
absl::Status FailureIn(const v1::Result& result);

absl::Status WrongType();
absl::Status NoCluster();

}  // namespace gyre::redis
