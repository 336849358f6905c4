#pragma once

// What each command of `gyre` does, once main.cc has parsed its arguments. Each prints its own
// output and errors.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/limits.h"
#include "client/cli/terminal.h"
#include "gyre/client.h"

namespace gyre::v1 {
class ChangeRequest;
}  // namespace gyre::v1

namespace gyre::cli {

inline constexpr int kDefaultPort = 7400;

struct Common {
  std::vector<std::string> endpoints;  // Empty for the default.
  std::chrono::milliseconds timeout = std::chrono::ceil<std::chrono::milliseconds>(kDefaultTimeout);
  bool json = false;
};

// data.cc
Exit Get(const Common& common, const std::string& key);
// Without a value, reads it from standard input.
Exit Put(const Common& common, const std::string& key, std::optional<std::string> value,
         const WriteOptions& options);
Exit Delete(const Common& common, const std::vector<std::string>& keys,
            const WriteOptions& options);
Exit Increment(const Common& common, const std::string& key, int64_t amount);

// look.cc
Exit ShowStatus(const Common& common);
Exit ShowRing(const Common& common, bool every_range);
Exit Locate(const Common& common, const std::string& key);
Exit SafeToStop(const Common& common, const std::vector<std::string>& names);
Exit Verify(const Common& common);

// change.cc
struct ChangeOptions {
  bool yes = false;
  bool dry_run = false;
  bool detach = false;
};
Exit Init(const Common& common, const ChangeOptions& options);
Exit Change(const Common& common, const ChangeOptions& options, v1::ChangeRequest request);

// dev.cc
struct DevOptions {
  int nodes = 3;
  int port = kDefaultPort;
  std::string data_dir = "gyre-dev";
};
Exit Dev(const DevOptions& options);

// bench.cc
struct BenchOptions {
  std::string workload = "a";
  std::string distribution = "uniform";
  std::string prefix = "gyre-bench:";
  uint64_t keys = 100'000;
  size_t value_size = 100;
  std::optional<size_t> concurrency;
  std::optional<double> rate;  // Calls a second.
  std::chrono::milliseconds duration = 10s;
  bool no_load = false;
};
Exit Bench(const Common& common, const BenchOptions& options);

}  // namespace gyre::cli
