// gyre backup.

#include <fmt/core.h>

#include "backup/writer.h"
#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/overview.h"
#include "client/cli/transfer.h"

namespace gyre::cli {
namespace {

constexpr std::string_view kNoBackup = "No backup was made.";

absl::Status Fill(Admin& admin, const Ring& ring, backup::Writer& writer) {
  const auto began = std::chrono::system_clock::now();
  OnInterrupt(Exit::kNotApplied, Stopped("interrupted", kNoBackup), writer.data_file());
  KeyProgress progress("Backing up");
  absl::Status status = admin.ReadRanges(ring, [&](const v1::Chunk& chunk) {
    progress.Add(chunk.keys(), 1.0 * writer.ranges() / ring.range_count());
    return writer.Add(chunk);
  });
  if (!status.ok()) return status;

  // From here on the manifest may exist, and the data must stay with it.
  OnInterrupt(Exit::kUnknown,
              Stopped("interrupted", "The backup may be unfinished. Delete it, and make another."));
  return writer.Commit(ring, began);
}

}  // namespace

Exit Backup(const Common& common, const std::string& directory) {
  Admin admin(common);
  const absl::StatusOr<Overview> overview = Overview::Of(admin.GetStatus());
  if (!overview.ok()) return Fail(overview.status());
  const absl::StatusOr<std::unique_ptr<backup::Writer>> created = backup::Writer::Create(directory);
  if (!created.ok()) return Fail(Exit::kUsage, MessageOf(created.status()));
  backup::Writer& writer = **created;

  if (const absl::Status status = Fill(admin, overview->ring(), writer); !status.ok()) {
    return Fail(Exit::kNotApplied, Stopped(MessageOf(status), kNoBackup));
  }
  if (common.json) {
    json::PrintBackup(writer.keys(), writer.bytes(), writer.ranges());
  } else {
    Say(fmt::format("Backed up {} ({}) to {}.", Count(writer.keys(), "key"),
                    FormatBytes(writer.bytes()), directory));
  }
  return Exit::kDone;
}

}  // namespace gyre::cli
