// Rules 7 and 8 of docs/design.md: changes of the ring, and what may befall them.

#include <algorithm>

#include "tests/sim/harness/scenario.h"

namespace gyre::sim {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::UnorderedElementsAre;

bool IsMember(Cluster& cluster, const Machine& machine) {
  return cluster.ring().FindMember(machine.id()) != nullptr;
}

// Asks for a change, and does not wait.
void Ask(Machine& via, const v1::ChangeRequest& request) {
  via.Post([request](Node& node) { node.Change(request, [](const absl::StatusOr<v1::Plan>&) {}); });
}

TEST(Moving, ClientsNoticeNothingOfAJoinAndADecommission) {
  Cluster cluster({.vnodes = 8});
  Machine& joiner = AddPendingNode(cluster);
  Machine& leaver = cluster.machine(0);
  Load load(cluster, {.client = {.via = &cluster.machine(1)}});

  ASSERT_THAT(cluster.Change(leaver, Join({&joiner})), IsAccepted());
  ASSERT_TRUE(cluster.RunUntil(Reaches(v1::Ring::STABLE)));
  ASSERT_THAT(cluster.Change(leaver, Decommission({&leaver})), IsAccepted());
  ASSERT_TRUE(cluster.RunUntil(Exits(leaver)));
  load.Stop();

  EXPECT_THAT(leaver.exit()->reason, HasSubstr("decommissioned"));
  EXPECT_EQ(leaver.disk.usage().keys, 0);
  EXPECT_EQ(load.unanswered(), 0);
  EXPECT_LT(load.slowest(), 500ms);
  EXPECT_TRUE(cluster.Settle());
}

TEST(Moving, AChangeOutlivesTheCrashOfAnyNodeInAnyPhase) {
  for (const v1::Ring::Phase phase : {v1::Ring::COPYING, v1::Ring::JOINT, v1::Ring::STABLE}) {
    // Among these are the joiner, the sources, the system leader and the node that was asked.
    for (int victim = 0; victim < 4; ++victim) {
      SCOPED_TRACE(testing::Message() << "phase " << phase << ", victim " << victim);
      Cluster cluster({});
      Machine& joiner = AddPendingNode(cluster);
      Load load(cluster, {.pause = 200ms});
      Ask(cluster.machine(0), Join({&joiner}));
      ASSERT_TRUE(cluster.RunUntil(Reaches(v1::Ring::COPYING)));
      ASSERT_TRUE(cluster.RunUntil(Reaches(phase)));

      cluster.machine(victim).CutPower();
      cluster.RunFor(2s);
      cluster.machine(victim).Start();
      load.Stop();
      ASSERT_TRUE(cluster.Settle());
      EXPECT_TRUE(IsMember(cluster, joiner));
    }
  }
}

TEST(Moving, ANodeThatDiesForGoodInTheMiddleCanBeGotRidOf) {
  for (const v1::Ring::Phase phase : {v1::Ring::COPYING, v1::Ring::JOINT}) {
    for (int victim = 0; victim < 5; ++victim) {
      SCOPED_TRACE(testing::Message() << "phase " << phase << ", victim " << victim);
      Cluster cluster({.nodes = 4});
      Machine& joiner = AddPendingNode(cluster);
      Machine& dead = cluster.machine(victim);
      Machine& witness = cluster.machine(victim == 0 ? 1 : 0);
      Load load(cluster, {.pause = 200ms, .client = {.via = &witness}});
      Ask(witness, Join({&joiner}));
      ASSERT_TRUE(cluster.RunUntil(Reaches(phase)));
      dead.Kill();

      if (!cluster.RunUntil(Reaches(v1::Ring::STABLE), 3s)) {
        ASSERT_THAT(cluster.Change(witness, Cancel()), IsAccepted());
      }
      if (IsMember(cluster, dead)) {
        ASSERT_THAT(cluster.Change(witness, Remove(dead)), IsAccepted());
      }
      load.Stop();
      ASSERT_TRUE(cluster.Settle());
      EXPECT_EQ(load.unanswered(), 0);
    }
  }
}

TEST(Moving, JointNeitherServesNorEndsWithoutAMajorityOfTheNewReplicas) {
  Cluster cluster({.replicas = 4});
  Machine& joiner = AddPendingNode(cluster);
  Machine& driver = *cluster.LeaderOf(cluster.ring().system_range());
  Ask(driver, Join({&joiner}));
  ASSERT_TRUE(cluster.RunUntil(Reaches(v1::Ring::JOINT)));

  // That leaves two of the old three, and two of the new four.
  Machine& founder = cluster.machine(&driver == &cluster.machine(0) ? 1 : 0);
  joiner.Kill();
  founder.Kill();
  EXPECT_THAT(cluster.NewClient().Do(Put("cart", "figs")), IsUnanswered());
  EXPECT_EQ(cluster.ring().proto().phase(), v1::Ring::JOINT);

  joiner.Start();
  founder.Start();
  EXPECT_TRUE(cluster.Settle());
}

TEST(Moving, OfChangesThatAreAskedForAtOnceOneRunsAndTheOthersAreToldWhy) {
  Cluster cluster({.nodes = 4});
  Machine& one = AddPendingNode(cluster);
  Machine& other = AddPendingNode(cluster);
  const std::vector<v1::ChangeRequest> requests = {Join({&one}), Join({&other}),
                                                   Decommission({&cluster.machine(3)})};
  // So that none of the changes can simply come after another.
  for (Machine* machine : cluster.machines()) machine->hardware.fsync = 200ms;
  std::vector<absl::StatusOr<v1::Plan>> answers;
  for (int index = 0; index < 3; ++index) {
    cluster.machine(index).Post([&, index](Node& node) {
      node.Change(requests[index],
                  [&](absl::StatusOr<v1::Plan> plan) { answers.push_back(std::move(plan)); });
    });
  }
  ASSERT_TRUE(cluster.RunUntil([&](Cluster&) { return answers.size() == 3; }));
  EXPECT_THAT(answers, UnorderedElementsAre(IsAccepted(), IsRefused("one at a time"),
                                            IsRefused("one at a time")));
  ASSERT_TRUE(cluster.Settle());
  EXPECT_EQ(cluster.ring().epoch(), Epoch{4});
}

TEST(Moving, SixJoinThreeAtOnceAndSomeRangeChangesEveryReplica) {
  Cluster cluster({.vnodes = 64});
  Machines joiners;
  while (joiners.size() < 6) joiners.emplace_back(&cluster.AddMachine())->Start();
  cluster.RunFor(3s);
  Load load(cluster, {.client = {.via = &cluster.machine(0)}});
  cluster.RunFor(500ms);
  ASSERT_THAT(cluster.Change(cluster.machine(0), Join(joiners)), IsAccepted());
  ASSERT_TRUE(cluster.RunUntil(Reaches(v1::Ring::JOINT)));
  size_t most_replicas = 0;
  for (size_t range = 0; range < 64; ++range) {
    most_replicas = std::max(most_replicas, cluster.ReplicasOf(static_cast<RangeId>(range)).size());
  }
  ASSERT_EQ(most_replicas, 6);

  ASSERT_TRUE(cluster.RunUntil(Reaches(v1::Ring::STABLE)));
  cluster.RunFor(500ms);
  load.Stop();
  EXPECT_EQ(load.unanswered(), 0);
  EXPECT_TRUE(cluster.Settle());
}

TEST(Moving, OneNodeGrowsToSevenAndShrinksToAnotherOneWithItsDataIntact) {
  Cluster cluster({.nodes = 1, .replicas = 1, .vnodes = 8});
  Fill(cluster.NewClient(), "item", 20, 0);
  const auto change = [&](const v1::ChangeRequest& request) {
    ASSERT_THAT(cluster.Change(*cluster.machines().back(), request), IsAccepted());
    ASSERT_TRUE(cluster.Settle());
  };
  while (cluster.machines().size() < 7) change(Join({&AddPendingNode(cluster)}));
  change(SetReplicas(5));
  change(SetReplicas(1));
  for (int leaver = 0; leaver < 6; ++leaver) change(Decommission({&cluster.machine(leaver)}));

  ASSERT_EQ(cluster.Running().size(), 1);
  for (int item = 0; item < 20; ++item) {
    const std::string number = std::to_string(item);
    EXPECT_THAT(cluster.NewClient().Do(Get("item" + number)), Holds(number));
  }
}

TEST(Moving, AnImpossibleChangeIsRefusedBeforeAnythingMoves) {
  Cluster cluster({});
  Machine& via = cluster.machine(0);
  Fill(cluster.NewClient(), "item", 20, kKiB);
  Machine& cramped = cluster.AddMachine();
  cramped.disk.set_free_bytes(kKiB);
  cramped.Start();
  cluster.RunFor(10s);

  EXPECT_THAT(cluster.Change(via, Decommission({&via})), IsRefused("gyre set-replicas 2"));
  EXPECT_THAT(cluster.Change(via, Join({&cramped})), IsRefused("free disk"));
  EXPECT_THAT(cluster.Change(via, Remove(cluster.machine(1))), IsRefused("gyre decommission"));
  EXPECT_EQ(cluster.ring().epoch(), Epoch{1});
}

TEST(Moving, ASlowCopyUnderHeavyWritesAndATinyJournalHappensOnce) {
  // It lasts through an election, but for only a small part of the copy.
  constexpr size_t kJournalBytes = 32 * kKiB;
  // With more replicas than nodes, every range moves.
  Cluster cluster({.replicas = 4,
                   .vnodes = 2,
                   .replication = {.part_bytes = kKiB},
                   .store = {.journal_bytes = kJournalBytes, .checkpoint_bytes = kKiB}});
  cluster.auditor().compares_rows = false;
  Fill(cluster.NewClient(), "item", 500, 1000);
  Machine& joiner = AddPendingNode(cluster);
  joiner.hardware.fsync = 30ms;
  Load load(cluster, {.keys_per_range = 20, .pause = 2ms});

  ASSERT_THAT(cluster.Change(cluster.machine(0), Join({&joiner})), IsAccepted());
  ASSERT_TRUE(cluster.RunUntil(Reaches(v1::Ring::JOINT)));
  ASSERT_GT(load.answered(), 2000);
  ASSERT_TRUE(cluster.RunUntil(Reaches(v1::Ring::STABLE)));
  load.Stop();
  ASSERT_TRUE(cluster.Settle());
  const uint64_t copied = joiner.replicator().Report().bytes_copied();
  EXPECT_GT(copied, joiner.disk.usage().bytes / 2);
  EXPECT_LT(copied, joiner.disk.usage().bytes * 5 / 4);
}

TEST(Moving, ARangeFarLargerThanAnyQueueMovesInFlatMemoryAndHalfOfItNeverCounts) {
  constexpr size_t kQueueBytes = 32 * kKiB;
  constexpr int kItems = 500;
  // With more replicas than nodes, every range moves.
  Cluster cluster(
      {.replicas = 4, .replication = {.part_bytes = 4 * kKiB, .queue_bytes = kQueueBytes}});
  cluster.auditor().compares_rows = false;
  Machine& joiner = AddPendingNode(cluster);
  const RangeId range{};
  Fill(cluster.NewClient({.via = &cluster.machine(0)}), cluster.KeyIn(range), kItems, kKiB);

  size_t most_backlog = 0;
  const auto has_rows = [&](uint64_t count) {
    return [&, count](Cluster&) {
      most_backlog = std::max(most_backlog, joiner.store().backlog_bytes());
      return joiner.disk.usage().keys >= count;
    };
  };
  joiner.hardware.fsync = 20ms;
  ASSERT_THAT(cluster.Change(cluster.machine(0), Join({&joiner})), IsAccepted());
  ASSERT_TRUE(cluster.RunUntil(has_rows(kItems / 2)));
  joiner.CutPower(Machine::Unsynced::kTorn);
  cluster.RunFor(3s);
  EXPECT_EQ(cluster.ring().proto().phase(), v1::Ring::COPYING);
  joiner.Start();
  EXPECT_EQ(joiner.store().state(range).position, Position{});
  EXPECT_EQ(joiner.ValueOnDisk(range, cluster.KeyIn(range) + "0"), std::nullopt);

  ASSERT_TRUE(cluster.RunUntil(has_rows(kItems)));
  EXPECT_LT(most_backlog, 3 * kQueueBytes);
  EXPECT_TRUE(cluster.Settle());
}

TEST(Moving, ACancelledChangeLeavesTheJoinerEmptyAndAbleToJoinAgain) {
  for (const v1::Ring::Phase phase : {v1::Ring::COPYING, v1::Ring::JOINT}) {
    Cluster cluster({});
    Fill(cluster.NewClient(), "item", 20, 0);
    Machine& joiner = AddPendingNode(cluster);
    Ask(cluster.machine(0), Join({&joiner}));
    ASSERT_TRUE(cluster.RunUntil(Reaches(phase)));
    ASSERT_THAT(cluster.Change(cluster.machine(1), Cancel()), IsAccepted());
    ASSERT_TRUE(cluster.Settle());
    ASSERT_FALSE(IsMember(cluster, joiner));
    EXPECT_EQ(joiner.disk.usage().keys, 0);

    ASSERT_THAT(cluster.Change(cluster.machine(0), Join({&joiner})), IsAccepted());
    EXPECT_TRUE(cluster.Settle());
  }
}

TEST(Fencing, ALeaderThatSleptThroughAChangeServesNothingStale) {
  Shop shop({.nodes = 4});
  shop.leader.Freeze();
  shop.cluster.Isolate(shop.leader);
  shop.cluster.RunFor(2s);
  ASSERT_THAT(shop.cluster.Change(shop.second, Remove(shop.leader)), IsAccepted());
  ASSERT_TRUE(shop.cluster.RunUntil(Reaches(v1::Ring::STABLE)));
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());

  shop.network.Heal();
  Client& client = shop.Via(shop.leader);
  const Client::CallPtr read = client.Begin(Get("cart"));
  shop.cluster.RunFor(1ms);
  ASSERT_TRUE(shop.leader.replicator().Serves(shop.range));
  shop.leader.Thaw();
  EXPECT_THAT(client.Await(read), Not(Holds("pears")));
}

TEST(Fencing, DataRangesServeWhileTheSystemRangeCannot) {
  Cluster cluster({.nodes = 4, .replicas = 1, .vnodes = 8});
  const Machines voters = cluster.ReplicasOf(cluster.ring().system_range());
  Machine& survivor = **std::ranges::find_if(cluster.machines(), [&](Machine* machine) {
    return std::ranges::count(voters, machine) == 0;
  });
  for (Machine* voter : voters) voter->Kill();
  RangeId range{};
  while (cluster.ReplicasOf(range).front() != &survivor)
    range = static_cast<RangeId>(Raw(range) + 1);

  EXPECT_THAT(cluster.Change(survivor, Reweight(survivor, 2)), IsRefused("did not answer"));
  EXPECT_THAT(cluster.NewClient().Do(Increment(cluster.KeyIn(range))), IsApplied());
}

}  // namespace
}  // namespace gyre::sim
