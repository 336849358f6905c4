#pragma once

// The workloads of `gyre bench` that are not a stream of gets and puts.

#include <absl/status/statusor.h>

#include "client/cli/commands.h"
#include "client/cli/workload.h"
#include "gyre/client.h"

namespace gyre::cli {

// Scans the prefix with its values, at least once, and again until the duration is over.
absl::StatusOr<ScanMeasurement> MeasureScans(Client& client, const BenchOptions& options);

// Puts one key at a time through `writer`, and waits for a watch through `reader` to show it.
absl::StatusOr<WatchMeasurement> MeasureWatch(Client& writer, Client& reader,
                                              const BenchOptions& options);

}  // namespace gyre::cli
