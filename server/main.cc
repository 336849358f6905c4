// gyred: one node of a Gyre cluster.

#include <cstdlib>
#include <future>
#include <memory>
#include <optional>

#include <fmt/core.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/limits.h"
#include "base/text.h"
#include "server/daemon/daemon.h"
#include "server/daemon/salvage.h"
#include "server/runtime/config.h"
#include "server/runtime/process.h"
#include "server/runtime/socket.h"
#include "storage/rocks/data_directory.h"

// Read by jemalloc. Huge pages spare the loops most of their TLB misses, and few arenas keep an
// idle node from holding many such pages.
extern "C" {
const char* malloc_conf = "thp:always,metadata_thp:auto,narenas:2";
}

namespace gyre::runtime {
namespace {

constexpr int kExitUsage = 2;

absl::StatusOr<Ports> OpenPorts(const Config& config) {
  absl::Status status;
  const auto open = [&status](const std::optional<Binding>& binding) {
    if (!binding.has_value()) return Descriptor();
    absl::StatusOr<Descriptor> socket = Listen(binding->endpoint);
    if (socket.ok()) return *std::move(socket);
    status.Update(absl::UnavailableError(
        fmt::format("cannot listen on {}: {}. Free that address, or choose another with {}",
                    binding->address.ToString(), MessageOf(socket.status()), binding->flag)));
    return Descriptor();
  };
  Ports ports = {open(config.grpc), open(config.link), open(config.redis),
                 open(config.redis_cluster), open(config.http)};
  if (!status.ok()) return status;
  return ports;
}

void Announce(const Config& config) {
  const auto where = [](const std::optional<Binding>& binding) {
    return binding.has_value() ? binding->address.ToString() : "off";
  };
  spdlog::info(
      "{} listens: gRPC {}, Redis {}, Redis Cluster {}, HTTP {}, link {}. "
      "Peers dial {}. Data is in {}",
      config.node.name, where(config.grpc), where(config.redis), where(config.redis_cluster),
      where(config.http), where(config.link), config.node.address,
      Printable(config.data_directory.native()));
  if (!config.node.loopback) {
    spdlog::warn("--insecure: anyone who reaches these ports can read and change everything");
  }
}

// Storage gets three fifths of the memory. The rest is for queues, of which there are several.
storage::DataDirectoryOptions StorageOptions(const Config& config, const DescriptorBudget& budget) {
  // A small budget would feel what the program itself takes, so that comes out of storage's share.
  const size_t fifth = config.memory_bytes / 5;
  return {.memory_bytes = 3 * fifth - std::min(fifth, 24 * kMiB),
          .open_files = budget.table_files,
          .create = !config.salvage_to.has_value()};
}

absl::StatusOr<std::string> OpenAndSalvage(const Config& config) {
  const auto engine =
      storage::OpenDataDirectory(config.data_directory, StorageOptions(config, ClaimDescriptors()));
  if (!engine.ok()) return engine.status();
  const auto store = storage::Store::Open(**engine, {.cache_bytes = 0});
  if (!store.ok()) return store.status();
  return Salvage(**store, *config.salvage_to);
}

absl::StatusOr<Node::Exit> Serve(const Config& config) {
  const DescriptorBudget descriptors = ClaimDescriptors();
  Poller poller(replication::kTickInterval);
  const StopSignals signals(poller);

  // Ports come first, so that a taken one leaves no data directory behind.
  absl::StatusOr<Ports> ports = OpenPorts(config);
  if (!ports.ok()) return ports.status();

  const storage::DataDirectoryOptions directory = StorageOptions(config, descriptors);
  NodeOptions options = config.node;
  size_t& queue_bytes = options.replication.queue_bytes;
  queue_bytes = std::min(queue_bytes, config.memory_bytes / 16);
  // The lanes share it out, but one value must not fill a lane's share.
  queue_bytes = std::max(queue_bytes / options.lanes, std::min(queue_bytes, 2 * kMaxValueBytes));

  // Each plan waits for the one before, so that planning takes one core at most.
  std::future<void> planning;
  options.run_aside = [&planning](absl::AnyInvocable<void()> task) {
    planning = std::async(std::launch::async,
                          [before = std::move(planning), task = std::move(task)]() mutable {
                            if (before.valid()) before.get();
                            task();
                          });
  };

  const auto engine = storage::OpenDataDirectory(config.data_directory, directory);
  if (!engine.ok()) return engine.status();
  const auto stores = storage::Store::OpenLanes(
      **engine, {.cache_bytes = directory.value_cache_bytes() / options.lanes}, options.lanes);
  if (!stores.ok()) return stores.status();

  Announce(config);
  Daemon daemon(options, poller, **engine, *stores, *std::move(ports), descriptors);
  return daemon.Run(signals);
}

int Fail(const absl::Status& status) {
  fmt::print(stderr, "error: {}\n", MessageOf(status));
  return EXIT_FAILURE;
}

int Main(std::span<const char* const> arguments) {
  const absl::StatusOr<Config> config = ParseConfig(arguments);
  if (!config.ok()) {
    fmt::print(stderr, "error: {}\nSee gyred --help.\n", MessageOf(config.status()));
    return kExitUsage;
  }
  if (!config->printout.empty()) {
    fmt::print("{}", config->printout);
    return EXIT_SUCCESS;
  }

  spdlog::set_default_logger(spdlog::stderr_logger_mt("gyred"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
  if (config->salvage_to.has_value()) {
    const absl::StatusOr<std::string> summary = OpenAndSalvage(*config);
    if (!summary.ok()) return Fail(summary.status());
    fmt::print("{}\n", *summary);
    return EXIT_SUCCESS;
  }

  const absl::StatusOr<Node::Exit> exit = Serve(*config);
  if (!exit.ok()) return Fail(exit.status());
  spdlog::log(exit->clean ? spdlog::level::info : spdlog::level::err, "exiting. {}", exit->reason);
  return exit->clean ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace gyre::runtime

int main(int argc, char** argv) { return gyre::runtime::Main({argv, static_cast<size_t>(argc)}); }
