#pragma once

// Other stores, as targets for the driver of `gyre bench`. Each talks to a port on loopback, with
// one thread of its own, as the SDK has. Neither retries, and their revisions are all 0.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/driver.h"

namespace gyre::bench {

// One call at a time on each connection; a further call waits for one. A put sends SET and the
// `barrier` command, if any, together, and ends when both are answered.
absl::StatusOr<std::unique_ptr<cli::Target>> ConnectResp(uint16_t port, size_t connections,
                                                         const std::vector<std::string>& barrier);

// Spreads the expected number of calls in flight over a few connections.
absl::StatusOr<std::unique_ptr<cli::Target>> ConnectEtcd(uint16_t port, size_t calls);

}  // namespace gyre::bench
