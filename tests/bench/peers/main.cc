// peer_bench: `gyre bench --no-load --json` for the Redis protocol and for etcd.

#include <CLI/CLI.hpp>
#include <absl/synchronization/mutex.h>

#include "client/cli/json.h"
#include "tests/bench/peers/targets.h"

int main(int argc, char** argv) {
  // Debian leaves this on, and it slows gRPC down.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  std::string protocol;
  uint16_t port = 0;
  std::vector<std::string> barrier;
  gyre::cli::BenchOptions options;

  CLI::App app("Drives a server on loopback with the driver of `gyre bench`.");
  app.add_option("protocol", protocol)->required()->check(CLI::IsMember({"resp", "etcd"}));
  app.add_option("--port", port)->required();
  app.add_option("--workload", options.workload)->check(CLI::IsMember({"put", "get"}))->required();
  app.add_option("--concurrency", options.concurrency)->check(CLI::Range(1, 10'000))->required();
  app.add_option("--prefix", options.prefix);
  app.add_option("--keys", options.keys)->check(CLI::PositiveNumber);
  app.add_option("--value-size", options.value_size)->check(CLI::Range(0, 16 << 20));
  app.add_option("--rate", options.rate, "Calls a second; resp only")->check(CLI::PositiveNumber);
  app.add_option_function<int>(
         "--seconds", [&](int seconds) { options.duration = std::chrono::seconds(seconds); })
      ->check(CLI::PositiveNumber);
  app.add_option("--barrier", barrier, "The words of a command to send with each SET");
  CLI11_PARSE(app, argc, argv);

  if (protocol == "etcd" && options.rate) {
    return gyre::Raw(gyre::cli::Fail(gyre::cli::Exit::kUsage, "--rate is for resp only"));
  }
  const auto target = protocol == "etcd"
                          ? gyre::bench::ConnectEtcd(port, *options.concurrency)
                          : gyre::bench::ConnectResp(port, *options.concurrency, barrier);
  if (!target.ok()) return gyre::Raw(gyre::cli::Fail(target.status()));

  const gyre::cli::Measurement measurement = gyre::cli::Drive(**target, options);
  gyre::cli::json::PrintBench(options, measurement);
  return measurement.failed == 0 ? 0 : gyre::Raw(gyre::cli::Fail(measurement.first_failure));
}
