#pragma once

// What each command of `gyre` does, once main.cc has parsed its arguments. Each prints its own
// output and errors.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/limits.h"
#include "client/cli/terminal.h"
#include "client/transfer/options.h"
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

// For a command that shows its plan and asks.
struct ChangeOptions {
  bool yes = false;
  bool dry_run = false;
  bool detach = false;
};

// data.cc. With a field, each concerns that field of a hash.
using Field = std::optional<std::string>;
Exit Get(const Common& common, const std::string& key, const Field& field, bool stale);
// Without a value, reads it from standard input.
Exit Put(const Common& common, const std::string& key, const Field& field,
         std::optional<std::string> value, const WriteOptions& options);
Exit Delete(const Common& common, const std::vector<std::string>& keys, const Field& field,
            const WriteOptions& options);
Exit Increment(const Common& common, const std::string& key, const Field& field, int64_t amount);
// Without a TTL, removes the key's deadline.
Exit Expire(const Common& common, const std::string& key,
            std::optional<std::chrono::milliseconds> ttl);
Exit ShowTtl(const Common& common, const std::string& key);

// prefix.cc
Exit Scan(const Common& common, const std::string& prefix, const ScanOptions& options);
Exit DeletePrefix(const Common& common, const std::string& prefix, bool everything,
                  const ChangeOptions& options);

// watch.cc
struct WatchCommandOptions {
  bool exact = false;  // The prefix is a whole key.
  std::optional<std::string> bookmark_file;
};
Exit Watch(const Common& common, const std::string& prefix, const WatchCommandOptions& options);

// import.cc
struct ImportOptions {
  std::optional<std::string> source;  // A path, "-" or a URL.
  transfer::FileOptions file;
  bool dry_run = false;
};
Exit Import(const Common& common, const ImportOptions& options);

// export.cc
struct ExportOptions {
  std::string file = "-";
  std::string prefix;
};
Exit Export(const Common& common, const ExportOptions& options);

// backup.cc
Exit Backup(const Common& common, const std::string& directory);

// restore.cc
Exit Restore(const Common& common, const std::vector<std::string>& directories, bool dry_run);

// look.cc
Exit ShowStatus(const Common& common);
Exit ShowRing(const Common& common, bool every_range);
Exit Locate(const Common& common, const std::string& key);
Exit SafeToStop(const Common& common, const std::vector<std::string>& names);
Exit Verify(const Common& common);

// change.cc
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
  std::optional<std::chrono::milliseconds> ttl;  // Of the puts that are measured.
  bool no_load = false;
};
Exit Bench(const Common& common, const BenchOptions& options);

}  // namespace gyre::cli
