// The ring changes, by the commands that an operator types.

#include <csignal>

#include <fmt/format.h>

#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

// Three nodes that hold data and serve a load. Each test ends by checking both.
class Changing : public testing::Test {
 protected:
  explicit Changing(const Words& flags = kFewRanges) : cluster_(3, flags) {}

  void SetUp() override {
    ASSERT_TRUE(cluster_.AwaitSettled(3));
    Client client = cluster_.Connect();
    ASSERT_TRUE(IsOk(data_.Write(client)));
    load_.emplace(cluster_.EveryDoor());
    ASSERT_TRUE(load_->AwaitProgress());
  }

  void TearDown() override {
    if (HasFatalFailure()) return;
    ASSERT_TRUE(load_->AwaitProgress());
    EXPECT_TRUE(NoticedNothing(*load_));
    Client client = cluster_.Connect();
    EXPECT_TRUE(IsOk(data_.CheckPresent(client)));
    EXPECT_TRUE(Exited(cluster_.Verify(), 0));
  }

  Output Change(const Words& command) { return cluster_.Cli(command + Words{"--yes"}); }

  void Kill(Node& node) {
    load_->Excuse(node.doors().redis());
    node.Kill();
  }

  v1::NodeStatus StatusOf(std::string_view name) { return cluster_.StatusOf(name); }

  TestCluster cluster_;
  const Dataset data_ = {.keys = 4000, .value_bytes = 1000};
  std::optional<Load> load_;
};

class ChangingAtFullSize : public Changing {
 protected:
  ChangingAtFullSize() : Changing({}) {}
};

TEST_F(ChangingAtFullSize, ClientsNoticeNeitherAJoinNorADecommission) {
  ASSERT_TRUE(cluster_.AddPending("n4"));
  EXPECT_FALSE(cluster_["n4"].ready());
  ASSERT_TRUE(Exited(Change({"join", "n4"}), 0));
  ASSERT_TRUE(cluster_.AwaitSettled(4));
  EXPECT_TRUE(Eventually([&] { return cluster_["n4"].ready(); }));
  EXPECT_NEAR(StatusOf("n4").share(), 0.25, 0.005);
  EXPECT_GT(StatusOf("n4").report().bytes_copied(), data_.keys * data_.value_bytes / 2);

  // The CLI's only endpoint is the node that leaves.
  load_->Excuse(cluster_["n1"].doors().redis());
  ASSERT_TRUE(Exited(Change({"decommission", "n1"}), 0));
  EXPECT_TRUE(Exited(cluster_["n1"].AwaitExit(), 0, "decommissioned"));
  ASSERT_TRUE(cluster_.AwaitSettled(3));
}

TEST_F(Changing, JoinResumesWhenTheJoinerReturnsFromACrash) {
  ASSERT_TRUE(cluster_.AddPending("n4"));
  ASSERT_TRUE(cluster_.BeginStalledJoin("n4"));
  cluster_["n4"].Thaw();
  ASSERT_TRUE(Eventually([&] { return StatusOf("n4").report().bytes_copied() > 0; }));
  Kill(cluster_["n4"]);
  ASSERT_TRUE(load_->AwaitProgress());

  cluster_["n4"].Start();
  ASSERT_TRUE(cluster_.AwaitSettled(4));
}

TEST_F(Changing, JoinOutlivesTheCrashOfASource) {
  ASSERT_TRUE(cluster_.AddPending("n4"));
  ASSERT_TRUE(cluster_.BeginStalledJoin("n4"));
  Node& source = cluster_[cluster_.SystemLeader().name() == "n2" ? "n3" : "n2"];
  cluster_["n4"].Thaw();
  Kill(source);
  ASSERT_TRUE(Eventually([&] { return StatusOf("n4").state() == v1::NodeStatus::NORMAL; }));

  source.Start();
  ASSERT_TRUE(cluster_.AwaitSettled(4));
}

TEST_F(Changing, JoinOutlivesTheCrashOfTheNodeThatDrivesIt) {
  ASSERT_TRUE(cluster_.AddPending("n4"));
  ASSERT_TRUE(cluster_.BeginStalledJoin("n4"));
  Node& driver = cluster_.SystemLeader();
  Kill(driver);
  cluster_["n4"].Thaw();
  ASSERT_TRUE(Eventually([&] { return StatusOf("n4").state() == v1::NodeStatus::NORMAL; }));

  driver.Start();
  ASSERT_TRUE(cluster_.AwaitSettled(4));
}

TEST_F(Changing, JoinOfSeveralNodesOutlivesTheCliThatStartedIt) {
  ASSERT_TRUE(cluster_.AddPending("n4"));
  ASSERT_TRUE(cluster_.AddPending("n5"));
  const uint64_t epoch = cluster_.Status().ring().epoch();
  Process cli(cluster_.CliCommand({"join", "n4", "n5", "--yes"}));
  ASSERT_TRUE(Eventually([&] { return cluster_.Status().ring().epoch() > epoch; })) << cli.err();
  cli.Signal(SIGKILL);
  ASSERT_TRUE(cluster_.AwaitSettled(5));
}

TEST_F(Changing, JoinThatIsStuckBlocksOtherChangesUntilItIsCancelled) {
  ASSERT_TRUE(cluster_.AddPending("n4"));
  const std::string layout = cluster_.Status().ring().current().SerializeAsString();
  ASSERT_TRUE(cluster_.BeginStalledJoin("n4"));
  Kill(cluster_["n4"]);
  EXPECT_TRUE(Exited(Change({"reweight", "n2", "2"}), 3, "gyre cancel"));

  ASSERT_TRUE(Exited(Change({"cancel"}), 0));
  ASSERT_TRUE(cluster_.AwaitSettled(3));
  EXPECT_EQ(cluster_.Status().ring().current().SerializeAsString(), layout);
}

TEST_F(Changing, DeadNodeIsRemovedAndServesNothingWhenItReturnsFromItsOldDisk) {
  ASSERT_TRUE(cluster_.AddPending("n4"));
  ASSERT_TRUE(Exited(Change({"join", "n4"}), 0));
  EXPECT_TRUE(Exited(Change({"remove", "n2"}), 3, "gyre decommission"));

  Node& dead = cluster_["n2"];
  Kill(dead);
  ASSERT_TRUE(cluster_.AwaitKnownDown("n2"));
  ASSERT_TRUE(Exited(Change({"remove", "n2"}), 0));
  ASSERT_TRUE(cluster_.AwaitSettled(3));

  // The load still calls on its Redis door, where any stale answer would break the history.
  dead.Start();
  EXPECT_THAT(dead.AwaitExit().err, testing::HasSubstr("removed"));
  ASSERT_TRUE(cluster_.AwaitSettled(3));
}

TEST_F(Changing, DeadNodeIsReplacedByANewOne) {
  Kill(cluster_["n3"]);
  ASSERT_TRUE(cluster_.AwaitKnownDown("n3"));
  ASSERT_TRUE(cluster_.AddPending("n4"));
  ASSERT_TRUE(Exited(Change({"replace", "n3", "n4"}), 0));
  ASSERT_TRUE(cluster_.AwaitSettled(3));
  EXPECT_EQ(StatusOf("n4").state(), v1::NodeStatus::NORMAL);
}

TEST_F(Changing, NodeThatLostItsDiskWaitsToReplaceItself) {
  Node& wiped = cluster_["n3"];
  const uint64_t old_id = StatusOf("n3").id();
  Kill(wiped);
  std::filesystem::remove_all(wiped.data_dir());
  wiped.Start();
  ASSERT_TRUE(Eventually([&] {
    const v1::ClusterStatus status = cluster_.Status();
    return status.nodes_size() == 4 && std::ranges::all_of(status.nodes(), [&](const auto& node) {
             return node.up() == (node.id() != old_id);
           });
  }));
  EXPECT_FALSE(wiped.ready());
  EXPECT_TRUE(Exited(Change({"join", "n3"}), 3, "gyre replace n3 n3"));

  ASSERT_TRUE(Exited(Change({"replace", "n3", "n3"}), 0));
  ASSERT_TRUE(cluster_.AwaitSettled(3));
  load_->Expect(wiped.doors().redis());
  EXPECT_NE(StatusOf("n3").id(), old_id);
}

TEST_F(Changing, SharesFollowAutoJoinWeightsAndTheNumberOfReplicas) {
  cluster_.Prepare("n4", {"--auto-join"}).Start();
  ASSERT_TRUE(cluster_.AwaitSettled(4));

  ASSERT_TRUE(Exited(Change({"reweight", "n4", "0.5"}), 0));
  EXPECT_NEAR(StatusOf("n4").share(), 0.5 / 3.5, 0.02);

  ASSERT_TRUE(Exited(Change({"set-replicas", "4"}), 0));
  ASSERT_TRUE(cluster_.AwaitSettled(4));
  EXPECT_DOUBLE_EQ(StatusOf("n4").share(), 0.25);
}

uintmax_t BytesUnder(const std::filesystem::path& directory) {
  uintmax_t sum = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    std::error_code gone;
    const uintmax_t size = entry.file_size(gone);
    if (!gone) sum += size;
  }
  return sum;
}

TEST(Reclaiming, FormerOwnerFreesTheSpaceOfRangesThatMovedAway) {
  TestCluster cluster(1, kFewRanges + Words{"--replicas", "1"});
  Client client = cluster.Connect();
  const Dataset data = {.keys = 4000, .value_bytes = 16 * kKiB};
  ASSERT_TRUE(IsOk(data.Write(client)));
  const std::filesystem::path& directory = cluster["n1"].data_dir();
  ASSERT_GT(BytesUnder(directory), data.keys * data.value_bytes);

  ASSERT_TRUE(cluster.AddPending("n2", {"--weight", "7"}));
  ASSERT_TRUE(Exited(cluster.Cli({"join", "n2", "--yes"}), 0));
  EXPECT_TRUE(Eventually([&] { return BytesUnder(directory) < data.keys * data.value_bytes / 2; }))
      << Exec({"ls", "-lR", directory});
  EXPECT_TRUE(IsOk(data.CheckPresent(client)));
}

TEST(Refusing, ImpossibleOrUnconfirmedChangeMovesNothing) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(cluster.AddPending("n4"));
  const uint64_t epoch = cluster.Status().ring().epoch();

  Process unknown(cluster.CliCommand({"join", "n9", "--yes"}));  // It waits a while for gossip.
  EXPECT_TRUE(Exited(cluster.Cli({"decommission", "n2", "--yes"}), 3, "gyre "));
  EXPECT_TRUE(Exited(cluster.Cli({"decommission", "n9", "--yes"}), 3, "n9"));
  EXPECT_TRUE(Exited(cluster.Cli({"join", "n2", "--yes"}), 3, "n2"));
  EXPECT_TRUE(Exited(cluster.Cli({"replace", "n2", "n4", "--yes"}), 3, "n2"));
  EXPECT_TRUE(Exited(cluster.Cli({"cancel", "--yes"}), 3));
  EXPECT_TRUE(Exited(cluster.Cli({"init", "--yes"}), 3));
  EXPECT_TRUE(Exited(cluster.Cli({"join", "n4", "--dry-run"}), 0, "Plan"));
  EXPECT_TRUE(Exited(cluster.Cli({"join", "n4"}, "y\n"), 3, "--yes"));
  EXPECT_TRUE(Exited(unknown.Wait(), 3, "n9"));

  EXPECT_EQ(cluster.Status().ring().epoch(), epoch);
}

// Joins nodes in steps of the given sizes to a lone one, then decommissions all but the last three.
void GrowAndShrink(const Words& flags, const std::vector<int>& steps) {
  TestCluster cluster(1, flags);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  Client client = cluster.Connect();
  const Dataset data = {.keys = 4000};
  ASSERT_TRUE(IsOk(data.Write(client)));
  Load load({.endpoints = cluster.endpoints()});

  int size = 1;
  for (const int step : steps) {
    Words join = {"join", "--yes"};
    for (int i = 0; i < step; ++i) {
      join.push_back(fmt::format("n{}", ++size));
      ASSERT_TRUE(cluster.AddPending(join.back()));
    }
    ASSERT_TRUE(Exited(cluster.Cli(join), 0));
    ASSERT_TRUE(cluster.AwaitSettled(size));
  }
  EXPECT_TRUE(IsOk(data.CheckPresent(client)));

  // Oldest first, so the clients outlive every node that they were told about.
  for (Node& node : cluster.nodes()) {
    if (size == 3) break;
    ASSERT_TRUE(Exited(cluster.Cli({"decommission", node.name(), "--yes"}), 0));
    ASSERT_TRUE(Exited(node.AwaitExit(), 0));
    ASSERT_TRUE(cluster.AwaitSettled(--size));
  }
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
  EXPECT_TRUE(IsOk(data.CheckPresent(client)));
  EXPECT_TRUE(Exited(cluster.Verify(), 0));
}

TEST(Growing, OneNodeBecomesSixAndThenThreeOthers) { GrowAndShrink(kFewRanges, {1, 1, 3}); }

TEST(SlowGrowing, OneNodeBecomesTwelveAndThenThreeOthers) { GrowAndShrink({}, {1, 1, 6, 1, 1, 1}); }

}  // namespace
}  // namespace gyre::harness
