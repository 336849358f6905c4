#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "gyre/v1/admin.pb.h"
#include "membership/ring.h"

namespace gyre::cli {

// One range, with names in place of ids.
struct RangeView {
  size_t range = 0;
  size_t first_slot = 0;
  size_t last_slot = 0;
  std::vector<std::string> replicas;  // The preferred leader first.
  std::vector<std::string> next;      // Those after the change under way, if it moves the range.
  std::string leader;                 // Empty if it has none.
};

// A cluster's status, read for the questions that operators ask of it.
class Overview {
 public:
  // FailedPrecondition, with the remedy, if there is no cluster yet.
  static absl::StatusOr<Overview> Of(absl::StatusOr<v1::ClusterStatus> status);

  const v1::ClusterStatus& status() const { return status_; }
  const Ring& ring() const { return *ring_; }

  RangeView View(RangeId range) const;
  std::vector<RangeView> ViewAll() const;
  size_t LeaderlessRanges() const;

 private:
  Overview(v1::ClusterStatus status, RingPtr ring)
      : status_(std::move(status)), ring_(std::move(ring)) {}

  std::string NameOf(NodeId node) const;

  v1::ClusterStatus status_;
  RingPtr ring_;
};

// Whether there is a ring, and every range of it has a leader.
bool Serves(const v1::ClusterStatus& status);

// "pending", "joining", "normal" or "leaving".
std::string StateOf(const v1::NodeStatus& node);

// Printable names, for a sentence or a command line.
std::string JoinNames(const std::vector<std::string>& names, std::string_view separator);
std::vector<std::string> MembersDown(const v1::ClusterStatus& status);
// The pending nodes that `gyre join` would admit.
std::vector<std::string> NodesWaiting(const v1::ClusterStatus& status);

}  // namespace gyre::cli
