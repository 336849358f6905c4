#pragma once

// The arithmetic of `gyre bench`.

#include <cstdint>
#include <random>
#include <vector>

#include <absl/status/status.h>

#include "base/units.h"

namespace gyre::cli {

// Ranks from 0, where rank r comes in proportion to 1 / (r + 1)^0.99, as in YCSB. Abseil's
// distribution needs an exponent above 1.
class Zipfian {
 public:
  explicit Zipfian(uint64_t count);

  uint64_t operator()(std::mt19937_64& random);

 private:
  uint64_t count_;
  std::uniform_real_distribution<double> area_;
};

// Durations, to within 1%, in constant memory.
class Histogram {
 public:
  void Add(Duration duration);

  uint64_t count() const { return count_; }
  // The least duration that this fraction of the samples does not exceed. Needs a sample.
  Duration Quantile(double fraction) const;

 private:
  std::vector<uint64_t> buckets_;
  uint64_t count_ = 0;
  Duration max_{};
};

struct Measurement {
  Histogram all;  // Of calls that succeeded.
  Histogram gets;
  Histogram puts;
  uint64_t absent = 0;  // Gets that found nothing, which is a success.
  uint64_t failed = 0;
  absl::Status first_failure;
  uint64_t unsent = 0;  // At a fixed rate: due before the end, but still waiting then.
  Duration elapsed{};

  double seconds() const { return std::chrono::duration<double>(elapsed).count(); }
  double ops_per_second() const { return all.count() / seconds(); }
};

struct ScanMeasurement {
  Histogram first_pages;  // One for each scan.
  uint64_t keys = 0;      // Of all scans together.
  Duration elapsed{};

  double seconds() const { return std::chrono::duration<double>(elapsed).count(); }
  double keys_per_second() const { return keys / seconds(); }
};

// How long a put took, and how long until a watcher saw it. Seeing it before the writer counts as
// 0.
struct WatchMeasurement {
  Histogram puts;
  Histogram from_start;
  Histogram from_acknowledgement;
};

}  // namespace gyre::cli
