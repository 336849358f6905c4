// Nodes are killed, frozen and restarted, and the ring stays as it is.

#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Crashing, AnyNodeCanBeKilledWithoutFailingARequestToAnother) {
  TestCluster cluster(3);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Load load(cluster.EveryDoor());

  for (Node& node : cluster.nodes()) {
    ASSERT_TRUE(load.AwaitProgress());
    load.Excuse(node.doors().redis());
    node.Kill();
    ASSERT_TRUE(load.AwaitProgress());

    node.Start();
    ASSERT_TRUE(cluster.AwaitSettled(3));
    load.Expect(node.doors().redis());
  }
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
  EXPECT_TRUE(Exited(cluster.Verify(), 0));
}

TEST(Crashing, EveryAcknowledgedWriteSurvivesKillingAllNodesAtOnce) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  LoadOptions options = cluster.EveryDoor();
  options.pace = 0ms;  // So that the kills find writes in flight.
  Load load(options);

  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(load.AwaitProgress());
    for (Node& node : cluster.nodes()) load.Excuse(node.doors().redis());
    for (Node& node : cluster.nodes()) node.Freeze();
    for (Node& node : cluster.nodes()) node.Kill();

    for (Node& node : cluster.nodes()) node.Start();
    ASSERT_TRUE(cluster.AwaitSettled(3));
    for (Node& node : cluster.nodes()) load.Expect(node.doors().redis());
  }
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
}

TEST(Crashing, ClientsGetAroundANodeThatFallsSilentWithItsSocketsOpen) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Load load(cluster.EveryDoor());
  ASSERT_TRUE(load.AwaitProgress());

  Node& silent = cluster["n1"];
  load.Excuse(silent.doors().redis());
  silent.Freeze();
  ASSERT_TRUE(load.AwaitProgress());

  silent.Thaw();
  ASSERT_TRUE(cluster.AwaitSettled(3));
  load.Expect(silent.doors().redis());
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
}

TEST(CatchingUp, NodeThatMissed100000WritesFetchesOnlyTheChangedKeysAndLeadsAgain) {
  TestCluster cluster(3);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  const Dataset untouched = {.prefix = "untouched:", .keys = 10'000, .value_bytes = 16};
  const Dataset doomed = {.prefix = "doomed:", .keys = 5'000, .value_bytes = 16};
  const Dataset fleeting = {.prefix = "fleeting:", .keys = 5'000, .value_bytes = 16};
  Dataset updated = {.prefix = "updated:", .keys = 5'000, .value_bytes = 16};
  for (const Dataset& data : {untouched, doomed, updated}) ASSERT_TRUE(IsOk(data.Write(client)));
  ASSERT_TRUE(cluster.AwaitSettled(3));

  // Twenty rounds of 5,000, on 15,000 keys.
  cluster["n3"].Kill();
  ASSERT_TRUE(IsOk(doomed.Delete(client)));
  ASSERT_TRUE(IsOk(fleeting.Write(client)));
  ASSERT_TRUE(IsOk(fleeting.Delete(client)));
  while (updated.version < 17) {
    ++updated.version;
    ASSERT_TRUE(IsOk(updated.Write(client)));
  }

  cluster["n3"].Start();
  ASSERT_TRUE(cluster.AwaitSettled(3));
  const v1::NodeStatus returned = cluster.StatusOf("n3");
  EXPECT_EQ(returned.report().whole_installs(), 0);
  // It may also fetch the last few keys that it wrote, if it had not heard that they were
  // committed.
  EXPECT_GE(returned.report().keys_installed(), 10'000);
  EXPECT_LT(returned.report().keys_installed(), 20'000);

  EXPECT_TRUE(Exited(cluster.Verify(), 0));
  for (const Dataset& data : {untouched, updated}) EXPECT_TRUE(IsOk(data.CheckPresent(client)));
  for (const Dataset& data : {doomed, fleeting}) EXPECT_TRUE(IsOk(data.CheckAbsent(client)));
}

TEST(LosingTheMajority, EveryDoorSaysWhatBecameOfTheRequestAndTellsTheTruth) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  ASSERT_TRUE(IsOk(client.Put("cart", "three pears")));
  cluster["n2"].Kill();
  cluster["n3"].Kill();

  // The slow ones wait side by side.
  RedisClient reader(cluster["n1"].doors().redis());
  RedisClient writer(cluster["n1"].doors().redis());
  reader.Send({"GET", "cart"});
  writer.Send({"SET", "by-redis", "yes"});
  Process get(cluster.CliCommand({"get", "cart"}));
  Process put(cluster.CliCommand({"put", "by-cli", "yes"}));

  const absl::Status by_sdk = client.Put("by-sdk", "yes", {.timeout = 1s}).status();
  EXPECT_THAT(by_sdk.code(), AnyOf(absl::StatusCode::kAborted, absl::StatusCode::kUnknown));
  EXPECT_TRUE(Failed(client.Get("cart", {.timeout = 1s}).status(), absl::StatusCode::kAborted));
  EXPECT_THAT(reader.Receive(), StartsWith("-"));
  const std::string by_redis = writer.Receive();
  EXPECT_THAT(by_redis, AnyOf(HasSubstr("not applied"), HasSubstr("outcome unknown")));
  EXPECT_TRUE(Exited(get.Wait(), 3, "not applied"));
  const Output by_cli = put.Wait();
  EXPECT_TRUE(Exited(by_cli, 3, "not applied") || Exited(by_cli, 4, "outcome unknown")) << by_cli;
  EXPECT_TRUE(Exited(cluster.Cli({"status"}), 1));
  EXPECT_FALSE(cluster["n1"].ready());
  EXPECT_EQ(HttpStatus(cluster["n1"].doors().http(), "/healthz"), 200);

  cluster["n2"].Start();
  EXPECT_EQ(ValueOf(client, "cart"), "three pears");
  const std::pair<std::string, bool> not_applied[] = {
      {"by-sdk", absl::IsAborted(by_sdk)},
      {"by-redis", Contains(by_redis, "not applied")},
      {"by-cli", by_cli.status == 3}};
  for (const auto& [key, promised] : not_applied) {
    EXPECT_TRUE(!promised || ValueOf(client, key) == "NOT_FOUND") << key;
  }
}

TEST(LosingTheMajority, DeposedLeaderThatWakesAloneNeverServesItsStaleValue) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  ASSERT_TRUE(IsOk(client.Put("cart", "three pears")));

  Node& deposed = cluster.LeaderOf("cart");
  RedisClient reader(deposed.doors().redis());
  ASSERT_EQ(reader.Call({"GET", "cart"}), "$three pears");
  deposed.Freeze();
  ASSERT_TRUE(IsOk(client.Put("cart", "one plum")));
  for (Node& node : cluster.nodes()) {
    if (node.awake()) node.Kill();
  }

  // The read is the first thing that it sees, while it still believes that it leads.
  reader.Send({"GET", "cart"});
  deposed.Thaw();
  EXPECT_THAT(reader.Receive(), StartsWith("-"));
}

TEST(Restarting, RollingRestartThatWaitsOnReadyzFailsNoRequestToARunningNode) {
  TestCluster cluster(3);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Load load(cluster.EveryDoor());

  for (Node& node : cluster.nodes()) {
    ASSERT_TRUE(load.AwaitProgress());
    load.Excuse(node.doors().redis());
    ASSERT_TRUE(Exited(node.Stop(), 0));
    ASSERT_TRUE(load.AwaitProgress());

    node.Start();
    ASSERT_TRUE(Eventually([&] { return node.ready(); }));
    load.Expect(node.doors().redis());
  }
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
}

TEST(Restarting, SafeToStopAgreesOnlyWhileEveryRangeWouldKeepAQuorum) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  const auto safe = [&] { return cluster.Cli({"safe-to-stop", "n2"}).status == 0; };
  EXPECT_TRUE(Eventually(safe));
  EXPECT_TRUE(Exited(cluster.Cli({"safe-to-stop", "n2", "n3"}), 1));
  EXPECT_TRUE(Exited(cluster.Cli({"safe-to-stop", "n9"}), 3, "n9"));

  cluster["n3"].Kill();
  EXPECT_TRUE(Exited(cluster.Cli({"safe-to-stop", "n2"}), 1));
  cluster["n3"].Start();
  EXPECT_TRUE(Eventually(safe));
}

}  // namespace
}  // namespace gyre::harness
