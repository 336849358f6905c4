#pragma once

#include <chrono>

#include "keyspace/gateway.h"

namespace gyre::keyspace {

using Operations = google::protobuf::RepeatedPtrField<v1::Operation>;
using Results = google::protobuf::RepeatedPtrField<v1::Result>;

// Runs operations on any keys: a request for each range, all submitted at once. Those of one range
// take effect in order.
//
// `done` gets a result for each, which is NOT_APPLIED or UNKNOWN where its range failed. Once the
// results fill 64 MiB, further reads, and writes that were not yet sent, are TOO_LARGE. If any
// operation is malformed, or the whole is past a request's limits, `done` gets InvalidArgument and
// nothing is applied. It may run inside this call. `timeout` is for each request, and 0 means the
// default.
void RunMulti(Gateway& gateway, Operations operations, std::chrono::milliseconds timeout,
              absl::AnyInvocable<void(absl::StatusOr<Results>)> done);

}  // namespace gyre::keyspace
