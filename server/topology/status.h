#pragma once

// The state of the whole cluster, put together from one node's view and everyone's reports.
// A node is up if its report is among them.

#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "gyre/v1/admin.pb.h"
#include "gyre/v1/topology.pb.h"
#include "server/topology/view.h"

namespace gyre::topology {

v1::ClusterStatus AssembleStatus(const View& view, std::span<const v1::NodeReport> reports);

// FailedPrecondition for a name that no node has.
absl::StatusOr<v1::SafeToStopResponse> JudgeSafeToStop(const View& view,
                                                       std::span<const v1::NodeReport> reports,
                                                       std::span<const std::string> names);

}  // namespace gyre::topology
