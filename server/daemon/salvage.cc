#include "server/daemon/salvage.h"

#include <chrono>
#include <memory>
#include <optional>

#include <fmt/core.h>

#include "backup/format.h"
#include "backup/writer.h"
#include "base/text.h"
#include "server/node.h"

namespace gyre::runtime {

absl::StatusOr<std::string> Salvage(storage::Store& store, const std::filesystem::path& directory) {
  const std::optional<NodeId> id = StoredId(store);
  const RingPtr ring = replication::StoredRing(store);
  if (!id || ring == nullptr) {
    return absl::FailedPreconditionError(
        "this node was never in a cluster, so it holds nothing. Name another with --data-dir");
  }
  const absl::StatusOr<std::unique_ptr<backup::Writer>> created = backup::Writer::Create(directory);
  if (!created.ok()) return created.status();
  backup::Writer& writer = **created;

  for (size_t index = 0; index < ring->range_count(); ++index) {
    const auto range = static_cast<RangeId>(index);
    if (store.state(range).position == Position{}) continue;
    v1::Position position;
    Encode(store.state(range).position, &position);
    absl::Status status = backup::Pack(range, position, *store.Scan(range, {}),
                                       [&](const v1::Chunk& chunk) { return writer.Add(chunk); });
    if (!status.ok()) return status;
  }
  absl::Status status = writer.Commit(*ring, std::chrono::system_clock::now(), *id);
  if (!status.ok()) return status;
  return fmt::format(
      "Salvaged {} keys ({}) in {} of {} ranges to {}.\n"
      "Salvage the other nodes that are left, then give all to one command: gyre restore DIR...",
      writer.keys(), FormatBytes(writer.bytes()), writer.ranges(), ring->range_count(),
      Printable(directory.native()));
}

}  // namespace gyre::runtime
