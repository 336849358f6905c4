#pragma once

#include <cstdint>
#include <optional>

#include "client/transfer/redis_source.h"

namespace gyre::cli {

// What an import read. A key counts each time that it comes.
struct ImportSummary {
  uint64_t strings = 0;
  uint64_t hashes = 0;
  uint64_t expired = 0;  // Not among the above.
  std::optional<transfer::RedisReport> redis;
};

}  // namespace gyre::cli
