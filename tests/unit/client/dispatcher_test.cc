#include <deque>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "tests/unit/client/world.h"

namespace gyre::sdk {
namespace {

using Fate = World::Fate;
using Health = World::Health;
using testing::AllOf;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;

// The first attempts meet these fates, and later ones the last of them.
void Script(World& world, std::deque<Fate> fates) {
  world.fate = [fates = std::move(fates)]() mutable {
    const Fate next = fates.front();
    if (fates.size() > 1) fates.pop_front();
    return next;
  };
}

// Has the client dial every leader.
void WarmUp(World& world, int nodes) {
  for (int node = 1; node <= nodes; ++node) world.Await(world.Get(world.KeyLedBy(node)));
  world.Run(10ms);
}

int NodeServing(World& world, const std::string& key) {
  EXPECT_EQ(world.Await(world.Get(key))->status(), absl::OkStatus());
  return world.arrivals.back().node;
}

std::string ErrorOf(const World::CallPtr& call) { return std::string(MessageOf(call->status())); }

TEST(Routing, EachRequestGoesToItsLeaderOnceThatIsDialled) {
  World world(5, {"n1"});
  EXPECT_EQ(NodeServing(world, world.KeyLedBy(4)), 1);
  WarmUp(world, 5);
  for (int node = 1; node <= 5; ++node) EXPECT_EQ(NodeServing(world, world.KeyLedBy(node)), node);
  EXPECT_EQ(world.dials, 5);
}

TEST(Routing, ConcurrentCallsShareBatches) {
  World world(1, {"n1"});
  std::vector<World::CallPtr> calls(500);
  for (World::CallPtr& call : calls) call = world.Increment("hits");
  for (const World::CallPtr& call : calls) EXPECT_TRUE(world.Await(call)->status().ok());
  EXPECT_EQ(world.ValueOf("hits"), 500);
  EXPECT_EQ(world.batches, 2);
}

TEST(Routing, OnePublishedPortServesEverythingWithoutAStall) {
  World world(4, {"published"});
  world.Rewire("published", 1);
  world.Rewire("n1", 0);
  world.Rewire("n2", 0);
  world.Rewire("n3", 1);
  world.Rewire("n4", 9);
  world.SetHealth(9, Health::kStranger);

  for (int i = 0; i < 600; ++i) {
    const World::CallPtr call = world.Await(world.Increment(std::to_string(i)));
    ASSERT_TRUE(call->status().ok());
    ASSERT_LT(call->took(), 2ms);
    ASSERT_EQ(world.arrivals.back().node, 1);
    world.Run(100ms);
  }
  EXPECT_LT(world.dials, 50) << "in a minute";
}

TEST(Routing, AnAddressServesWhicheverNodeItLeadsTo) {
  World world(3, {"n1"});
  world.Rewire("n2", 3);
  world.Rewire("n3", 0);
  WarmUp(world, 3);
  EXPECT_NE(NodeServing(world, world.KeyLedBy(2)), 2);
  EXPECT_EQ(NodeServing(world, world.KeyLedBy(3)), 3);
}

TEST(Routing, FollowsALeaderAwayAndBack) {
  World world(3, {"n1"});
  const std::string key = world.KeyLedBy(2);
  WarmUp(world, 3);

  world.SetHealth(2, Health::kDead);
  const World::CallPtr call = world.Await(world.Increment(key));
  EXPECT_TRUE(call->status().ok());
  EXPECT_LT(call->took(), 5ms);
  EXPECT_EQ(NodeServing(world, key), world.LeaderOf(key));

  world.SetHealth(2, Health::kWell);
  world.Run(1s);
  for (int i = 0; i < 3; ++i) NodeServing(world, key);
  world.Run(10ms);
  EXPECT_EQ(NodeServing(world, key), 2);
}

TEST(Routing, LosingTheOnlyLinkCostsNoNoticeableWait) {
  World world(3, {"n1"});
  const std::string key = world.KeyLedBy(1);
  world.Await(world.Get(key));
  const World::CallPtr call = world.Increment(key);
  world.SetHealth(1, Health::kDead);
  EXPECT_TRUE(world.Await(call)->status().ok());
  EXPECT_LT(call->took(), 5ms);
}

TEST(Routing, LeavesASilentNodeWithinTwoSecondsAndStaysAway) {
  World world(3, {"n1"});
  const std::string key = world.KeyLedBy(1);
  world.Await(world.Get(key));

  world.SetHealth(1, Health::kFrozen);
  const World::CallPtr call = world.Await(world.Increment(key));
  EXPECT_TRUE(call->status().ok());
  EXPECT_GT(call->took(), 1s);
  EXPECT_LT(call->took(), 2s);
  for (int i = 0; i < 100; ++i) {
    ASSERT_LT(world.Await(world.Get(std::to_string(i)))->took(), 2ms);
    world.Run(100ms);
  }
}

TEST(Routing, LeavesANodeThatAnswersButIsCutOff) {
  World world(3, {"n1"});
  const std::string key = world.KeyLedBy(1);
  world.SetHealth(1, Health::kCutOff);
  const World::CallPtr call = world.Await(world.Increment(key));
  EXPECT_TRUE(call->status().ok());
  EXPECT_LT(call->took(), 2s);
  EXPECT_EQ(world.arrivals.front().node, 1);
}

TEST(Routing, AResponseFromALaterEpochBringsTheNewRingAtOnce) {
  World world(3, {"n1"});
  WarmUp(world, 3);
  world.ChangeRing({1, 2, 3, 4});
  world.Await(world.Get("any"));
  world.Run(2ms);
  EXPECT_NE(world.dispatcher().router().ring()->FindMember(NodeId{4}), nullptr);
}

TEST(Routing, AnIdleClientOutlivesEveryNodeThatItKnew) {
  World world(3, {"n1"});
  world.Await(world.Get("any"));
  world.ChangeRing({4, 5, 6});
  world.Run(3s);
  for (const int node : {1, 2, 3}) world.SetHealth(node, Health::kDead);
  world.Run(1s);
  EXPECT_GT(NodeServing(world, "any"), 3);
}

TEST(Routing, IsBackWithinTwoSecondsOfAClusterThatWasGoneForMinutes) {
  for (int seconds = 180; seconds < 185; ++seconds) {
    World world(3, {"n1"});
    WarmUp(world, 3);
    for (const int node : {1, 2, 3}) world.Rewire("n" + std::to_string(node), 0);
    for (const int node : {1, 2, 3}) world.SetHealth(node, Health::kDead);
    world.Run(seconds * 1s);

    world.Rewire("n1", 7);
    const World::CallPtr call = world.Await(world.Get("any"));
    EXPECT_TRUE(call->status().ok());
    EXPECT_LT(call->took(), 2s);
  }
}

TEST(Routing, NeverWritesToAnotherClusterAtTheSameAddress) {
  World world(1, {"n1"});
  world.Await(world.Get("any"));
  world.SetHealth(1, Health::kDead);
  world.Run(10ms);
  world.SetHealth(1, Health::kStranger);
  EXPECT_THAT(ErrorOf(world.Await(world.Increment("hits"))),
              AllOf(StartsWith("not applied: "), HasSubstr("another cluster")));
  EXPECT_EQ(world.ValueOf("hits"), 0);
}

TEST(Routing, APartyTravelsInOneMessageHoweverLarge) {
  for (const Dispatcher::Party party : {Dispatcher::Party{}, Dispatcher::Party{1}}) {
    World world(1, {"n1"});
    World::CallPtr last = world.Get("keeps the link busy");
    v1::Operation put;
    put.mutable_put()->set_value(std::string(256 * kKiB, 'v'));
    for (int i = 0; i < 10; ++i) last = world.Submit(put, 5s, party);
    world.Await(last);
    EXPECT_EQ(world.batches, party == Dispatcher::Party{} ? 11 : 2);
  }
}

TEST(Routing, StaleReadsTakeTurnsAmongTheNearestReplicasAndTeachNothingOfLeaders) {
  World world(3, {"n1"});
  world.distances[1] = 20ms;
  const std::string key = world.KeyLedBy(1);
  v1::Operation stale;
  stale.mutable_get()->set_key(key);
  stale.mutable_get()->set_stale(true);
  const auto served_by = [&] {
    std::map<int, int> counts;
    for (int i = 0; i < 100; ++i) {
      EXPECT_TRUE(world.Await(world.Submit(stale))->status().ok());
      ++counts[world.arrivals.back().node];
    }
    return counts;
  };
  served_by();
  EXPECT_THAT(served_by(), testing::ElementsAre(Pair(2, 50), Pair(3, 50)));
  EXPECT_EQ(NodeServing(world, key), 1);

  world.SetHealth(2, Health::kDead);
  EXPECT_THAT(served_by(), testing::ElementsAre(Pair(3, 100)));
}

TEST(Routing, PollsGetTheirWaitAndNeitherTakeRoomNorHoldOtherCallsBack) {
  World world(1, {"n1"});
  v1::Operation poll;
  poll.mutable_poll()->set_wait_ms(5000);
  std::vector<World::CallPtr> polls(100);
  for (World::CallPtr& call : polls) call = world.Submit(poll, 10s);
  world.Run(10ms);
  EXPECT_EQ(world.arrivals.back().request.timeout_ms(), 6500);
  EXPECT_EQ(world.dispatcher().calls_in_flight(), 0);
  for (int i = 0; i < 10; ++i) EXPECT_LE(world.Await(world.Get("any"))->took(), 1ms);

  for (const World::CallPtr& call : polls) EXPECT_TRUE(world.Await(call)->status().ok());
  EXPECT_EQ(world.dials, 1) << "a node that only holds polls is not silent";
}

TEST(Retrying, AWriteWhoseAnswerWasLostAppliesOnce) {
  World world(3, {"n1"});
  Script(world, {Fate::kAnswerLost, Fate::kServed});
  EXPECT_EQ(world.Await(world.Increment("hits"))->result->value().number(), 1);
  ASSERT_EQ(world.arrivals.size(), 2);
  EXPECT_FALSE(world.arrivals[0].request.origin().retry());
  EXPECT_TRUE(world.arrivals[1].request.origin().retry());
  EXPECT_EQ(world.ValueOf("hits"), 1);
}

TEST(Retrying, RefusalsAloneEndAsNotAppliedWithTheNodesReason) {
  World world(3, {"n1"});
  for (const int node : {1, 2, 3}) world.SetHealth(node, Health::kCutOff);
  EXPECT_EQ(world.Await(world.Increment("hits"))->status(),
            absl::AbortedError("not applied: no quorum"));
}

TEST(Retrying, RefusalsDoNotUndoAnEarlierDoubt) {
  World world(3, {"n1"});
  Script(world, {Fate::kAnswerLost, Fate::kRefused});
  EXPECT_EQ(world.Await(world.Increment("hits"))->status(),
            absl::UnknownError("outcome unknown: no quorum"));
  EXPECT_LT(world.arrivals.size(), 50) << "it backs off";
}

TEST(Retrying, AnUnansweredWriteIsUnknownButAnUnsentOneOrAReadIsNot) {
  World world(1, {"n1"});
  world.Await(world.Get("any"));
  world.SetHealth(1, Health::kFrozen);
  const World::CallPtr sent = world.Increment("hits", 200ms);
  const World::CallPtr unsent = world.Increment("hits", 200ms);
  const World::CallPtr read = world.Get("hits", 200ms);
  EXPECT_TRUE(absl::IsUnknown(world.Await(sent)->status()));
  EXPECT_TRUE(absl::IsAborted(world.Await(unsent)->status()));
  EXPECT_TRUE(absl::IsAborted(world.Await(read)->status()));
  EXPECT_EQ(sent->took(), 200ms);

  world.SetHealth(1, Health::kWell);
  world.Run(1s);
  EXPECT_EQ(world.ValueOf("hits"), 1);
}

TEST(Retrying, AFirstAttemptWithAStaleMarkIsSentAnew) {
  World world(1, {"n1"});
  Script(world, {Fate::kAnswerLost, Fate::kRefused});
  world.Await(world.Increment("hits"));  // Applies, and the client never sees its seq.
  world.Forget();
  world.arrivals.clear();

  Script(world, {Fate::kServed});
  EXPECT_EQ(world.Await(world.Increment("hits"))->result->value().number(), 2);
  ASSERT_EQ(world.arrivals.size(), 2);
  EXPECT_EQ(world.arrivals[0].request.origin().mark(), 0);
  EXPECT_EQ(world.arrivals[1].request.origin().mark(), 1);
}

TEST(Retrying, ARetryKeepsItsMarkAndSoEndsUnknownOnceItsResultIsForgotten) {
  World world(1, {"n1"});
  Script(world, {Fate::kAnswerLost, Fate::kRefused});
  const World::CallPtr call = world.Increment("hits");
  world.Run(1s);
  world.Forget();

  // The client learns a later mark, with which the retry would pass for a new write.
  Script(world, {Fate::kServed});
  ASSERT_TRUE(world.Await(world.Get("hits"))->status().ok());
  ASSERT_FALSE(call->result);
  EXPECT_THAT(ErrorOf(world.Await(call)), StartsWith("outcome unknown: "));
  EXPECT_EQ(world.ValueOf("hits"), 1);
}

// Each call increments a key of its own, so the key shows how often the call applied.
TEST(Retrying, EveryOutcomeIsTrueAndOnTimeUnderAllFaults) {
  std::map<absl::StatusCode, int> outcomes;
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    World world(4, {"n1", "n2"}, seed);
    world.fate = [&] {
      return random() % 2 == 0 ? Fate::kServed : static_cast<Fate>(random() % 4);
    };

    std::map<std::string, World::CallPtr> calls;
    for (int i = 0; i < 100; ++i) {
      const std::string key = "{" + std::to_string(random() % 3) + "}" + std::to_string(i);
      calls[key] = world.Increment(key, (1 + random() % (i % 2 == 0 ? 50 : 5000)) * 1ms);
      if (random() % 8 == 0) world.SetHealth(1 + random() % 4, static_cast<Health>(random() % 4));
      if (random() % 16 == 0) world.Forget();
      if (random() % 2 == 0) world.Run(random() % 200 * 1ms);
    }
    world.Run(6s);
    for (int node = 1; node <= 4; ++node) world.SetHealth(node, Health::kWell);
    world.Run(1s);

    for (const auto& [key, call] : calls) {
      const absl::Status status = call->status();
      ++outcomes[status.code()];
      ASSERT_LE(call->end, call->deadline);
      ASSERT_LE(world.ValueOf(key), 1) << key;
      if (!absl::IsUnknown(status)) {
        ASSERT_EQ(world.ValueOf(key), status.ok() ? 1 : 0) << status;
      }
    }
    ASSERT_EQ(world.dispatcher().bytes_in_flight(), 0);
    Script(world, {Fate::kServed});
    ASSERT_TRUE(world.Await(world.Increment("afterwards"))->status().ok());
  }
  using enum absl::StatusCode;
  const auto often = testing::Gt(100);
  EXPECT_THAT(outcomes,
              testing::ElementsAre(Pair(kOk, often), Pair(kUnknown, often), Pair(kAborted, often)));
}

}  // namespace
}  // namespace gyre::sdk
