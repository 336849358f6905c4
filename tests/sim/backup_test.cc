// The snapshots that a backup reads, and the leap that a restore begins with.

#include <map>

#include "storage/value.h"
#include "tests/sim/harness/caller.h"
#include "tests/sim/harness/nemesis.h"
#include "tests/sim/harness/scenario.h"

namespace gyre::sim {
namespace {

using replication::Snapshot;
using testing::ElementsAre;
using testing::Optional;
using testing::Pair;

constexpr Seq kFar = Seq{1} << 50;

using Contents = std::map<std::string, std::string>;

// A snapshot on its way from a machine that must serve the range.
class Reading {
 public:
  Reading(Machine& machine, RangeId range) {
    machine.Post([this, range](Node& node) {
      node.replicator().ReadSnapshot(range, [this](std::optional<Snapshot> snapshot) {
        ended_ = true;
        if (!snapshot) return;
        contents_.emplace();
        for (storage::Cursor& rows = *snapshot->rows; rows.Valid(); rows.Next()) {
          contents_->emplace(rows.key(), storage::DecodeValue(rows.value())->data);
        }
      });
    });
  }

  std::optional<Contents> Await(Cluster& cluster) {
    EXPECT_TRUE(cluster.RunUntil([this](Cluster&) { return ended_; }));
    return contents_;
  }

 private:
  bool ended_ = false;
  std::optional<Contents> contents_;
};

void Leap(Machine& machine, RangeId range) {
  machine.Post([range](Node& node) { node.replicator().Leap(range, kFar); });
}

struct EmptyShop : Shop {
  EmptyShop() {
    EXPECT_THAT(Via(leader).Do(Delete("cart")), IsApplied());
    cluster.Settle();
  }
};

TEST(Snapshotting, ShowsOneInstantThoughWritesGoOn) {
  Shop shop;
  Reading reading(shop.leader, shop.range);
  Caller caller(shop.cluster, &shop.leader);
  caller.Do("put { key: '{cart}later' }");
  EXPECT_THAT(reading.Await(shop.cluster), Optional(ElementsAre(Pair("cart", "pears"))));
}

TEST(Snapshotting, NeverShowsAWriteThatIsLost) {
  Shop shop;
  shop.cluster.Isolate(shop.leader);
  Caller caller(shop.cluster, &shop.leader);
  caller.Begin("put { key: 'cart' value: 'lost' }", [](const v1::Result&) {});
  shop.cluster.RunFor(50ms);
  ASSERT_EQ(shop.leader.ValueOnDisk(shop.range, "cart"), "lost");

  // Once healed, the node gets its proving read answered, but under another ballot.
  Reading reading(shop.leader, shop.range);
  ASSERT_TRUE(shop.cluster.RunUntil(LedByAnotherThan(shop.leader, shop.range)));
  shop.network.Heal();
  EXPECT_EQ(reading.Await(shop.cluster), std::nullopt);
  shop.cluster.Settle();
}

TEST(Snapshotting, ALeaderThatSleptThroughItsEndGivesNone) {
  Shop shop;
  shop.cluster.Isolate(shop.leader);
  shop.leader.Freeze();
  ASSERT_TRUE(shop.cluster.RunUntil(LedByAnotherThan(shop.leader, shop.range)));
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());

  Reading reading(shop.leader, shop.range);
  shop.leader.Thaw();
  EXPECT_EQ(reading.Await(shop.cluster), std::nullopt);
}

TEST(Leaping, OutlivesItsLeaderAndReachesAReplicaThatMissedIt) {
  EmptyShop shop;
  shop.second.Kill();
  Leap(shop.leader, shop.range);
  ASSERT_TRUE(Reading(shop.leader, shop.range).Await(shop.cluster).has_value());

  shop.leader.Kill();
  shop.third.Kill();
  shop.second.Start();
  shop.third.Start();
  EXPECT_GT(shop.Via(shop.second).Do(Put("cart", "plums")).result.revision, kFar);
  shop.leader.Start();
  shop.cluster.Settle();
}

TEST(Leaping, IsUndoneLikeAWriteIfNoQuorumSawIt) {
  EmptyShop shop;
  shop.cluster.Isolate(shop.leader);
  Leap(shop.leader, shop.range);
  EXPECT_EQ(Reading(shop.leader, shop.range).Await(shop.cluster), std::nullopt);
  ASSERT_EQ(shop.leader.store().state(shop.range).position.seq, kFar);

  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());
  shop.network.Heal();
  shop.cluster.Settle();
  EXPECT_LT(shop.leader.store().state(shop.range).position.seq, kFar);
  EXPECT_EQ(shop.leader.ValueOnDisk(shop.range, "cart"), "plums");
}

TEST(Leaping, VouchesForNoSeqThatItSkipped) {
  EmptyShop shop;
  Caller caller(shop.cluster, &shop.third);
  const auto poll = [&](Seq after) {
    return fmt::format("poll {{ range: {} after: {} wait_ms: 2000 }}", Raw(shop.range), after);
  };
  std::optional<v1::Result::Code> waiting;
  caller.Begin(poll(shop.leader.store().state(shop.range).committed),
               [&](const v1::Result& result) { waiting = result.code(); });
  shop.cluster.RunFor(50ms);

  Leap(shop.leader, shop.range);
  ASSERT_TRUE(shop.cluster.RunUntil([&](Cluster&) { return waiting.has_value(); }));
  EXPECT_EQ(waiting, v1::Result::TOO_FAR_BEHIND);
  EXPECT_EQ(caller.Do("put { key: 'cart' condition { if_unchanged_since: 1000 } }").code(),
            v1::Result::CONDITION_FAILED);
  EXPECT_EQ(caller.Do("put { key: 'cart' }").revision(), kFar + 1);
  EXPECT_EQ(caller.Do(poll(kFar)).page().items_size(), 1);
}

TEST(Leaping, LeavesARangeWithKeysAlone) {
  Shop shop;
  Leap(shop.leader, shop.range);
  EXPECT_LT(shop.Via(shop.leader).Do(Put("cart", "plums")).result.revision, kFar);
}

// Has random machines leap and take snapshots. Each key in a snapshot joins the history as a get.
class Operator {
 public:
  Operator(Cluster& cluster, const Load& load) : cluster_(cluster), keys_(load.keys()) { Act(); }

  void Stop() { stopped_ = true; }

  int leaps = 0;
  int snapshots = 0;

 private:
  void Act() {
    if (stopped_) return;
    World& world = cluster_.world();
    world.After(world.random().UpTo(60ms), [this] { Act(); });
    const std::string& key = world.random().Pick(keys_);
    const bool leaping = world.random().OneIn(2);
    for (Machine* machine : cluster_.Running()) {
      machine->Post(
          [this, machine, &key, leaping](Node& /*node*/) { Act(*machine, key, leaping); });
    }
  }

  void Act(Machine& machine, const std::string& key, bool leaping) {
    const RangeId range = cluster_.RangeOf(key);
    if (!machine.replicator().Serves(range)) return;
    const Seq& seq = machine.store().state(range).position.seq;
    if (const Seq target = seq + 1000; leaping) {
      machine.replicator().Leap(range, target);
      if (seq == target) ++leaps;
    }

    Operation get = Get(key);
    get.start = cluster_.world().now() / 1us;
    machine.replicator().ReadSnapshot(range, [this, get](std::optional<Snapshot> snapshot) mutable {
      if (!snapshot) return;
      ++snapshots;
      get.end = cluster_.world().now() / 1us;
      get.outcome = Outcome::kAnswered;
      get.result.code = Code::kAbsent;
      for (storage::Cursor& rows = *snapshot->rows; rows.Valid(); rows.Next()) {
        if (rows.key() != get.key) continue;
        const storage::Value value = storage::DecodeValue(rows.value()).value();
        get.result = {.value = std::string(value.data), .revision = value.revision};
      }
      cluster_.history().push_back(get);
    });
  }

  Cluster& cluster_;
  const std::vector<std::string>& keys_;
  bool stopped_ = false;
};

TEST(BackupSwarm, SnapshotsAndLeapsAreLinearizableUnderFaults) {
  int leaps = 0;
  int snapshots = 0;
  for (uint64_t seed = FirstSeed(); seed < FirstSeed() + SeedCount(20) && !HasFailure(); ++seed) {
    Cluster cluster({.nodes = 3 + static_cast<int>(seed % 3), .vnodes = 2, .seed = seed});
    Load load(cluster, {.clients = 3, .keys_per_range = 1, .pause = 100ms});
    Nemesis nemesis(cluster, load);
    Operator admin(cluster, load);
    cluster.RunFor(3s);

    admin.Stop();
    nemesis.Stop();
    load.Stop();
    cluster.Settle();
    leaps += admin.leaps;
    snapshots += admin.snapshots;
  }
  if (SeedCount(20) < 20) return;
  EXPECT_GT(leaps, 20);
  EXPECT_GT(snapshots, 200);
}

}  // namespace
}  // namespace gyre::sim
