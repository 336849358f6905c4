#pragma once

// Short text for traces and failures. A node is named by the top four hex digits of its id.

#include <string>

#include "gyre/v1/link.pb.h"
#include "membership/ring.h"
#include "storage/position.h"

namespace gyre::sim {

std::string Describe(NodeId node);
std::string Describe(Ballot ballot);      // epoch.round.node
std::string Describe(Position position);  // epoch.round.node/seq
std::string Describe(const Ring& ring);
std::string Describe(const v1::Frame& frame);  // Empty for a heartbeat.

}  // namespace gyre::sim
