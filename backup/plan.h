// What to restore from one or more backups of a cluster.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "backup/reader.h"

namespace gyre::backup {

struct Plan {
  // For each range that any backup has, the copy at the highest position.
  std::vector<Reader::Cursor> sources;
  uint64_t keys = 0;
  // The same for the same rows of the same cluster. Never 0.
  uint64_t id = 0;

  // Of the cluster that was backed up.
  size_t range_count = 0;
  // Both are empty unless nodes were salvaged, and too few of a range's replicas are among them to
  // vouch for it. They ascend.
  std::vector<uint32_t> missing;   // No backup has these.
  std::vector<uint32_t> doubtful;  // These may lack acknowledged writes.
  // The other replicas of those ranges, by name.
  std::vector<std::string> unsalvaged;
};

// FailedPrecondition unless the backups are of one cluster. There must be some, and they must stay
// where they are as long as the plan is used.
absl::StatusOr<Plan> MakePlan(std::span<const Reader> backups);

// Gives every item of the plan, from all ranges in turn, so that every leader has writes to do.
absl::Status ReadInTurns(const Plan& plan, ItemSink sink);

// A seq above every revision that the backups' cluster has issued, or any that was restored from
// it.
uint64_t SeqToLeapTo(std::span<const Reader> backups, std::chrono::system_clock::time_point now);

}  // namespace gyre::backup
