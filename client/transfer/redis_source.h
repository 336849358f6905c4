#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "client/transfer/item.h"
#include "client/transfer/redis_scan.h"
#include "client/transfer/redis_url.h"

namespace gyre::transfer {

struct RedisReport {
  LeftBehind left;
  std::vector<std::string> other_databases;  // The numbers of those that hold keys.
};

// Reads every string and hash of a live Redis, or of all primaries of its cluster, and changes
// nothing there. Its own errors are Unavailable.
//
// A slot that moves meanwhile may take keys to a node that was read already. Then it calls
// `on_restart` and reads everything again, a few times at most.
absl::StatusOr<RedisReport> ReadRedis(const RedisUrl& url, std::chrono::milliseconds timeout,
                                      Sink sink, absl::FunctionRef<void()> on_restart);

}  // namespace gyre::transfer
