#include "keyspace/prefix.h"

#include <string>
#include <utility>

#include "base/limits.h"
#include "keyspace/walk.h"
#include "proto/outcome.h"

namespace gyre::keyspace {
namespace {

void WalkPrefix(Gateway& gateway, std::string_view prefix, Walk walk, Counted done) {
  absl::StatusOr<std::vector<RangeId>> ranges = FindRanges(gateway, prefix);
  if (!ranges.ok()) return done(ranges.status());
  walk.ranges = *std::move(ranges);
  RunWalk(gateway, std::move(walk), std::move(done));
}

}  // namespace

absl::StatusOr<std::vector<RangeId>> FindRanges(Gateway& gateway, std::string_view prefix) {
  if (const absl::Status size = CheckKeySize(prefix.size()); !size.ok()) return NotApplied(size);
  const Ring* ring = gateway.ring();
  if (ring == nullptr) {
    return NotApplied("this node is not in a cluster yet. See what it waits for with: gyre status");
  }
  return RangesOf(*ring, prefix);
}

size_t FootprintOf(const v1::Item& item) {
  constexpr size_t kTwoStrings = 2 * sizeof(std::string);
  size_t bytes = sizeof(item) + kTwoStrings + item.key().size() + item.value().size();
  for (const v1::Field& field : item.fields()) {
    bytes += sizeof(field) + kTwoStrings + field.name().size() + field.value().size();
  }
  return bytes;
}

void CountPrefix(Gateway& gateway, std::string_view prefix, std::chrono::milliseconds timeout,
                 Counted done) {
  Walk walk;
  walk.timeout = timeout;
  walk.operation.mutable_list()->set_detail(v1::ListRequest::COUNT);
  walk.operation.mutable_list()->mutable_span()->set_prefix(std::string(prefix));
  WalkPrefix(gateway, prefix, std::move(walk), std::move(done));
}

void DeletePrefix(Gateway& gateway, const v1::DeletePrefixRequest& request,
                  std::chrono::milliseconds timeout, Counted done,
                  absl::AnyInvocable<absl::Status(v1::Page&)> go_on) {
  if (request.prefix().empty() && !request.everything()) {
    return done(NotApplied(absl::InvalidArgumentError(
        "an empty prefix would delete every key; set `everything` if that is meant")));
  }
  Walk walk;
  walk.timeout = timeout;
  walk.on_page = std::move(go_on);
  walk.operation.mutable_clear()->set_count(true);
  walk.operation.mutable_clear()->mutable_span()->set_prefix(request.prefix());
  WalkPrefix(gateway, request.prefix(), std::move(walk), std::move(done));
}

}  // namespace gyre::keyspace
