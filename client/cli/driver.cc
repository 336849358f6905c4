#include "client/cli/driver.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include <fmt/core.h>

namespace gyre::cli {
namespace {

constexpr Duration kRedrawInterval = 100ms;

Instant Now() { return std::chrono::steady_clock::now(); }

// One phase of a benchmark. Calls start on the main thread and on the target's.
class Driver {
 public:
  Driver(Target& target, const BenchOptions& options)
      : target_(target),
        options_(options),
        read_fraction_(ReadFractionOf(options.workload)),
        random_(std::random_device()()),
        noise_(options.value_size + kMiB, '\0') {
    if (options.distribution == "zipfian") zipfian_.emplace(options.keys);
    std::ranges::generate(noise_, [&] { return static_cast<char>(random_()); });
  }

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
    const std::string key = BenchKey(options_, operation.key);
    if (operation.read) {
      target_.Get(key, [this, due](const absl::StatusOr<Entry>& entry) {
        Record(measurement_.gets, entry.status(), due);
      });
    } else {
      target_.Put(key, NextValue(), [this, due](const absl::StatusOr<Revision>& revision) {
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

  Target& target_;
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
  // These two belong to the target's thread while any call is in flight.
  Measurement measurement_;
  Instant last_ended_;

  ProgressBar bar_;
  const Instant start_ = Now();
  const Instant end_ = start_ + options_.duration;
  Instant drawn_ = start_;
};

}  // namespace

double ReadFractionOf(const std::string& workload) {
  if (workload == "a") return 0.5;
  if (workload == "b") return 0.95;
  return workload == "c" || workload == "get" ? 1 : 0;
}

std::string BenchKey(const BenchOptions& options, uint64_t index) {
  return fmt::format("{}{:012}", options.prefix, index);
}

Measurement LoadKeys(Target& target, const BenchOptions& options) {
  return Driver(target, options).Load();
}

Measurement Drive(Target& target, const BenchOptions& options) {
  Driver driver(target, options);
  return options.rate ? driver.RunAtRate(*options.rate) : driver.RunClosed();
}

}  // namespace gyre::cli
