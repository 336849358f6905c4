// gyre bench.

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/driver.h"
#include "client/cli/json.h"

namespace gyre::cli {
namespace {

constexpr size_t kDefaultConcurrency = 50;

class SdkTarget : public Target {
 public:
  explicit SdkTarget(Client& client) : client_(client) {}

  void Get(std::string_view key, Client::Callback<Entry> done) override {
    client_.GetAsync(key, {}, std::move(done));
  }
  void Put(std::string_view key, std::string_view value, Client::Callback<Revision> done) override {
    client_.PutAsync(key, value, {}, std::move(done));
  }

 private:
  Client& client_;
};

void PrintReport(const BenchOptions& options, const Measurement& measurement) {
  Say(fmt::format("{:.0f} ops/s over {:.1f} s: workload {}, {} {} keys, {} values, {}.\n",
                  measurement.ops_per_second(), measurement.seconds(), options.workload,
                  options.keys, options.distribution, FormatBytes(options.value_size),
                  options.rate ? fmt::format("offered {:.0f} ops/s", *options.rate)
                               : fmt::format("{} in flight", *options.concurrency)));
  Table table({"CALL", "COUNT", "P50", "P99", "P99.9", "MAX"}, 1);
  const auto add = [&](const char* name, const Histogram& latencies) {
    if (latencies.count() == 0) return;
    const auto at = [&](double quantile) {
      return fmt::format("{:.2f} ms", latencies.Quantile(quantile) / 1.0ms);
    };
    table.Add({name, std::to_string(latencies.count()), at(0.5), at(0.99), at(0.999), at(1)});
  };
  add("get", measurement.gets);
  add("put", measurement.puts);
  table.Print(stdout);

  if (measurement.absent > 0) {
    Say(fmt::format("\n{} found no key. Run without --no-load.", Count(measurement.absent, "get")));
  }
  if (measurement.unsent > 0) {
    Say(fmt::format("\nThat rate was too high: {} still waited at the end.",
                    Count(measurement.unsent, "call")));
  }
}

}  // namespace

Exit Bench(const Common& common, const BenchOptions& given) {
  BenchOptions options = given;
  ClientOptions limits;
  if (!options.concurrency) {
    options.concurrency = options.rate ? limits.max_calls_in_flight : kDefaultConcurrency;
  }
  if (const absl::Status status = CheckKeySize(options.prefix.size() + 12); !status.ok()) {
    return Fail(Exit::kUsage, MessageOf(status));
  }

  if (ReadFractionOf(options.workload) > 0 && !options.no_load) {
    absl::StatusOr<Client> loader = ConnectClient(common);
    if (!loader.ok()) return Fail(loader.status());
    SdkTarget target(*loader);
    const Measurement load = LoadKeys(target, options);
    if (load.failed > 0) return Fail(load.first_failure);
  }

  limits.max_calls_in_flight = *options.concurrency;
  // A closed loop bounds itself, and its callbacks could not wait for room.
  if (!options.rate) limits.max_bytes_in_flight = SIZE_MAX;
  absl::StatusOr<Client> client = ConnectClient(common, limits);
  if (!client.ok()) return Fail(client.status());
  SdkTarget target(*client);
  const Measurement measurement = Drive(target, options);

  if (common.json) {
    json::PrintBench(options, measurement);
  } else {
    PrintReport(options, measurement);
  }
  if (measurement.failed == 0) return Exit::kDone;
  return Fail(Exit::kNo,
              fmt::format("{} failed, the first with: {}", Count(measurement.failed, "call"),
                          MessageOf(measurement.first_failure)));
}

}  // namespace gyre::cli
