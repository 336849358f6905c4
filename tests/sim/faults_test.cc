// Faults of the network, of disks and of identity, with the timeouts that ship.

#include <algorithm>

#include "server/topology/view.h"
#include "tests/sim/harness/scenario.h"

namespace gyre::sim {
namespace {

using testing::HasSubstr;
using testing::Not;

uint64_t Takeovers(const Machine& machine) { return machine.replicator().Report().takeovers(); }

void ExpectEveryRangeWritable(Cluster& cluster, Machine& via) {
  Client& client = cluster.NewClient({.via = &via});
  for (size_t range = 0; range < cluster.ring().range_count(); ++range) {
    EXPECT_THAT(client.Do(Increment(cluster.KeyIn(static_cast<RangeId>(range)))), IsApplied())
        << "through " << via.name();
  }
}

// ---- Crashes ----

TEST(Crashes, NoRequestFailsOrWaitsLongWhenAnyNodeIsKilled) {
  for (int victim = 0; victim < 3; ++victim) {
    Cluster cluster({});
    Load load(cluster, {.client = {.via = &cluster.machine((victim + 1) % 3)}});
    cluster.RunFor(200ms);
    cluster.machine(victim).Kill();
    cluster.RunFor(1s);
    load.Stop();
    EXPECT_EQ(load.unanswered(), 0);
    EXPECT_LT(load.slowest(), 200ms);
  }
}

TEST(Crashes, NothingAcknowledgedIsLostWhenAllLosePowerAtOnce) {
  Cluster cluster({.hardware = {.fsync = 5ms}});
  Load load(cluster, {.pause = 5ms});
  const auto all_writing = [](Cluster& cluster) {
    return std::ranges::all_of(cluster.machines(), &Machine::writing);
  };
  for (int round = 0; round < 3; ++round) {
    const int answered = load.answered();
    ASSERT_TRUE(cluster.RunUntil([&](Cluster&) { return load.answered() > answered + 100; }));
    ASSERT_TRUE(cluster.RunUntil(all_writing));
    for (Machine* machine : cluster.machines()) machine->CutPower();
    for (Machine* machine : cluster.machines()) machine->Start();
  }
  load.Stop();
  EXPECT_EQ(cluster.world().count("crashes that lost a batch"), 9);
  Client& client = cluster.NewClient();
  for (const std::string& key : load.keys()) EXPECT_THAT(client.Do(Get(key)), Not(IsUnanswered()));
}

TEST(Crashes, WithTwoOfThreeDownARequestSaysWhyWithinItsDeadline) {
  Shop shop;
  shop.second.Kill();
  shop.third.CutPower();
  Client& client = shop.cluster.NewClient({.via = &shop.leader, .timeout = 2s});

  const Client::CallPtr early = client.Begin(Put("cart", "figs"));
  const Client::CallPtr read = client.Begin(Get("cart"));
  EXPECT_THAT(client.Await(early), IsUnknown());
  EXPECT_THAT(client.Await(read), IsUnanswered());
  const Client::CallPtr late = client.Begin(Put("cart", "plums"));
  EXPECT_EQ(client.Await(late).outcome, Outcome::kNotApplied);
  for (const Client::CallPtr& call : {early, read, late}) {
    EXPECT_THAT(call->reason, HasSubstr("only " + shop.leader.name() + " answers"));
    EXPECT_LT(call->took, 2s + 2 * replication::kTickInterval);
  }
}

// ---- The network ----

TEST(Network, WithOneLinkCutEveryNodeAnswersForEveryKeyAndLeadersStay) {
  for (const int nodes : {3, 5}) {
    Shop shop({.nodes = nodes, .vnodes = 8});
    shop.network.Cut(shop.leader, shop.second);
    shop.cluster.RunFor(3s);
    const uint64_t takeovers = shop.cluster.world().count("takeovers");
    for (Machine* machine : shop.cluster.machines())
      ExpectEveryRangeWritable(shop.cluster, *machine);
    shop.cluster.RunFor(15s);
    EXPECT_EQ(shop.cluster.world().count("takeovers"), takeovers);
  }
}

TEST(Network, ALeaderThatCanSendButNotReceiveIsReplaced) {
  Shop shop;
  ++shop.network.path(shop.second, shop.leader).cuts;
  ++shop.network.path(shop.third, shop.leader).cuts;
  ASSERT_TRUE(shop.cluster.RunUntil(LedByAnotherThan(shop.leader, shop.range), 2s));
  ExpectEveryRangeWritable(shop.cluster, shop.second);
}

TEST(Network, ANodeThatKeepsPausingHarmsNoOtherAndDoesNotLeadAgain) {
  Shop shop({.nodes = 5, .vnodes = 8});
  Machine& flaky = shop.leader;
  for (Machine* other : shop.cluster.machines()) {
    shop.network.path(flaky, *other).loss = shop.network.path(*other, flaky).loss = 20;
  }
  const auto run_watching = [&](Duration duration) {
    for (Duration passed{}; passed < duration; passed += 100ms) {
      shop.cluster.RunFor(100ms);
      for (const v1::Rumor& rumor : shop.second.node().View().nodes) {
        ASSERT_TRUE(rumor.health() != v1::Rumor::DEAD || NodeId{rumor.node().id()} == flaky.id());
      }
    }
  };
  Load load(shop.cluster, {.pause = 200ms, .client = {.via = &shop.second}});
  const uint64_t takeovers = Takeovers(flaky);
  for (int round = 0; round < 6; ++round) {
    flaky.Freeze();
    run_watching(2s);
    flaky.Thaw();
    run_watching(3s);
  }
  load.Stop();
  EXPECT_EQ(Takeovers(flaky), takeovers);
  EXPECT_EQ(load.unanswered(), 0);
}

TEST(Network, AClusterThatWasDownForMinutesReturnsAtOnceOnNewAddresses) {
  Shop shop;
  for (Machine* machine : shop.replicas) machine->CutPower();
  shop.cluster.RunFor(5min);
  // The seeds are names, and follow their machines.
  for (Machine* machine : shop.replicas) {
    shop.network.Detach(machine->options.address);
    shop.network.Attach(machine->name(), *machine);
    machine->options.address = machine->options.link_address = "new-" + machine->options.address;
    machine->options.seeds = {"n1", "n2", "n3"};
    machine->Start();
  }
  EXPECT_THAT(shop.cluster.NewClient({.timeout = 2s}).Do(Get("cart")), Holds("pears"));
  EXPECT_TRUE(shop.cluster.Settle(3s));
}

TEST(Network, AMemberThatWasAloneForMinutesIsBackAtOnce) {
  Shop shop;
  shop.cluster.Isolate(shop.third);
  shop.cluster.RunFor(2min);
  shop.network.Heal();
  Client& client = shop.cluster.NewClient({.via = &shop.third, .timeout = 2s});
  EXPECT_THAT(client.Do(Get("cart")), Holds("pears"));
}

// ---- Disks, clocks and load ----

TEST(Disks, AHungOrSlowDiskLosesItsRangesWithinThreeSeconds) {
  for (const bool hung : {true, false}) {
    Shop shop;
    Load load(shop.cluster, {.client = {.via = &shop.second}});
    if (hung) shop.leader.StallDisk();
    shop.leader.hardware.fsync = 500ms;
    const auto leads_no_data = [&](Cluster& cluster) {
      for (size_t range = 0; range < cluster.ring().range_count(); ++range) {
        if (!LedByAnotherThan(shop.leader, static_cast<RangeId>(range))(cluster)) return false;
      }
      return true;
    };
    ASSERT_TRUE(shop.cluster.RunUntil(leads_no_data, 3s));
    const uint64_t takeovers = Takeovers(shop.leader);
    shop.cluster.RunFor(3s);
    load.Stop();
    EXPECT_EQ(Takeovers(shop.leader), takeovers);
    EXPECT_EQ(load.unanswered(), 0);
  }
}

TEST(Disks, WhenAllAreSlowLeadersStay) {
  Shop shop;
  const uint64_t takeovers = shop.cluster.world().count("takeovers");
  for (Machine* machine : shop.replicas) machine->hardware.fsync = 600ms;
  Load load(shop.cluster, {});
  shop.cluster.RunFor(10s);
  load.Stop();
  EXPECT_EQ(shop.cluster.world().count("takeovers"), takeovers);
  EXPECT_EQ(load.unanswered(), 0);
}

TEST(Clocks, AJumpOfAYearUnseatsNobodyAndFailoverStillWorks) {
  Shop shop;
  const uint64_t takeovers = shop.cluster.world().count("takeovers");
  shop.second.JumpClock(365 * 24h);
  shop.cluster.RunFor(2s);
  EXPECT_EQ(shop.cluster.world().count("takeovers"), takeovers);

  shop.leader.CutPower();
  EXPECT_THAT(shop.Via(shop.second).Do(Get("cart")), Holds("pears"));
}

TEST(Overload, AFrozenFollowerCostsTheLeaderBoundedMemoryAndDisk) {
  constexpr size_t kQueueBytes = 64 * kKiB;
  constexpr size_t kJournalBytes = 16 * kKiB;
  Shop shop({.replication = {.queue_bytes = kQueueBytes},
             .store = {.journal_bytes = kJournalBytes, .checkpoint_bytes = kJournalBytes / 4}});
  shop.cluster.auditor().compares_rows = false;
  size_t untaken = 0;
  shop.network.filter = [&](Machine& from, Machine& to, const v1::Frame& frame) {
    if (&from == &shop.leader && &to == &shop.third) untaken += frame.ByteSizeLong();
    return Fate::kDeliver;
  };
  shop.third.Freeze();
  Fill(shop.Via(shop.leader), "{cart}", 1000, 2 * kKiB);

  EXPECT_LT(untaken, kQueueBytes + 16 * kKiB);
  EXPECT_LT(shop.leader.disk.journal_bytes(), 2 * kJournalBytes);
  const v1::ReplicationReport report = shop.leader.replicator().Report();
  const auto led =
      std::ranges::find(report.led(), Raw(shop.range), &v1::ReplicationReport::Led::range);
  EXPECT_THAT(led->behind(), testing::ElementsAre(Raw(shop.third.id())));

  shop.third.Thaw();
  EXPECT_TRUE(shop.cluster.Settle());
}

TEST(Overload, TheExcessIsRefusedAsNotAppliedAndNoElectionFollows) {
  Shop shop({.replication = {.queue_bytes = 16 * kKiB}, .hardware = {.fsync = 20ms}});
  shop.cluster.auditor().compares_rows = false;
  World& world = shop.cluster.world();
  const uint64_t takeovers = world.count("takeovers");
  Client& client = shop.cluster.NewClient();
  for (int number = 0; number < 3000; ++number) {
    client.Begin(Put(std::to_string(number), std::string(kKiB, '.')));
    shop.cluster.RunFor(200us);
  }
  ASSERT_TRUE(shop.cluster.Settle());
  EXPECT_GT(world.count("requests not applied"), 1000);
  EXPECT_GT(world.count("requests answered"), 200);
  EXPECT_EQ(world.count("requests of unknown outcome"), 0);
  EXPECT_EQ(world.count("takeovers"), takeovers);
}

TEST(Data, AnyBytesSurviveACatchUpAndAWholeCopyAndEmptyIsNotAbsent) {
  const std::vector<std::string> oddities = {
      "", std::string(1, '\0'), std::string(2, '\0'), "\xff", "\xff\xff", "\r\n", "{}", "{{a}}"};
  for (const size_t journal_bytes : {kMiB, size_t{1}}) {
    Shop shop({.vnodes = 2,
               .replication = {.part_bytes = 1},
               .store = {.journal_bytes = journal_bytes, .checkpoint_bytes = journal_bytes}});
    shop.leader.Kill();
    Client& client = shop.Via(shop.second);
    for (const std::string& odd : oddities) ASSERT_THAT(client.Do(Put(odd, odd)), IsApplied());
    shop.leader.Start();
    ASSERT_TRUE(shop.cluster.Settle());
    for (const std::string& odd : oddities) EXPECT_THAT(client.Do(Get(odd)), Holds(odd));
  }
}

// ---- Identity ----

TEST(Identity, ARemovedNodeThatRestartsServesNothingSaysWhyAndExits) {
  Shop shop({.nodes = 4});
  shop.leader.Kill();
  ASSERT_THAT(shop.cluster.Change(shop.second, Remove(shop.leader)), IsAccepted());
  ASSERT_TRUE(shop.cluster.RunUntil(Reaches(v1::Ring::STABLE)));
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());

  for (int start = 0; start < 2; ++start) {
    shop.leader.Start();
    EXPECT_THAT(shop.Via(shop.leader).Do(Get("cart")), Not(Holds("pears")));
    ASSERT_TRUE(shop.cluster.RunUntil(Exits(shop.leader), 2s));
    EXPECT_THAT(shop.leader.exit()->reason, HasSubstr("was removed"));
  }
}

TEST(Identity, ACopyOfALiveNodesDirectoryIsRefusedAndTheOriginalGoesOn) {
  Shop shop;
  Machine& clone = shop.cluster.AddMachine();
  clone.disk = shop.leader.disk;
  clone.Start();
  ASSERT_TRUE(shop.cluster.RunUntil(Exits(clone), 5s));
  EXPECT_THAT(clone.exit()->reason, HasSubstr("a copy"));
  EXPECT_THAT(shop.Via(shop.leader).Do(Put("cart", "plums")), IsApplied());
  EXPECT_TRUE(shop.cluster.Settle());
}

TEST(Identity, ADirectoryThatWasRolledBackIsRefusedHoweverOftenItStarts) {
  Shop shop;
  const storage::MemoryEngine backup = shop.second.disk;
  shop.third.Kill();
  ASSERT_THAT(shop.Via(shop.leader).Do(Put("cart", "plums")), IsApplied());
  shop.second.Kill();
  shop.second.disk = backup;

  for (int start = 0; start < 10; ++start) {
    shop.second.Start();
    ASSERT_TRUE(shop.cluster.RunUntil(Exits(shop.second), 5s));
    EXPECT_THAT(shop.second.exit()->reason, HasSubstr("rolled back"));
  }
}

TEST(Identity, AWipedMemberWaitsToBeReplacedEvenIfItWouldJoinByItself) {
  Shop shop;
  Machine& wiped = shop.cluster.AddMachine();
  shop.leader.Kill();
  wiped.options = shop.leader.options;
  wiped.options.auto_join = true;
  wiped.Start();
  shop.cluster.RunFor(10s);
  ASSERT_EQ(shop.cluster.ring().epoch(), Epoch{1});
  EXPECT_THAT(shop.Via(wiped).Do(Get("cart")), Not(IsAbsent()));

  ASSERT_THAT(shop.cluster.Change(shop.second, Replace(shop.leader, wiped)), IsAccepted());
  ASSERT_TRUE(shop.cluster.Settle());
  EXPECT_EQ(wiped.ValueOnDisk(shop.range, "cart"), "pears");
}

TEST(Identity, ThreeSeedsThatStartAcrossAPartitionFoundOneClusterOnceItHeals) {
  for (int apart = 0; apart < 3; ++apart) {
    Cluster cluster({.found = false});
    cluster.Isolate(cluster.machine(apart));
    cluster.RunFor(10s);
    ASSERT_EQ(cluster.auditor().latest_ring(), nullptr);

    cluster.network().Heal();
    ASSERT_TRUE(
        cluster.RunUntil([](Cluster& c) { return c.auditor().latest_ring() != nullptr; }, 5s));
    EXPECT_EQ(cluster.ring().members().size(), 3);
    EXPECT_TRUE(cluster.Settle(2s));
  }
}

TEST(Identity, AFounderThatCrashesWhileFoundingMakesNoSecondCluster) {
  for (const auto unsynced : {Machine::Unsynced::kLost, Machine::Unsynced::kKept}) {
    Cluster cluster({.found = false});
    cluster.RunFor(1s);
    Machine& founder = **std::ranges::min_element(cluster.machines(), {}, &Machine::id);
    ASSERT_TRUE(cluster.RunUntil([&](Cluster&) { return founder.writing(); }));
    founder.CutPower(unsynced);
    cluster.RunFor(5s);
    founder.Start();
    ASSERT_TRUE(cluster.RunUntil([](Cluster& c) { return c.auditor().latest_ring() != nullptr; }));
    EXPECT_TRUE(cluster.Settle());
  }
}

TEST(Identity, ASecondNodeWithALiveMembersNameIsNotAdmitted) {
  Shop shop;
  Machine& namesake = shop.cluster.AddMachine();
  namesake.options.name = shop.leader.name();
  namesake.options.auto_join = true;
  namesake.Start();
  shop.cluster.RunFor(5s);
  EXPECT_THAT(shop.cluster.Change(shop.second, Join({&namesake})), IsRefused("another --name"));
  EXPECT_EQ(shop.cluster.ring().epoch(), Epoch{1});
}

}  // namespace
}  // namespace gyre::sim
