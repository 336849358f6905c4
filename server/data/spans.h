// The operations that go through a range's keys in order. Each adds its deletes to the entry, and
// does a bounded amount of work.
#pragma once

#include <optional>
#include <string>

#include "server/data/evaluate.h"

namespace gyre::data {

void List(const v1::ListRequest& list, const Subject& subject, v1::Entry& entry, v1::Page& page);
void Clear(const v1::ClearRequest& clear, const Subject& subject, v1::Entry& entry, v1::Page& page);

// One pass over a range that deletes what has expired.
struct Sweep {
  std::optional<std::string> resume_at = "";         // Nothing once it is done.
  storage::UnixMs first_deadline = storage::kNever;  // Among the keys that it has left.
};

// Goes on for about `budget` small rows, and returns how many that came to.
size_t Advance(Sweep& sweep, size_t budget, const Subject& subject, v1::Entry& entry);

}  // namespace gyre::data
