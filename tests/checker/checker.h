#pragma once

#include <absl/status/status.h>

#include "tests/checker/history.h"

namespace gyre::checker {

// OK if each key's operations can be put in one order that respects their times and explains every
// result, with revisions that rise from write to write.
//
// Otherwise the message names the key, the first answer that no order explains, and the operations
// around it. The code is DataLoss, or ResourceExhausted if the search gave up before it had ruled
// out every order. Treat both as failures.
//
// The time is about linear in the history. It grows with the overlap on one key, and with the
// variety of one key's unknown writes: increments by one same amount are cheapest.
absl::Status CheckLinearizable(const History& history);

}  // namespace gyre::checker
