// Nodes run several event loops, and not all the same number.

#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

TEST(Threads, FourLoopsServeThroughCrashesAndAJoin) {
  TestCluster cluster(3, kFewRanges + Words{"--threads", "4"});
  ASSERT_TRUE(cluster.AwaitSettled(3));
  LoadOptions options = cluster.EveryDoor();
  options.callers_per_redis_door = 4;  // One on each loop.
  Load load(options);

  for (Node& node : cluster.nodes()) {
    ASSERT_TRUE(load.AwaitProgress());
    load.Excuse(node.doors().redis());
    node.Kill();
    ASSERT_TRUE(load.AwaitProgress());
    node.Start();
    ASSERT_TRUE(cluster.AwaitSettled(3));
    load.Expect(node.doors().redis());
  }

  ASSERT_TRUE(cluster.AddPending("n4"));
  ASSERT_TRUE(Exited(cluster.Cli({"join", "n4", "--yes"}), 0));
  ASSERT_TRUE(cluster.AwaitSettled(4));
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
  EXPECT_TRUE(Exited(cluster.Cli({"verify"}), 0));
}

TEST(Threads, TheirNumberMayDifferBetweenNodesAndBetweenStarts) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Load load(cluster.EveryDoor());

  const std::pair<std::string, std::string> restarts[] = {
      {"n1", "4"}, {"n2", "2"}, {"n3", "8"}, {"n1", "1"}};
  for (const auto& [name, threads] : restarts) {
    Node& node = cluster[name];
    ASSERT_TRUE(load.AwaitProgress());
    load.Excuse(node.doors().redis());
    ASSERT_TRUE(Exited(node.Stop(), 0));
    node.Start({"--threads", threads});
    ASSERT_TRUE(cluster.AwaitSettled(3));
    load.Expect(node.doors().redis());
  }
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
  EXPECT_TRUE(Exited(cluster.Cli({"verify"}), 0));
}

}  // namespace
}  // namespace gyre::harness
