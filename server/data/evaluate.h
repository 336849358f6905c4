#pragma once

// What each operation means. Every door ends up here, on the leader of the key's range.

#include "gyre/v1/kv.pb.h"
#include "gyre/v1/range.pb.h"
#include "membership/ids.h"
#include "storage/store.h"

namespace gyre::data {

using Results = google::protobuf::RepeatedPtrField<v1::Result>;

// Adds a result for each of the request's reads, stopping early once the values are large.
void EvaluateReads(const v1::Request& request, storage::Store& store, RangeId range,
                   Results& results);

// Adds a result for each of the request's writes, and their effects to `entry`, whose seq must be
// set. Each write sees those before it. The store is left as it was.
void EvaluateWrites(const v1::Request& request, storage::Store& store, RangeId range,
                    v1::Entry& entry, Results& results);

}  // namespace gyre::data
