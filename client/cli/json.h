#pragma once

// All that --json prints, which scripts rely on. Each is one line on standard output.

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/import.h"
#include "client/cli/overview.h"
#include "client/cli/workload.h"
#include "gyre/client.h"
#include "gyre/v1/admin.pb.h"

namespace gyre::backup {
struct Plan;
}  // namespace gyre::backup

namespace gyre::cli::json {

void PrintKey(const std::string& key);
void PrintItem(const Item& item);
void PrintChange(const KeyChange& change);
void PrintTtl(std::optional<std::chrono::milliseconds> ttl);
void PrintRevision(Revision revision);
void PrintDeleted(uint64_t deleted);
void PrintWouldDelete(uint64_t count);
void PrintCounter(const Counter& counter);

// These go to standard error when the keys take standard output.
void PrintImported(std::FILE* stream, const ImportSummary& summary);
void PrintExported(std::FILE* stream, uint64_t keys);

void PrintBackup(uint64_t keys, uint64_t bytes, uint64_t ranges);
// A dry run does not count the expired keys.
void PrintRestore(const backup::Plan& plan, std::optional<uint64_t> expired);

void PrintStatus(const v1::ClusterStatus& status);
void PrintRing(Epoch epoch, const std::vector<RangeView>& ranges);
void PrintLocation(Token slot, const RangeView& range);
void PrintSafety(const v1::SafeToStopResponse& response);
// `all` is every message of the stream, merged.
void PrintVerification(const v1::VerifyProgress& all);

void PrintPlan(const v1::Plan& plan);
void PrintBench(const BenchOptions& options, const Measurement& measurement);
void PrintBench(const ScanMeasurement& measurement);
void PrintBench(const WatchMeasurement& measurement);

}  // namespace gyre::cli::json
