#pragma once

// Performs one of the checker's operations through a door, and fills in its outcome and result.
// Each returns the error that the client was given, or "" if it was answered.

#include <string>

#include <gyre/client.h>

#include "tests/checker/history.h"
#include "tests/cluster/harness/socket.h"

namespace gyre::harness {

std::string Perform(Client& client, checker::Operation& operation);

// The operation must have no condition, and an increment must be by 1.
std::string Perform(RedisClient& client, checker::Operation& operation);

}  // namespace gyre::harness
