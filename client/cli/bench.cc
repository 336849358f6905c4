// gyre bench.

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/workload.h"

namespace gyre::cli {
namespace {

constexpr size_t kDefaultConcurrency = 50;
constexpr Duration kRedrawInterval = 100ms;

Instant Now() { return std::chrono::steady_clock::now(); }

double ReadFractionOf(const std::string& workload) {
  return std::map<std::string, double>{{"a", 0.5}, {"b", 0.95}, {"c", 1}, {"get", 1}, {"put", 0}}
      .at(workload);
}

// One phase of a benchmark. Calls start on the main thread and on the client's.
class Driver {
 public:
  Driver(Client& client, const BenchOptions& options)
      : client_(client),
        options_(options),
        read_fraction_(ReadFractionOf(options.workload)),
        random_(std::random_device()()),
        noise_(options.value_size + kMiB, '\0') {
    if (options.distribution == "zipfian") zipfian_.emplace(options.keys);
    std::ranges::generate(noise_, [&] { return static_cast<char>(random_()); });
  }

  // Writes every key once, unless a write fails.
  Measurement Load() {
    const size_t window = std::clamp<size_t>(8 * kMiB / (options_.value_size + 1), 1, 500);
    for (uint64_t index = 0; index < options_.keys && !failed_; ++index) {
      while (in_flight_ >= window) std::this_thread::sleep_for(200us);
      Start({.key = index, .read = false}, Now());
      Draw("Loading", 1.0 * index / options_.keys);
    }
    return Finish();
  }

  // Each call that ends starts the next.
  Measurement RunClosed() {
    closed_loop_ = true;
    for (size_t i = 0; i < *options_.concurrency; ++i) Start(Choose(), Now());
    while (Now() < end_) {
      std::this_thread::sleep_until(std::min(end_, Now() + kRedrawInterval));
      Draw("Running", Elapsed());
    }
    return Finish();
  }

  // Each call is timed from when it was due, however long it then waited to be sent.
  Measurement RunAtRate(double rate) {
    const auto planned = static_cast<uint64_t>(std::ceil(rate * (options_.duration / 1.0s)));
    uint64_t sent = 0;
    // The slack lets the last calls go that are late only by a wake-up.
    for (; sent < planned && Now() < end_ + kRedrawInterval; ++sent) {
      const Instant due = start_ + std::chrono::duration_cast<Duration>(sent / rate * 1.0s);
      std::this_thread::sleep_until(due);
      Start(Choose(), due);
      Draw("Running", Elapsed());
    }
    std::this_thread::sleep_until(end_);
    Measurement measurement = Finish();
    measurement.unsent = planned - sent;
    return measurement;
  }

 private:
  struct Operation {
    uint64_t key = 0;
    bool read = false;
  };

  Operation Choose() {
    const std::lock_guard lock(random_mutex_);
    return {.key = zipfian_ ? (*zipfian_)(random_) : random_() % options_.keys,
            .read = std::bernoulli_distribution(read_fraction_)(random_)};
  }

  // A different stretch of noise each time, which does not compress.
  std::string_view NextValue() {
    const std::lock_guard lock(random_mutex_);
    return std::string_view(noise_).substr(random_() % kMiB, options_.value_size);
  }

  void Start(Operation operation, Instant due) {
    ++in_flight_;
    const std::string key = fmt::format("{}{:012}", options_.prefix, operation.key);
    if (operation.read) {
      client_.GetAsync(key, {}, [this, due](const absl::StatusOr<Entry>& entry) {
        Record(measurement_.gets, entry.status(), due);
      });
    } else {
      client_.PutAsync(key, NextValue(), {}, [this, due](const absl::StatusOr<Revision>& revision) {
        Record(measurement_.puts, revision.status(), due);
      });
    }
  }

  void Record(Histogram& latencies, const absl::Status& status, Instant due) {
    const Instant now = Now();
    if (status.ok() || absl::IsNotFound(status)) {
      latencies.Add(now - due);
      measurement_.all.Add(now - due);
      measurement_.absent += !status.ok();
      ++succeeded_;
    } else {
      ++measurement_.failed;
      measurement_.first_failure.Update(status);
      failed_ = true;
    }
    last_ended_ = now;
    if (closed_loop_ && now < end_) Start(Choose(), now);
    --in_flight_;
  }

  double Elapsed() const { return 1.0 * (Now() - start_) / (end_ - start_); }

  void Draw(std::string_view label, double fraction) {
    const Instant now = Now();
    if (now < drawn_ + kRedrawInterval) return;
    drawn_ = now;
    bar_.Show(label, fraction, fmt::format("{:.0f} ops/s", succeeded_ / ((now - start_) / 1.0s)));
  }

  Measurement Finish() {
    const Instant stopped = Now();
    while (in_flight_ > 0) std::this_thread::sleep_for(1ms);
    bar_.Erase();
    measurement_.elapsed = std::max(stopped, last_ended_) - start_;
    return std::move(measurement_);
  }

  Client& client_;
  const BenchOptions& options_;
  const double read_fraction_;
  bool closed_loop_ = false;

  std::mutex random_mutex_;
  std::mt19937_64 random_;
  std::optional<Zipfian> zipfian_;
  std::string noise_;

  std::atomic<size_t> in_flight_ = 0;
  std::atomic<uint64_t> succeeded_ = 0;
  std::atomic<bool> failed_ = false;
  // These two belong to the client's thread while any call is in flight.
  Measurement measurement_;
  Instant last_ended_;

  ProgressBar bar_;
  const Instant start_ = Now();
  const Instant end_ = start_ + options_.duration;
  Instant drawn_ = start_;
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
    const Measurement load = Driver(*loader, options).Load();
    if (load.failed > 0) return Fail(load.first_failure);
  }

  limits.max_calls_in_flight = *options.concurrency;
  // A closed loop bounds itself, and its callbacks could not wait for room.
  if (!options.rate) limits.max_bytes_in_flight = SIZE_MAX;
  absl::StatusOr<Client> client = ConnectClient(common, limits);
  if (!client.ok()) return Fail(client.status());
  Driver driver(*client, options);
  const Measurement measurement =
      options.rate ? driver.RunAtRate(*options.rate) : driver.RunClosed();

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
