// MULTI to EXEC is one batch, and WATCH gives it checks.

#include <array>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "proto/outcome.h"
#include "server/redis/commands/common.h"
#include "server/redis/connection.h"

namespace gyre::redis {
namespace {

absl::Status Multi(const Call& call) {
  if (call.connection.transaction.open()) return Error("ERR MULTI calls can not be nested");
  call.connection.transaction.Open();
  call.reply.Ok();
  return absl::OkStatus();
}

absl::Status Unwatch(const Call& call) {
  call.connection.transaction = {};
  call.reply.Ok();
  return absl::OkStatus();
}

absl::Status Discard(const Call& call) {
  if (!call.connection.transaction.open()) return Error("ERR DISCARD without MULTI");
  return Unwatch(call);
}

// A transaction between its EXEC and its reply.
class Execution {
 public:
  // Leaves the steps that are operations in the batch.
  Execution(Transaction transaction, v1::BatchRequest& batch)
      : steps_(std::move(transaction.steps())), refusals_(steps_.size()) {
    batch.set_keep_going(true);
    for (const auto& [key, seq] : transaction.watched()) {
      v1::BatchRequest::Check& check = *batch.add_checks();
      check.set_key(key);
      check.mutable_condition()->set_if_unchanged_since(seq);
    }
    for (size_t index = 0; index < steps_.size(); ++index) {
      auto& [command, args] = steps_[index];
      if (command->handler.parse == nullptr) continue;
      refusals_[index] = MakeOperation(*command, args, /*stale=*/false, *batch.add_operations());
      if (!refusals_[index].ok()) batch.mutable_operations()->RemoveLast();
    }
  }

  absl::Status Answer(const Call& exec, const v1::Result& batch) {
    if (batch.code() == v1::Result::CONDITION_FAILED) {
      exec.reply.NullArray();
      return absl::OkStatus();
    }
    if (!Succeeded(batch)) return Translate(StatusOf(v1::Operation::kBatch, batch));

    exec.reply.Array(steps_.size());
    auto result = batch.results().begin();
    for (size_t index = 0; index < steps_.size(); ++index) {
      auto& [command, args] = steps_[index];
      absl::Status& status = refusals_[index];
      const v1::Result* own =
          status.ok() && command->handler.parse != nullptr ? &*result++ : nullptr;
      // The core bounds what a batch returns, but some replies are made here out of little.
      if (command->access != kWrite && exec.reply.buffered_bytes() > kMaxMessageBytes) {
        status = Error("ERR the transaction's replies pass the limit of {}; split it",
                       FormatBytes(kMaxRequestBytes));
      } else if (own != nullptr) {
        AnswerOperation(*command, args, *own, exec.reply);
      } else if (status.ok()) {
        status = command->handler.run({exec.connection, args, exec.reply});
      }
      if (!status.ok()) exec.reply.Error(status);
    }
    return absl::OkStatus();
  }

 private:
  std::vector<Transaction::Step> steps_;
  std::vector<absl::Status> refusals_;  // By step: why its arguments make no operation.
};

void Exec(const Call& call, Finish finish) {
  if (!call.connection.transaction.open()) return finish(Error("ERR EXEC without MULTI"));
  Transaction transaction = std::exchange(call.connection.transaction, {});
  if (transaction.aborted()) {
    return finish(Error("EXECABORT Transaction discarded because of previous errors."));
  }
  if (transaction.watch_lost()) {
    call.reply.NullArray();
    return finish(absl::OkStatus());
  }

  v1::Operation operation;
  v1::BatchRequest& batch = *operation.mutable_batch();
  Execution execution(std::move(transaction), batch);
  if (batch.checks().empty() && batch.operations().empty()) {
    return finish(execution.Answer(call, v1::Result()));
  }
  ExecuteAtomically(call.connection.backend, std::move(operation),
                    [call, execution = std::move(execution),
                     finish = std::move(finish)](const absl::StatusOr<v1::Result>& result) mutable {
                      finish(result.ok() ? execution.Answer(call, *result) : result.status());
                    });
}

// A read of each key, which also ends it if it is due, gives a seq to compare with.
void Watch(const Call& call, Finish finish) {
  Transaction& transaction = call.connection.transaction;
  if (transaction.open()) return finish(Error("ERR WATCH inside MULTI is not allowed"));
  Backend& backend = call.connection.backend;
  if (backend.ring() == nullptr) {
    transaction.LoseWatch();
    return finish(NoCluster());
  }

  std::map<RangeId, std::vector<const std::string*>> ranges;
  for (const std::string& key : std::span(call.args).subspan(1)) {
    ranges[backend.ring()->RangeOf(key)].push_back(&key);
  }
  struct Progress {
    size_t awaited;
    Finish finish;
    absl::Status status;
  };
  const auto progress = std::make_shared<Progress>(Progress{ranges.size(), std::move(finish)});
  for (auto& range : ranges) {
    v1::Request request;
    for (const std::string* key : range.second) {
      request.add_operations()->mutable_inspect()->set_key(*key);
    }
    backend.Submit(std::move(request), [&transaction, reply = call.reply, progress,
                                        keys = std::move(range.second)](v1::Response&& response) {
      absl::Status& status = progress->status;
      if (const absl::Status read = StatusOf(response); !read.ok()) status.Update(Translate(read));
      for (const std::string* key : keys) {
        if (status.ok()) status = transaction.Watch(*key, response.committed());
      }
      if (--progress->awaited > 0) return;
      status.ok() ? reply.Ok() : transaction.LoseWatch();
      progress->finish(status);
    });
  }
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name     usage     arity       keys   access    handler  summary
  {"multi",   "",       Exactly(0), kNone, kControl, Multi,   "Start to queue commands."},
  {"exec",    "",       Exactly(0), kNone, kControl, Exec,    "Run the queued commands, on one range, at one instant."},
  {"discard", "",       Exactly(0), kNone, kControl, Discard, "Drop the queued commands."},
  {"watch",   "key...", AtLeast(1), kAll,  kControl, Watch,   "Have the next EXEC do nothing if these keys change."},
  {"unwatch", "",       Exactly(0), kNone, kLocal,   Unwatch, "Forget the watched keys."},
});
// clang-format on

}  // namespace

constinit const Family kTransactionCommands = {"transactions", kCommands};

}  // namespace gyre::redis
