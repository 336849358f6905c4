// What each operation means. Every door ends up here, on a replica of the key's range.
#pragma once

#include "gyre/v1/kv.pb.h"
#include "gyre/v1/range.pb.h"
#include "membership/ids.h"
#include "server/data/clock.h"
#include "storage/store.h"

namespace gyre::data {

using Results = google::protobuf::RepeatedPtrField<v1::Result>;

// One range, at one moment. Evaluating leaves the store as it was.
struct Subject {
  storage::Store& store;
  RangeId range;
  Clock clock;
};

// Adds a result for each operation of a valid request, stopping early once the values are large,
// and their effects to `entry`, whose seq must be set. Each sees those before it. Even a read has
// effects, if it finds that a key has expired. Returns the size of the values in the results.
size_t Evaluate(const v1::Request& request, const Subject& subject, v1::Entry& entry,
                Results& results);

// The same for stale reads, on any replica. False, with no results, if they would show a change
// that may not be committed, or a key that looks expired.
bool EvaluateStale(const v1::Request& request, const Subject& subject, Results& results);

// A stored row, as lists and watches show it. An absent value makes a deleted item.
void Describe(std::string_view key, const storage::Value& value, v1::Item& item);

}  // namespace gyre::data
