#pragma once

#include <cstddef>

#include <absl/status/status.h>

#include "base/units.h"

namespace gyre {

inline constexpr size_t kMaxKeyBytes = 64 * kKiB;
inline constexpr size_t kMaxValueBytes = 16 * kMiB;
inline constexpr size_t kMaxRequestBytes = 64 * kMiB;
inline constexpr size_t kMaxRequestKeys = 100'000;

// The largest gRPC message or link frame: a full request, and room for what surrounds it.
inline constexpr size_t kMaxMessageBytes = kMaxRequestBytes + 16 * kMiB;

// How long a request may take when its sender names no deadline.
inline constexpr Duration kDefaultTimeout = 5s;

// Each is InvalidArgument, naming the limit and the remedy, if the size is past it.
absl::Status CheckKeySize(size_t bytes);
absl::Status CheckValueSize(size_t bytes);
absl::Status CheckRequestSize(size_t bytes, size_t keys);

}  // namespace gyre
