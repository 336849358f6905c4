// gyre bench.

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/bench_streams.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/driver.h"
#include "client/cli/json.h"

namespace gyre::cli {
namespace {

constexpr size_t kDefaultConcurrency = 50;

class SdkTarget : public Target {
 public:
  SdkTarget(Client& client, WriteOptions options) : client_(client), options_(std::move(options)) {}

  void Get(std::string_view key, Client::Callback<Entry> done) override {
    client_.GetAsync(key, {}, std::move(done));
  }
  void Put(std::string_view key, std::string_view value, Client::Callback<Revision> done) override {
    client_.PutAsync(key, value, options_, std::move(done));
  }

 private:
  Client& client_;
  const WriteOptions options_;
};

void PrintLatencies(std::string first_column,
                    std::initializer_list<std::pair<const char*, const Histogram&>> rows) {
  Table table({std::move(first_column), "COUNT", "P50", "P99", "P99.9", "MAX"}, 1);
  for (const auto& row : rows) {
    if (row.second.count() == 0) continue;
    const auto at = [&](double quantile) {
      return fmt::format("{:.2f} ms", row.second.Quantile(quantile) / 1.0ms);
    };
    table.Add({row.first, std::to_string(row.second.count()), at(0.5), at(0.99), at(0.999), at(1)});
  }
  table.Print(stdout);
}

void PrintReport(const BenchOptions& options, const Measurement& measurement) {
  Say(fmt::format("{:.0f} ops/s over {:.1f} s: workload {}, {} {} keys, {} values, {}.\n",
                  measurement.ops_per_second(), measurement.seconds(), options.workload,
                  options.keys, options.distribution, FormatBytes(options.value_size),
                  options.rate ? fmt::format("offered {:.0f} ops/s", *options.rate)
                               : fmt::format("{} in flight", *options.concurrency)));
  PrintLatencies("CALL", {{"get", measurement.gets}, {"put", measurement.puts}});

  if (measurement.absent > 0) {
    Say(fmt::format("\n{} found no key. Run without --no-load.", Count(measurement.absent, "get")));
  }
  if (measurement.unsent > 0) {
    Say(fmt::format("\nThat rate was too high: {} still waited at the end.",
                    Count(measurement.unsent, "call")));
  }
}

Exit BenchScan(const Common& common, const BenchOptions& options, Client& client) {
  const absl::StatusOr<ScanMeasurement> scans = MeasureScans(client, options);
  if (!scans.ok()) return Fail(scans.status());
  if (common.json) {
    json::PrintBench(*scans);
    return Exit::kDone;
  }
  Say(fmt::format("{:.0f} keys/s over {:.1f} s: {} of {}.\n", scans->keys_per_second(),
                  scans->seconds(), Count(scans->first_pages.count(), "scan"),
                  Count(scans->keys / scans->first_pages.count(), "key")));
  PrintLatencies("UNTIL", {{"first page", scans->first_pages}});
  return Exit::kDone;
}

Exit BenchWatch(const Common& common, const BenchOptions& options, Client& writer) {
  absl::StatusOr<Client> reader = ConnectClient(common);
  if (!reader.ok()) return Fail(reader.status());
  const absl::StatusOr<WatchMeasurement> delays = MeasureWatch(writer, *reader, options);
  if (!delays.ok()) return Fail(delays.status());
  if (common.json) {
    json::PrintBench(*delays);
    return Exit::kDone;
  }
  Say(fmt::format("A watcher saw 99% of puts within {:.2f} ms of their acknowledgement.\n",
                  delays->from_acknowledgement.Quantile(0.99) / 1.0ms));
  PrintLatencies("FROM, TO", {{"start, acknowledged", delays->puts},
                              {"start, seen", delays->from_start},
                              {"acknowledged, seen", delays->from_acknowledgement}});
  return Exit::kDone;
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

  if (options.workload != "put" && options.workload != "watch" && !options.no_load) {
    absl::StatusOr<Client> loader = ConnectClient(common);
    if (!loader.ok()) return Fail(loader.status());
    SdkTarget target(*loader, {});
    const Measurement load = LoadKeys(target, options);
    if (load.failed > 0) return Fail(load.first_failure);
  }

  limits.max_calls_in_flight = *options.concurrency;
  // A closed loop bounds itself, and its callbacks could not wait for room.
  if (!options.rate) limits.max_bytes_in_flight = SIZE_MAX;
  absl::StatusOr<Client> client = ConnectClient(common, limits);
  if (!client.ok()) return Fail(client.status());
  if (options.workload == "scan") return BenchScan(common, options, *client);
  if (options.workload == "watch") return BenchWatch(common, options, *client);
  SdkTarget target(*client, {.if_present = options.workload == "put-if", .ttl = options.ttl});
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
