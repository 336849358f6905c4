#pragma once

// `gyre verify`: replicas at equal positions must hold equal rows and receipts.

#include <map>
#include <optional>
#include <span>

#include <absl/functional/function_ref.h>

#include "gyre/v1/admin.pb.h"
#include "gyre/v1/topology.pb.h"
#include "membership/ring.h"
#include "server/replication/replicator.h"

namespace gyre::topology {

// Reads the whole range, so it is not for the loop's thread. Nothing once `cancelled` is true.
std::optional<v1::Digests::Digest> DigestOf(RangeId range, replication::Snapshot snapshot,
                                            absl::FunctionRef<bool()> cancelled);

// The mismatches among these ranges, and those of them that could not be fully compared. `digests`
// has an entry for each live member.
v1::VerifyProgress CompareDigests(const Ring& ring, std::span<const RangeId> ranges,
                                  const std::map<NodeId, v1::Digests>& digests);

}  // namespace gyre::topology
