#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "server/node.h"
#include "server/runtime/address.h"

namespace gyre::runtime {

// Where one door listens.
struct Binding {
  std::string flag;  // The one that moves it.
  Address address;
  Endpoint endpoint;
};

struct Config {
  // If not empty, gyred prints this instead of running, as for --help.
  std::string printout;

  NodeOptions node;
  std::filesystem::path data_directory;
  size_t memory_bytes = 0;
  // If set, gyred writes the data directory there as a backup instead of running, and has no doors.
  std::optional<std::filesystem::path> salvage_to;

  Binding grpc;
  Binding link;
  std::optional<Binding> redis;
  std::optional<Binding> redis_cluster;
  std::optional<Binding> http;
};

// A flag wins over its GYRE_* variable, and that over the --config file. The first argument is the
// program's name. An error's message names the flag and the remedy.
absl::StatusOr<Config> ParseConfig(std::span<const char* const> arguments);

}  // namespace gyre::runtime
