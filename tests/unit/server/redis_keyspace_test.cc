// Patterns, scans and the slot map.

#include <algorithm>
#include <functional>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <fnmatch.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/limits.h"
#include "proto/operation.h"
#include "server/redis/glob.h"
#include "tests/unit/server/redis_conversation.h"

namespace gyre::redis {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAreArray;

bool Matches(std::string_view pattern, std::string_view text) {
  return Glob::Compile(pattern).value().Matches(text);
}

TEST(RedisGlob, AgreesWithTheCLibrary) {
  const Words parts = {"a", "b", "*", "*", "?", "[ab]", "[^a]", "[a-b]", "\\*", "\\a"};
  std::mt19937 random(1);
  int matched = 0;
  for (int round = 0; round < 3000; ++round) {
    // A long run of wildcards carries the states from one word into the next.
    const size_t padding = round % 4 == 0 ? 60 : 0;
    std::string pattern(padding, '?');
    std::string text(padding, 'c');
    for (size_t size = random() % 7; size > 0; --size) pattern += parts[random() % parts.size()];
    for (size_t size = random() % 8; size > 0; --size) text += "aabb*c"[random() % 6];
    const bool expected = ::fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
    ASSERT_EQ(Matches(pattern, text), expected) << pattern << " on " << text;
    matched += expected ? 1 : 0;
  }
  EXPECT_GT(matched, 200);
}

TEST(RedisGlob, HasRedissOddCornersAndNoSlowOnes) {
  EXPECT_TRUE(Matches("[z-a]", "m"));
  EXPECT_TRUE(Matches("[ab", "b"));
  EXPECT_TRUE(Matches("[\\]]\\", "]\\"));
  EXPECT_FALSE(Matches("[]", "]"));
  EXPECT_EQ(Glob::Compile("user\\*:?*")->prefix(), "user*:");

  std::string stars;
  while (stars.size() < Glob::kMaxWildBytes - 2) stars += "*a";
  EXPECT_FALSE(Matches(stars + "*b", std::string(kMaxKeyBytes, 'a')));
  EXPECT_THAT(MessageOf(Glob::Compile(stars + "*ab").status()), HasSubstr("limit of 1024"));
}

TEST(RedisCursors, AFastScanDoesNotPushOutASlowOneAndAbandonedOnesGo) {
  Cursors cursors(1);
  const std::string key(kMaxKeyBytes, 'k');
  const uint64_t slow = cursors.Save(RangeId{16383}, {"slow"});
  EXPECT_LT(slow, uint64_t{1} << 53);
  EXPECT_FALSE(Cursors(2).Find(slow).has_value());
  for (int i = 0; i < 200; ++i) ASSERT_EQ(cursors.Find(cursors.Save(RangeId{}, {key}))->from, key);
  EXPECT_EQ(cursors.Find(slow).value().from, "slow");

  const uint64_t abandoned = cursors.Save(RangeId{}, {key});
  for (int i = 0; i < 200; ++i) cursors.Save(RangeId{}, {key});
  EXPECT_FALSE(cursors.Find(abandoned).has_value());
}

class RedisKeyspace : public testing::Test, protected Lone {
 protected:
  // Adds PREFIX0 and so on.
  void Fill(std::string_view prefix, int count) {
    std::string commands;
    for (int i = 0; i < count; ++i) {
      commands += Resp({"SET", keys_.emplace_back(fmt::format("{}{}", prefix, i)), "v"});
    }
    ASSERT_EQ(Leaves(talk.Say(commands)), Words(count, "OK"));
  }

  // Each call goes to the conversation that `next` gives.
  Words ScanAll(const std::function<Conversation&()>& next, std::string_view options = "") {
    Words found;
    std::string cursor = "0";
    for (calls_ = 1; calls_ < 500; ++calls_) {
      const Words page = Leaves(next().Say(fmt::format("SCAN {} {}\n", cursor, options)));
      found.insert(found.end(), page.begin() + 1, page.end());
      cursor = page[0];
      if (cursor == "0") return found;
    }
    ADD_FAILURE() << "the scan does not end: " << cursor;
    return found;
  }

  Words ScanAll(Conversation& only, std::string_view options = "") {
    return ScanAll([&]() -> Conversation& { return only; }, options);
  }

  static SlotMapPtr MapOf(const v1::Routes& routes) {
    return std::make_shared<SlotMap>(*RingOf(3), routes);
  }

  // A key that the map gives to another node, or to this one.
  std::string KeyUnder(const SlotMap& map, bool own) {
    std::string key = "k";
    while (map.IsOwn(core.ring()->RangeOf(key)) != own) key += 'k';
    return key;
  }

  Conversation cluster_port_{core, shared, Port::kCluster};
  Words keys_;
  int calls_ = 0;
};

TEST_F(RedisKeyspace, ASparseScanTakesOneCall) {
  EXPECT_EQ(talk("SCAN 0"), "*2 $1 0 *0");
  Fill("key", 5);
  EXPECT_THAT(ScanAll(talk), UnorderedElementsAreArray(keys_));
  EXPECT_EQ(calls_, 1);
}

TEST_F(RedisKeyspace, AScanGivesEachKeyOnceOnAnyConnectionOfANode) {
  Fill("key", 200);
  Fill("{crowd}", 450);
  Conversation second(core, shared);
  EXPECT_THAT(ScanAll([&]() -> Conversation& { return calls_ % 2 == 0 ? talk : second; }),
              UnorderedElementsAreArray(keys_));
  EXPECT_GT(calls_, 15);

  ASSERT_EQ(talk("HSET keyhash f v"), ":1");
  EXPECT_THAT(ScanAll(talk, "TYPE hash COUNT 300"), ElementsAre("keyhash"));
  EXPECT_THAT(ScanAll(talk, "MATCH *}44[^0-8]"), ElementsAre("{crowd}449"));
  talk.requests = 0;
  EXPECT_THAT(ScanAll(talk, "MATCH {crowd}44?").size(), 10);
  EXPECT_EQ(talk.requests, 1);
}

TEST_F(RedisKeyspace, AScanThatChangesNodeAtEveryCallEndsAndMissesNothing) {
  Fill("key", 50);
  Fill("{crowd}", 450);
  Shared elsewhere(2);
  Conversation second(core, elsewhere);
  const Words found = ScanAll([&]() -> Conversation& { return calls_ % 2 == 0 ? talk : second; });
  EXPECT_GT(found.size(), keys_.size());
  EXPECT_EQ(std::set(found.begin(), found.end()), std::set(keys_.begin(), keys_.end()));
}

TEST_F(RedisKeyspace, AScanNeverEndsEarlyWithoutAnError) {
  EXPECT_EQ(talk("SCAN 18446744073709551615"), "-ERR invalid cursor");
  EXPECT_EQ(talk("SCAN x"), "-ERR invalid cursor");
  talk.session().Receive("SCAN 0\n");
  talk.Complete(0);
  ASSERT_GT(talk.pending.size(), 1);
  talk.Fail(1, v1::Response::NOT_APPLIED, "no quorum");
  EXPECT_EQ(talk.Say(""), "-TRYAGAIN not applied: no quorum\r\n");
}

TEST_F(RedisKeyspace, KeysIsRefusedPastItsBound) {
  for (int tag = 100; tag < 203; ++tag) {
    Fill(fmt::format("{{{}}}{}", tag, std::string(kMaxKeyBytes - 6, 'k')), 10);
  }
  EXPECT_THAT(talk("KEYS *"), AllOf(StartsWith("-ERR"), HasSubstr("64 MiB; use SCAN")));
  EXPECT_THAT(talk.Say(Resp({"KEYS", keys_[0].substr(0, kMaxKeyBytes - 1) + "?"})),
              StartsWith("*10\r\n"));
  EXPECT_EQ(talk.Say(Resp({"KEYS", keys_[0] + "too long"})), "*0\r\n");
  EXPECT_EQ(talk("DBSIZE\nFLUSHDB\nDBSIZE"), ":1030 +OK :0");
}

TEST_F(RedisKeyspace, ClusterPortsShareTheKeysOutEvenIfTheMapChangesInAScan) {
  Fill("key", 200);
  Words listed;
  Words scanned;
  for (int self = 1; self <= 3; ++self) {
    v1::Routes routes = RoutesOf(3);
    routes.set_self(self);
    cluster_port_.map = MapOf(routes);
    const Words own = Leaves(cluster_port_.Say("KEYS *\n"));
    EXPECT_EQ(cluster_port_("DBSIZE"), fmt::format(":{}", own.size()));
    listed.insert(listed.end(), own.begin(), own.end());

    routes.mutable_nodes(1)->set_up(false);
    const Words found = ScanAll([&]() -> Conversation& {
      if (calls_ == 2) cluster_port_.map = MapOf(routes);
      return cluster_port_;
    });
    scanned.insert(scanned.end(), found.begin(), found.end());
  }
  EXPECT_THAT(listed, UnorderedElementsAreArray(keys_));
  EXPECT_THAT(scanned, UnorderedElementsAreArray(keys_));
  EXPECT_EQ(cluster_port_("FLUSHALL"), "+OK");
  EXPECT_EQ(talk("DBSIZE"), ":0");
}

TEST_F(RedisKeyspace, MovedComesOnceForEachMapAndReordersNoKey) {
  talk.map = cluster_port_.map = MapOf(RoutesOf(3));
  const std::string key = KeyUnder(*talk.map, /*own=*/false);
  const std::string moved = fmt::format("-MOVED {} {}:7600", Raw(TokenOf(key)),
                                        talk.map->OwnerOf(core.ring()->RangeOf(key)).host);
  EXPECT_EQ(talk("INCR " + key), ":1");
  EXPECT_EQ(cluster_port_("INCR " + KeyUnder(*talk.map, /*own=*/true)), ":1");
  EXPECT_EQ(cluster_port_(fmt::format("INCR {0}\nDEL {0}", key)), moved + " " + moved);
  EXPECT_EQ(cluster_port_("INCR " + key), ":2");

  cluster_port_.map = MapOf(RoutesOf(3));
  EXPECT_EQ(cluster_port_("MULTI\nINCR " + key + "\nEXEC"), "+OK +QUEUED *1 :3");
  EXPECT_EQ(cluster_port_("INCR " + key), moved);
  EXPECT_EQ(cluster_port_("INCR " + key), ":4");

  cluster_port_.map = MapOf(RoutesOf(3));
  EXPECT_THAT(cluster_port_(fmt::format("INCR {0}\nMULTI\nDEL {0}\nEXEC", key)),
              testing::StartsWith(moved + " +OK " + moved + " -EXECABORT"));
}

TEST_F(RedisKeyspace, AClusterPortRefusesACursorWhoseSlotsItCannotKnow) {
  cluster_port_.map = MapOf(RoutesOf(3));
  EXPECT_THAT(cluster_port_("SCAN 12345"), testing::HasSubstr("start the scan again"));
}

TEST_F(RedisKeyspace, ATransactionTakesFewCommandsThatMakeMuchOfLittle) {
  std::string commands = "MULTI";
  for (int i = 0; i < 257; ++i) commands += "\nHRANDFIELD h -100000";
  EXPECT_THAT(talk(commands + "\nEXEC"), testing::HasSubstr("+QUEUED -ERR a transaction takes"));
}

TEST_F(RedisKeyspace, CommandsBehindOneThatTimedOutDoNotEachWaitAgain) {
  talk.session().Receive("SET k 1\nGET k\nSET k 2\n");
  talk.Fail(0, v1::Response::UNKNOWN, "no leader");
  EXPECT_EQ(talk.TakeOutput(),
            "-UNKNOWN outcome unknown: no leader\r\n-TRYAGAIN not applied: no leader\r\n"
            "-TRYAGAIN not applied: no leader\r\n");
  EXPECT_TRUE(talk.pending.empty());
}

TEST_F(RedisKeyspace, ReadsAreStaleOnlyAfterReadonlyOnTheClusterPort) {
  const auto is_stale = [](Conversation& client, std::string_view command) {
    client.session().Receive(command);
    const bool stale = IsStale(client.pending.at(0).request);
    client.Say("");
    return stale;
  };
  EXPECT_FALSE(is_stale(talk, "READONLY\nGET a\n"));
  EXPECT_FALSE(is_stale(cluster_port_, "GET a\n"));
  EXPECT_TRUE(is_stale(cluster_port_, "READONLY\nGET a\n"));
  EXPECT_TRUE(is_stale(cluster_port_, "MGET a {a}b\n"));
  EXPECT_FALSE(is_stale(cluster_port_, "WATCH a\n"));
  EXPECT_FALSE(is_stale(cluster_port_, "GET a\n"));
  EXPECT_FALSE(is_stale(cluster_port_, "UNWATCH\nREADWRITE\nGET a\n"));
}

TEST_F(RedisKeyspace, TheMapNamesOnlyNodesThatAreUpAndOpen) {
  v1::Routes routes = RoutesOf(3);
  routes.mutable_nodes(0)->clear_redis_address();
  routes.mutable_nodes(1)->set_up(false);
  talk.map = MapOf(routes);
  const std::string id = "0000000000000003000000000000000000000001";
  EXPECT_THAT(Leaves(talk.Say("CLUSTER SLOTS\n")), ElementsAre("0", "16383", "host3", "7600", id));
  EXPECT_THAT(talk("CLUSTER NODES"),
              AllOf(HasSubstr(" :0@0 myself,master,noaddr - 0 0 1 connected\n"),
                    HasSubstr(" host2:7600@0 master,fail - 0 0 1 disconnected\n"),
                    HasSubstr(id + " host3:7600@0 master - 0 0 1 connected 0-16383\n")));
  EXPECT_THAT(talk("CLUSTER INFO"), HasSubstr("cluster_state:ok "));

  routes.mutable_nodes(0)->set_up(false);
  talk.map = MapOf(routes);
  EXPECT_THAT(talk("CLUSTER INFO"), HasSubstr("cluster_state:fail "));
  routes.mutable_nodes(2)->clear_redis_address();
  talk.map = MapOf(routes);
  EXPECT_THAT(talk("CLUSTER SLOTS"), HasSubstr("--redis-cluster-listen"));
}

}  // namespace
}  // namespace gyre::redis
