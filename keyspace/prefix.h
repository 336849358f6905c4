// What is done to all the keys that start with a prefix.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "keyspace/gateway.h"

namespace gyre::keyspace {

using Items = google::protobuf::RepeatedPtrField<v1::Item>;
using Counted = absl::AnyInvocable<void(absl::StatusOr<uint64_t>)>;

// RangesOf, or "not applied" if the prefix is too long or there is no cluster yet.
absl::StatusOr<std::vector<RangeId>> FindRanges(Gateway& gateway, std::string_view prefix);

// About how much memory the item takes, which is several times its size on the wire if it is small.
size_t FootprintOf(const v1::Item& item);

// Both go range by range, and end as RunWalk does. `timeout` is for each request. A delete stops
// once `go_on`, if it is set, returns an error.
void CountPrefix(Gateway& gateway, std::string_view prefix, std::chrono::milliseconds timeout,
                 Counted done);
void DeletePrefix(Gateway& gateway, const v1::DeletePrefixRequest& request,
                  std::chrono::milliseconds timeout, Counted done,
                  absl::AnyInvocable<absl::Status(v1::Page&)> go_on = nullptr);

}  // namespace gyre::keyspace
