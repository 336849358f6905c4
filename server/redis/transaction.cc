#include "server/redis/transaction.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "server/redis/arguments.h"

namespace gyre::redis {
namespace {

// Wording one of their replies can take a millisecond, and EXEC words all in one turn of the loop.
constexpr size_t kMostCostlySteps = 256;

bool IsCostly(const Command& command) {
  return command.name == "hrandfield" || command.name == "hscan" ||
         command.name.starts_with("config") || command.name.starts_with("command");
}

}  // namespace

absl::Status Transaction::Queue(const Command& command, Args& args) {
  if (command.handler.start != nullptr) {
    return Error("CROSSSLOT '{}' covers every range, so it cannot be part of a transaction",
                 command.name);
  }
  if (aborted_) return absl::OkStatus();
  if (IsCostly(command) && ++costly_steps_ > kMostCostlySteps) {
    return Error(
        "ERR a transaction takes up to {} of HRANDFIELD, HSCAN, CONFIG and COMMAND; split it",
        kMostCostlySteps);
  }
  absl::Status status =
      Count(BytesHeldBy(args), std::max<size_t>(command.keys.CountAmong(args.size()), 1));
  if (status.ok()) steps_.push_back({&command, std::move(args)});
  return status;
}

void Transaction::Abort() {
  if (!open_) return;
  aborted_ = true;
  steps_.clear();
}

absl::Status Transaction::Watch(const std::string& key, uint64_t seq) {
  if (watched_.contains(key)) return absl::OkStatus();
  absl::Status status = Count(key.size(), 1);
  if (status.ok()) watched_[key] = seq;
  return status;
}

absl::Status Transaction::Count(size_t bytes, size_t keys) {
  if (const absl::Status limit = CheckRequestSize(bytes_ + bytes, keys_ + keys); !limit.ok()) {
    return Error("ERR a transaction is one request, and {}", MessageOf(limit));
  }
  bytes_ += bytes;
  keys_ += keys;
  return absl::OkStatus();
}

}  // namespace gyre::redis
