// The promises of <gyre/client.h>, against real nodes.

#include <atomic>
#include <limits>
#include <thread>

#include "base/limits.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using enum absl::StatusCode;

TEST(Sdk, RevisionsConditionsAndCountersBehaveAsDocumented) {
  TestCluster cluster(1, kFewRanges);
  Client client = cluster.Connect();
  EXPECT_TRUE(Failed(client.Get("cart").status(), kNotFound));

  const Revision first = client.Put("cart", "pears", {.if_absent = true}).value();
  EXPECT_EQ(client.Get("cart").value().revision, first);
  EXPECT_TRUE(Failed(client.Put("cart", "x", {.if_absent = true}).status(), kFailedPrecondition));
  const Revision second = client.Put("cart", "plums", {.if_revision = first}).value();
  EXPECT_GT(second, first);
  EXPECT_TRUE(Failed(client.Delete("cart", {.if_revision = first}).status(), kFailedPrecondition));
  EXPECT_TRUE(Failed(client.Increment("cart").status(), kFailedPrecondition, "integer"));
  EXPECT_TRUE(Failed(client.Put("cart", "x", {.if_absent = true, .if_revision = second}).status(),
                     kInvalidArgument));
  EXPECT_EQ(ValueOf(client, "cart"), "plums");

  EXPECT_TRUE(client.Delete("cart").value());
  EXPECT_FALSE(client.Delete("cart").value());
  const Counter counter = client.Increment("cart", -2).value();
  EXPECT_EQ(counter.value, -2);
  EXPECT_GT(counter.revision, second);
  EXPECT_TRUE(
      Failed(client.Increment("cart", std::numeric_limits<int64_t>::min()).status(), kOutOfRange));
  EXPECT_EQ(ValueOf(client, "cart"), "-2");
}

TEST(Sdk, LargestKeysAndValuesReplicateAndOneByteMoreIsRefused) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  const std::string key(kMaxKeyBytes, 'k');
  const std::string value = Dataset{.value_bytes = kMaxValueBytes}.Value(0);
  ASSERT_TRUE(IsOk(client.Put(key, value)));
  EXPECT_TRUE(Failed(client.Put(key + "k", "").status(), kInvalidArgument, "64 KiB"));
  EXPECT_TRUE(Failed(client.Put(key, value + "v").status(), kInvalidArgument, "16 MiB"));

  cluster.LeaderOf(key).Kill();
  EXPECT_TRUE(ValueOf(client, key) == value);
}

TEST(Sdk, IncrementsFromManyThreadsCountOnceEachThoughTheirLeaderKeepsDying) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();

  std::atomic<int> acknowledged = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&](const std::stop_token& stop) {
      for (int i = 0; i < 1'000'000 && !stop.stop_requested(); ++i, ++acknowledged) {
        ASSERT_TRUE(IsOk(client.Increment("hits")));
      }
    });
  }
  const auto progress = [&] {
    const int goal = acknowledged + 100;
    return Eventually([&] { return acknowledged >= goal; });
  };
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(progress());
    Node& leader = cluster.LeaderOf("hits");
    leader.Kill();
    ASSERT_TRUE(progress());
    leader.Start();
    ASSERT_TRUE(cluster.AwaitSettled(3));
  }
  threads.clear();
  EXPECT_EQ(ValueOf(client, "hits"), std::to_string(acknowledged));
}

TEST(Sdk, ClientWaitsForItsAsynchronousCallsBeforeItGoes) {
  TestCluster cluster(1, kFewRanges);
  std::atomic<int> applied = 0;
  {
    Client client =
        Client::Connect(
            {.endpoints = cluster.endpoints(), .timeout = kPatience, .max_calls_in_flight = 16})
            .value();
    for (int i = 0; i < 500; ++i) {
      client.IncrementAsync("hits", 1, {},
                            [&](const absl::StatusOr<Counter>& sum) { applied += sum.ok(); });
    }
  }
  EXPECT_EQ(applied, 500);
  Client client = cluster.Connect();
  EXPECT_EQ(ValueOf(client, "hits"), "500");
}

TEST(Sdk, OneEndpointThatAnswersIsEnoughAndMayThenDie) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  const std::string nobody = FreeDoors().grpc();
  EXPECT_TRUE(Failed(Client::Connect({.endpoints = {nobody}, .timeout = 200ms}).status(), kAborted,
                     nobody));

  Client client =
      Client::Connect({.endpoints = {nobody, cluster["n1"].doors().grpc()}, .timeout = kPatience})
          .value();
  cluster["n1"].Kill();
  const Dataset data = {.keys = 200};
  EXPECT_TRUE(IsOk(data.Write(client)));
  EXPECT_TRUE(IsOk(data.CheckPresent(client)));
}

TEST(Sdk, OneReachableNodeServesEveryKey) {
  TestCluster cluster(3, kFewRanges + Words{"--advertise-client", FreeDoors().grpc()});
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client =
      Client::Connect({.endpoints = {cluster["n2"].doors().grpc()}, .timeout = kPatience}).value();
  const Dataset data = {.keys = 200};
  EXPECT_TRUE(IsOk(data.Write(client)));
  EXPECT_TRUE(IsOk(data.CheckPresent(client)));
}

TEST(Sdk, WriteToASilentNodeEndsAtItsDeadlineAsUnknown) {
  TestCluster cluster(1, kFewRanges);
  Client client = cluster.Connect();
  ASSERT_TRUE(IsOk(client.Increment("hits")));

  cluster["n1"].Freeze();
  EXPECT_TRUE(Failed(client.Increment("hits", 1, {.timeout = 2s}).status(), kUnknown));
  EXPECT_TRUE(Failed(client.Get("hits", {.timeout = 100ms}).status(), kAborted));
  cluster["n1"].Thaw();
  EXPECT_THAT(ValueOf(client, "hits"), testing::AnyOf("1", "2"));
}

TEST(Sdk, ClientNeverWritesToAnotherClusterAtItsAddress) {
  TestCluster cluster(1, kFewRanges);
  Client old_client = cluster.Connect();
  ASSERT_TRUE(IsOk(old_client.Put("cart", "pears")));

  cluster["n1"].Kill();
  std::filesystem::remove_all(cluster["n1"].data_dir());
  cluster["n1"].Start();
  Client new_client = cluster.Connect();
  ASSERT_EQ(ValueOf(new_client, "cart"), "NOT_FOUND");

  EXPECT_TRUE(Eventually([&] {
    const absl::Status put = old_client.Put("cart", "plums", {.timeout = 500ms}).status();
    return put.ok() || Failed(put, kAborted, "another cluster");
  }));
  EXPECT_EQ(ValueOf(new_client, "cart"), "NOT_FOUND");
}

}  // namespace
}  // namespace gyre::harness
