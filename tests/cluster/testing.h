#pragma once

// What the cluster tests share, beyond the harness that they share with the benchmark.

#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/cluster/harness/admin.h"
#include "tests/cluster/harness/cluster.h"
#include "tests/cluster/harness/dataset.h"
#include "tests/cluster/harness/load.h"

namespace gyre::harness {

// For tests whose story needs no more. It makes every step cheaper under the sanitizers.
inline const Words kFewRanges = {"--vnodes", "64"};

// Fails the test if a node crashed, and prints the nodes' logs if the test failed.
class TestCluster : public Cluster {
 public:
  using Cluster::Cluster;
  ~TestCluster();

  // SDK callers, and a caller on the Redis door of every node that is awake.
  LoadOptions EveryDoor();

  // The present leader of the key's range, or of the system range.
  Node& LeaderOf(std::string_view key);
  Node& SystemLeader();

  // Once the node is up.
  v1::NodeStatus StatusOf(std::string_view name);

  // `gyre verify`, run again while it only says that some ranges were too unsettled to compare.
  Output Verify();

  // Starts the join of a pending node that is frozen, so the change stays under way until a Thaw.
  [[nodiscard]] bool BeginStalledJoin(std::string_view name);

 private:
  Node& AwaitLeader(absl::FunctionRef<int(const v1::ClusterStatus&)> range);
};

int RangeOf(const v1::ClusterStatus& status, std::string_view key);

// Finishes the load. The history must be linearizable, and no request that counts may have failed.
testing::AssertionResult NoticedNothing(Load& load);

testing::AssertionResult IsOk(const absl::Status& status);
template <typename T>
testing::AssertionResult IsOk(const absl::StatusOr<T>& result) {
  return IsOk(result.status());
}

// Whether it ended with that code or exit status, and its message or output holds the words.
testing::AssertionResult Failed(const absl::Status& status, absl::StatusCode code,
                                std::string_view words = "");
testing::AssertionResult Exited(const Output& output, int status, std::string_view words = "");

// Runs the command on a terminal, where the user types `typed`.
Output OnTerminal(const Words& command, std::string_view typed = "");

// The key's value, or else the name of the status code.
std::string ValueOf(Client& client, std::string_view key);

}  // namespace gyre::harness
