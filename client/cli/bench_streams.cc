#include "client/cli/bench_streams.h"

#include <algorithm>
#include <future>
#include <thread>

#include "client/cli/driver.h"

namespace gyre::cli {
namespace {

constexpr double kDefaultWatchRate = 200;
constexpr std::chrono::milliseconds kLongestDelay = 10s;

Instant Now() { return std::chrono::steady_clock::now(); }

// When the watcher showed the key.
absl::StatusOr<Instant> AwaitChange(Watcher& watcher, const std::string& key) {
  for (;;) {
    const absl::StatusOr<std::vector<KeyChange>> changes = watcher.Next(kLongestDelay);
    if (!changes.ok()) return changes.status();
    if (changes->empty()) return absl::AbortedError("the watch did not show a put within 10 s");
    const auto is_it = [&](const KeyChange& each) { return !each.deleted && each.item.key == key; };
    if (std::ranges::any_of(*changes, is_it)) return Now();
  }
}

}  // namespace

absl::StatusOr<ScanMeasurement> MeasureScans(Client& client, const BenchOptions& options) {
  ScanMeasurement measurement;
  do {
    const Instant start = Now();
    Scanner scanner = client.Scan(options.prefix);
    absl::StatusOr<std::vector<Item>> page = scanner.Next();
    measurement.first_pages.Add(Now() - start);
    for (; page.ok() && !page->empty(); page = scanner.Next()) measurement.keys += page->size();
    if (!page.ok()) return page.status();
    measurement.elapsed += Now() - start;
  } while (measurement.elapsed < options.duration);
  return measurement;
}

absl::StatusOr<WatchMeasurement> MeasureWatch(Client& writer, Client& reader,
                                              const BenchOptions& options) {
  absl::StatusOr<Watcher> watcher = reader.Watch(options.prefix);
  if (!watcher.ok()) return watcher.status();
  const std::string value(options.value_size, 'v');
  const auto interval =
      std::chrono::duration_cast<Duration>(1.0s / options.rate.value_or(kDefaultWatchRate));

  WatchMeasurement measurement;
  const Instant end = Now() + options.duration;
  for (uint64_t index = 0; index == 0 || Now() < end; ++index) {
    const std::string key = BenchKey(options, index % options.keys);
    std::promise<absl::StatusOr<Instant>> promise;
    std::future<absl::StatusOr<Instant>> future = promise.get_future();
    const Instant start = Now();
    writer.PutAsync(key, value, {.ttl = options.ttl},
                    [promise = std::move(promise)](const absl::StatusOr<Revision>& put) mutable {
                      promise.set_value(put.ok() ? absl::StatusOr<Instant>(Now()) : put.status());
                    });
    const absl::StatusOr<Instant> seen = AwaitChange(*watcher, key);
    const absl::StatusOr<Instant> acknowledged = future.get();
    if (!acknowledged.ok()) return acknowledged.status();
    if (!seen.ok()) return seen.status();

    measurement.puts.Add(*acknowledged - start);
    measurement.from_start.Add(*seen - start);
    measurement.from_acknowledgement.Add(*seen - *acknowledged);
    std::this_thread::sleep_until(start + interval);
  }
  return measurement;
}

}  // namespace gyre::cli
