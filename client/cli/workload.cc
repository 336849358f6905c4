#include "client/cli/workload.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/check.h"

namespace gyre::cli {
namespace {

constexpr double kSkew = 0.99;

double Weight(double x) { return std::pow(x, -kSkew); }
double AreaUpTo(double x) { return std::pow(x, 1 - kSkew) / (1 - kSkew); }
double PointWithArea(double area) { return std::pow(area * (1 - kSkew), 1 / (1 - kSkew)); }

// A bucket is named by the top 8 bits of its nanoseconds, and by how many bits follow them.
constexpr int kKeptBits = 8;

size_t BucketOf(uint64_t nanoseconds) {
  const int dropped = std::max(static_cast<int>(std::bit_width(nanoseconds)) - kKeptBits, 0);
  return (dropped << kKeptBits) + (nanoseconds >> dropped);
}

uint64_t TopOf(size_t bucket) {
  const uint64_t kept = bucket % (1U << kKeptBits);
  return ((kept + 1) << (bucket >> kKeptBits)) - 1;
}

}  // namespace

Zipfian::Zipfian(uint64_t count) : count_(count), area_(AreaUpTo(0.5), AreaUpTo(count + 0.5)) {}

// Rejection-inversion: draws a point under the continuous curve, and keeps of the strip around each
// integer just as much area as that integer weighs.
uint64_t Zipfian::operator()(std::mt19937_64& random) {
  for (;;) {
    const double area = area_(random);
    const double nearest = std::clamp(std::round(PointWithArea(area)), 1.0, 1.0 * count_);
    if (area >= AreaUpTo(nearest + 0.5) - Weight(nearest))
      return static_cast<uint64_t>(nearest) - 1;
  }
}

void Histogram::Add(Duration duration) {
  const size_t bucket = BucketOf(std::max<int64_t>(duration / 1ns, 0));
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  ++buckets_[bucket];
  ++count_;
  max_ = std::max(max_, duration);
}

Duration Histogram::Quantile(double fraction) const {
  GYRE_CHECK(count_ > 0);
  const auto wanted = static_cast<uint64_t>(std::ceil(fraction * count_));
  size_t bucket = 0;
  for (uint64_t seen = buckets_[0]; seen < wanted; seen += buckets_[bucket]) ++bucket;
  return std::min<Duration>(std::chrono::nanoseconds(TopOf(bucket)), max_);
}

}  // namespace gyre::cli
