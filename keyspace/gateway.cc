#include "keyspace/gateway.h"

#include <fmt/core.h>

#include "proto/operation.h"

namespace gyre::keyspace {
namespace {

absl::Status SeveralRanges() {
  return absl::InvalidArgumentError(
      "the keys lie in several ranges; give them one {tag}, or send them apart");
}

}  // namespace

RangeId RangeOf(const Ring& ring, const v1::Operation& operation) {
  const std::optional<uint32_t> named = NamedRange(operation);
  return named ? static_cast<RangeId>(*named) : ring.RangeOf(KeyOf(operation));
}

absl::StatusOr<RangeId> CheckOneRange(const Ring& ring, const v1::Operation& operation) {
  if (const std::optional<uint32_t> named = NamedRange(operation); named >= ring.range_count()) {
    return absl::InvalidArgumentError(
        fmt::format("there is no range {}; the ring has {}", *named, ring.range_count()));
  }
  const RangeId range = RangeOf(ring, operation);
  bool together = true;
  if (operation.has_batch() || operation.has_copy()) {
    ForEachKey(operation, [&](std::string_view key) { together &= ring.RangeOf(key) == range; });
  }
  if (!together) return SeveralRanges();
  return range;
}

absl::StatusOr<RangeId> CheckOneRange(const Ring& ring, const v1::Request& request) {
  absl::StatusOr<RangeId> first = CheckOneRange(ring, request.operations(0));
  for (int index = 1; first.ok() && index < request.operations_size(); ++index) {
    if (CheckOneRange(ring, request.operations(index)) != first) return SeveralRanges();
  }
  return first;
}

}  // namespace gyre::keyspace
