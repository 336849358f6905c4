// Rules 1 to 6 of docs/design.md, and retries, each at the moment when it matters.

#include "tests/sim/harness/scenario.h"

namespace gyre::sim {
namespace {

using testing::Optional;

// Counts the messages of one kind about the shop's range that leave any node from now on.
class Counter {
 public:
  Counter(Shop& shop, Message::KindCase kind) {
    shop.network.filter = [this, &shop, kind, earlier = shop.network.filter](
                              Machine& from, Machine& to, const v1::Frame& frame) {
      for (const Message& message : frame.messages()) {
        if (message.range() == Raw(shop.range) && message.kind_case() == kind) ++count_;
      }
      return earlier ? earlier(from, to, frame) : Fate::kDeliver;
    };
  }

  int count() const { return count_; }

 private:
  int count_ = 0;
};

// The leader misses its own overthrow and a write of "plums". When it thaws, no time has passed for
// it, so it still believes that it leads.
void DeposeBehindItsBack(Shop& shop) {
  shop.leader.Freeze();
  shop.cluster.Isolate(shop.leader);
  ASSERT_THAT(shop.Via(shop.third).Do(Put("cart", "plums")), IsApplied());
  shop.leader.Thaw();
  shop.cluster.RunFor(1ms);
  ASSERT_TRUE(shop.leader.replicator().Serves(shop.range));
}

// The same, but the third can still reach it, and the successor is gone before it can speak up.
void DeposeAndLoseTheSuccessor(Shop& shop) {
  shop.leader.Freeze();
  ASSERT_TRUE(shop.cluster.RunUntil(Leads(shop.second, shop.range)));
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());
  shop.second.Kill();
  shop.cluster.RunFor(10ms);
}

// From now on, a replica that needs this node's journal finds it trimmed.
void ShrinkJournal(Shop& shop, Machine& machine) {
  machine.Kill();
  machine.store_options = {.journal_bytes = 1, .checkpoint_bytes = 1};
  machine.Start();
  ASSERT_TRUE(shop.cluster.Settle());
}

// ---- Rule 1 ----

TEST(TakingOver, AVoterPromisesOnlyOnceItCannotForget) {
  Shop shop;
  const Counter prepares(shop, Message::kPrepare);
  const Counter promises(shop, Message::kPromise);
  shop.third.StallDisk();
  shop.leader.Kill();
  shop.cluster.RunFor(200ms);
  ASSERT_GT(prepares.count(), 0);
  EXPECT_EQ(promises.count(), 0);

  shop.third.ResumeDisk();
  EXPECT_THAT(shop.Via(shop.second).Do(Get("cart")), Holds("pears"));
  EXPECT_GT(promises.count(), 0);
}

TEST(TakingOver, APromiseToAnEarlierBidDoesNotCount) {
  Shop shop;
  const Counter prepares(shop, Message::kPrepare);
  const Counter promises(shop, Message::kPromise);
  shop.leader.Kill();
  const storage::RangeState& state = shop.third.store().state(shop.range);
  ASSERT_TRUE(
      shop.cluster.RunUntil([&](Cluster&) { return state.promised.node == shop.second.id(); }));
  const storage::BatchNumber batch = shop.third.store().latest_batch();
  ASSERT_TRUE(shop.cluster.RunUntil(
      [&](Cluster&) { return shop.third.store().synced_batch() == batch - 1; }));
  shop.third.StallDisk();
  ASSERT_TRUE(shop.cluster.RunUntil([&](Cluster&) { return prepares.count() >= 2; }));

  // Only the first promise was in the batch that stalled.
  shop.third.hardware.fsync = 100ms;
  shop.third.ResumeDisk();
  shop.cluster.RunFor(20ms);
  ASSERT_EQ(promises.count(), 1);
  EXPECT_EQ(shop.second.store().state(shop.range).position.ballot.node, shop.leader.id());
}

TEST(TakingOver, ACandidateAsksOnlyOnceItCannotForgetItsBallot) {
  Shop shop;
  const Ballot before = shop.second.store().state(shop.range).promised;
  const Counter prepares(shop, Message::kPrepare);
  shop.second.StallDisk();
  shop.third.StallDisk();
  shop.leader.Kill();
  shop.cluster.RunFor(200ms);
  ASSERT_GT(shop.second.store().state(shop.range).promised, before);
  EXPECT_EQ(prepares.count(), 0);
}

TEST(TakingOver, AVoterThatMissedAWriteCannotWinThoughItRunsFirst) {
  Shop shop;
  shop.second.Kill();
  ASSERT_THAT(shop.Via(shop.leader).Do(Put("cart", "plums")), IsApplied());
  shop.leader.Kill();
  shop.second.Start();
  ASSERT_THAT(shop.second.ValueOnDisk(shop.range, "cart"), Optional(std::string("pears")));

  EXPECT_THAT(shop.Via(shop.second).Do(Get("cart")), Holds("plums"));
  EXPECT_EQ(shop.cluster.LeaderOf(shop.range), &shop.third);
}

TEST(TakingOver, ALaterBallotBeatsMoreWrites) {
  Shop shop;
  shop.cluster.Isolate(shop.leader);
  for (const char* value : {"figs", "dates", "limes"})
    shop.Via(shop.leader).Begin(Put("cart", value));
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());
  ASSERT_GT(shop.leader.store().state(shop.range).position.seq,
            shop.third.store().state(shop.range).position.seq);

  // The restart drops the old leader's own retries.
  shop.second.Kill();
  shop.leader.Kill();
  shop.network.Heal();
  shop.leader.Start();
  EXPECT_THAT(shop.Via(shop.leader).Do(Get("cart")), Holds("plums"));
}

TEST(TakingOver, AVoterThatCannotHearTheLeaderDoesNotUnseatIt) {
  Shop shop;
  const Ballot ballot = shop.leader.store().state(shop.range).promised;
  const Counter polls(shop, Message::kPoll);
  shop.network.Cut(shop.leader, shop.second);
  shop.cluster.RunFor(5s);
  shop.network.Heal();
  ASSERT_TRUE(shop.cluster.Settle());
  ASSERT_GT(polls.count(), 0);
  EXPECT_EQ(shop.leader.store().state(shop.range).promised, ballot);
}

TEST(TakingOver, ALeaderThatLosesItsQuorumStepsDown) {
  Shop shop;
  shop.cluster.Isolate(shop.leader);
  shop.cluster.RunFor(1200ms);
  EXPECT_FALSE(shop.leader.replicator().Serves(shop.range));
}

// ---- Rules 2 and 3 ----

TEST(Counting, AWriteWaitsForTheDisksOfAMajority) {
  for (int sound = 0; sound < 3; ++sound) {
    Shop shop;
    for (Machine* machine : shop.replicas) machine->StallDisk();
    shop.replicas[sound]->ResumeDisk();
    Client& client = shop.Via(shop.leader);
    const Client::CallPtr put = client.Begin(Put("cart", "plums"));
    shop.cluster.RunFor(300ms);
    ASSERT_THAT(shop.replicas[sound]->ValueOnDisk(shop.range, "cart"),
                Optional(std::string("plums")));
    EXPECT_FALSE(put->finished);

    shop.replicas[(sound + 1) % 3]->ResumeDisk();
    EXPECT_THAT(client.Await(put), IsApplied());
  }
}

TEST(Counting, AnAcknowledgementUnderAnEarlierBallotDoesNotCount) {
  Shop shop;
  shop.third.StallDisk();
  ASSERT_THAT(shop.Via(shop.leader).Do(Put("cart", "plums")), IsApplied());
  const Ballot earlier = shop.leader.store().state(shop.range).promised;
  shop.leader.Kill();
  shop.leader.Start();
  const storage::RangeState& state = shop.leader.store().state(shop.range);
  ASSERT_TRUE(shop.cluster.RunUntil([&](Cluster&) {
    return state.position.ballot > earlier && state.position.ballot.node == shop.leader.id();
  }));

  const Counter holdings(shop, Message::kHolding);
  shop.second.StallDisk();
  shop.third.hardware.fsync = 100ms;
  shop.third.ResumeDisk();
  shop.Via(shop.leader).Begin(Put("cart", "figs"));
  shop.cluster.RunFor(20ms);
  ASSERT_EQ(holdings.count(), 1);
  EXPECT_FALSE(shop.leader.replicator().Serves(shop.range));
  EXPECT_EQ(state.position.seq, 2);
}

TEST(Writing, ADeposedLeaderCommitsNothingAtVotersThatHavePromisedAnother) {
  Shop shop;
  // The third has promised the second, and has not yet heard that it won.
  shop.leader.Freeze();
  shop.network.filter = [&](Machine& from, Machine&, const v1::Frame& frame) {
    if (&from == &shop.third && Carries(frame, Message::kPromise)) {
      shop.network.Cut(shop.second, shop.leader);
      ++shop.network.path(shop.second, shop.third).cuts;
    }
    return Fate::kDeliver;
  };
  ASSERT_TRUE(shop.cluster.RunUntil([&](Cluster&) {
    return shop.second.store().state(shop.range).position.ballot.node == shop.second.id();
  }));

  const Position position = shop.third.store().state(shop.range).position;

  const Counter outbids(shop, Message::kOutbid);
  const Client::CallPtr put = shop.Via(shop.leader).Begin(Put("cart", "figs"));
  shop.leader.Thaw();
  ASSERT_TRUE(shop.cluster.RunUntil([&](Cluster&) { return outbids.count() > 0; }));
  EXPECT_FALSE(put->finished);

  EXPECT_EQ(shop.third.store().state(shop.range).position, position);

  shop.network.filter = nullptr;
  shop.network.Heal();
  EXPECT_TRUE(shop.cluster.Settle());
}

// ---- Rule 4 ----

TEST(Reading, ADeposedLeaderGivesNoStaleValue) {
  Shop shop;
  DeposeBehindItsBack(shop);
  EXPECT_THAT(shop.Via(shop.leader).Do(Get("cart")), IsUnanswered());
}

TEST(Reading, VotersDoNotConfirmALeaderThatTheyHaveDeposed) {
  Shop shop;
  DeposeAndLoseTheSuccessor(shop);
  Client& client = shop.Via(shop.leader);
  const Client::CallPtr read = client.Begin(Get("cart"));
  shop.cluster.RunFor(1ms);
  ASSERT_TRUE(shop.leader.replicator().Serves(shop.range));
  shop.leader.Thaw();
  EXPECT_THAT(client.Await(read), Holds("plums"));
}

TEST(Reading, ADeposedLeaderFailsNoConditionOnAStaleValue) {
  Shop shop;
  Operation put = Put("cart", "figs");
  DeposeBehindItsBack(shop);
  put.if_revision = shop.Via(shop.third).Do(Get("cart")).result.revision;
  EXPECT_THAT(shop.Via(shop.leader).Do(put), IsUnanswered());
}

TEST(Reading, ConfirmationsOfAnEarlierReadDoNotCount) {
  Shop shop;
  bool holding = true;
  shop.network.filter = [&](Machine&, Machine& to, const v1::Frame&) {
    if (&to != &shop.leader) return Fate::kDeliver;
    return holding ? Fate::kHold : Fate::kDrop;
  };
  Client& client = shop.Via(shop.leader);
  const Client::CallPtr early = client.Begin(Get("cart"));
  shop.cluster.RunFor(5ms);
  holding = false;
  DeposeBehindItsBack(shop);

  const Client::CallPtr late = client.Begin(Get("cart"));
  shop.cluster.RunFor(5ms);
  shop.network.Heal();
  shop.network.ReleaseHeld();
  EXPECT_THAT(client.Await(early), Holds("pears"));
  EXPECT_THAT(client.Await(late), IsUnanswered());
}

TEST(Reading, ADeposedLeaderAndOneLoyalFollowerOfFiveGiveNoStaleValue) {
  Shop shop({.nodes = 5, .replicas = 5});
  shop.second.Freeze();
  shop.cluster.Isolate(shop.second);
  DeposeBehindItsBack(shop);
  shop.network.path(shop.leader, shop.second).cuts = 0;
  shop.network.path(shop.second, shop.leader).cuts = 0;
  shop.second.Thaw();
  EXPECT_THAT(shop.Via(shop.second).Do(Get("cart")), IsUnanswered());
}

TEST(Reading, AVoterThatHasPromisedAnotherDoesNotVouchForTheLeaderThatItForwardsTo) {
  Shop shop;
  DeposeAndLoseTheSuccessor(shop);

  // The read gets to the old leader a round trip before the news does.
  bool reached_deposed_leader = false;
  shop.network.filter = [&](Machine& from, Machine&, const v1::Frame& frame) {
    const bool deposed = &from == &shop.third && shop.leader.replicator().Serves(shop.range);
    for (const v1::Forward& forward : frame.forwards()) {
      reached_deposed_leader |= deposed && forward.range() == Raw(shop.range);
    }
    return Fate::kDeliver;
  };
  shop.network.weather.latency = 50ms;
  shop.leader.Thaw();
  EXPECT_THAT(shop.Via(shop.third).Do(Get("cart")), Holds("plums"));
  EXPECT_TRUE(reached_deposed_leader);
}

TEST(Reading, AWriteIsNotShownBeforeItIsCommitted) {
  Shop shop;
  for (Machine* machine : shop.replicas) machine->StallDisk();
  Client& writer = shop.cluster.NewClient({.retries = true, .via = &shop.leader, .patience = 20ms});
  const Client::CallPtr put = writer.Begin(Put("cart", "figs"));
  shop.cluster.RunFor(5ms);
  const Client::CallPtr direct = shop.Via(shop.leader).Begin(Get("cart"));
  const Client::CallPtr forwarded = shop.Via(shop.second).Begin(Get("cart"));
  shop.cluster.RunFor(300ms);
  ASSERT_GT(shop.cluster.world().count("writes retried"), 0);
  EXPECT_FALSE(put->finished || direct->finished || forwarded->finished);

  writer.options.timeout = {};
  for (Machine* machine : shop.replicas) machine->CutPower();
  shop.cluster.RunFor(1s);
  for (Machine* machine : shop.replicas) {
    machine->ResumeDisk();
    machine->Start();
  }
  EXPECT_THAT(shop.Via(shop.leader).Do(Get("cart")), Holds("pears"));
}

// ---- Rule 5 ----

TEST(CatchingUp, ADeletedKeyStaysDeletedWhenAStaleReplicaReturnsToLead) {
  Shop shop;
  shop.leader.Kill();
  ASSERT_THAT(shop.Via(shop.second).Do(Delete("cart")), IsApplied());
  ASSERT_THAT(shop.leader.ValueOnDisk(shop.range, "cart"), Optional(std::string("pears")));

  shop.leader.Start();
  ASSERT_TRUE(shop.cluster.RunUntil(Leads(shop.leader, shop.range)));
  EXPECT_THAT(shop.Via(shop.leader).Do(Get("cart")), IsAbsent());
}

TEST(CatchingUp, AWriteThatOnlyTheOldLeaderHeldIsUndone) {
  for (const bool trimmed : {false, true}) {
    Shop shop;
    if (trimmed) ShrinkJournal(shop, shop.leader);
    shop.cluster.Isolate(shop.leader);
    for (const char* key : {"{cart}wishes", "{cart}coupons", "{cart}notes"}) {
      shop.Via(shop.leader).Begin(Put(key, "figs"));
      shop.cluster.RunFor(10ms);
    }
    shop.leader.Kill();
    ASSERT_THAT(shop.leader.ValueOnDisk(shop.range, "{cart}wishes"), Optional(std::string("figs")));
    ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());

    shop.network.Heal();
    shop.leader.Start();
    ASSERT_TRUE(shop.cluster.Settle());
    EXPECT_EQ(shop.leader.replicator().Report().whole_installs() > 0, trimmed);
    EXPECT_THAT(shop.Via(shop.leader).Do(Get("{cart}wishes")), IsAbsent());
    EXPECT_THAT(shop.Via(shop.leader).Do(Get("cart")), Holds("plums"));
  }
}

TEST(CatchingUp, TheSameSeqUnderAnotherBallotIsAnotherState) {
  Shop shop;
  shop.cluster.Isolate(shop.leader);
  shop.Via(shop.leader).Begin(Put("cart", "figs"));
  shop.cluster.RunFor(10ms);
  shop.leader.Kill();
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());

  shop.second.Kill();
  shop.network.Heal();
  shop.leader.Start();
  ASSERT_EQ(shop.leader.store().state(shop.range).position.seq,
            shop.third.store().state(shop.range).position.seq);
  ASSERT_TRUE(shop.cluster.RunUntil(Leads(shop.leader, shop.range)));
  EXPECT_THAT(shop.Via(shop.leader).Do(Get("cart")), Holds("plums"));
}

TEST(CatchingUp, AReturningNodeGetsTheChangedKeysAloneAndLeadsAgain) {
  Shop shop;
  shop.cluster.auditor().compares_rows = false;
  Client& client = shop.Via(shop.second);
  Fill(client, "item", 500, 10);
  ASSERT_TRUE(shop.cluster.Settle());

  shop.leader.Kill();
  for (int round = 0; round < 10; ++round) Fill(client, "item", 30, round);
  for (int item = 100; item < 120; ++item) {
    ASSERT_THAT(client.Do(Delete("item" + std::to_string(item))), IsApplied());
  }
  shop.leader.Start();
  ASSERT_TRUE(shop.cluster.Settle(5s));
  EXPECT_EQ(shop.leader.replicator().Report().whole_installs(), 0);
  EXPECT_EQ(shop.leader.replicator().Report().keys_installed(), 30 + 20);
}

TEST(CatchingUp, ANodeThatOutstayedTheJournalGetsTheWholeRange) {
  Shop shop({.store = {.journal_bytes = kKiB, .checkpoint_bytes = kKiB}});
  shop.third.Kill();
  ASSERT_THAT(shop.Via(shop.leader).Do(Delete("cart")), IsApplied());
  Fill(shop.Via(shop.leader), "{cart}", 100, 10);

  shop.third.Start();
  ASSERT_TRUE(shop.cluster.Settle());
  EXPECT_GT(shop.third.replicator().Report().whole_installs(), 0);
  EXPECT_EQ(shop.third.ValueOnDisk(shop.range, "cart"), std::nullopt);
}

TEST(CatchingUp, ALeaderThatGotAWholeCopyCannotTellWhatChangedBeforeIt) {
  Shop shop({.nodes = 5, .replicas = 5});
  for (size_t index = 2; index < 5; ++index) ShrinkJournal(shop, *shop.replicas[index]);
  shop.leader.Kill();
  shop.second.Kill();
  Fill(shop.Via(shop.third), "{cart}", 10, 10);

  shop.leader.Start();
  ASSERT_TRUE(shop.cluster.RunUntil(Leads(shop.leader, shop.range)));
  ASSERT_GT(shop.leader.replicator().Report().whole_installs(), 0);
  shop.second.Start();
  ASSERT_TRUE(shop.cluster.Settle());
  EXPECT_NE(shop.second.ValueOnDisk(shop.range, "{cart}0"), std::nullopt);
}

TEST(CatchingUp, AFollowerThatFinishesAfterTheRangeWentQuietLearnsWhatIsCommitted) {
  Shop shop;
  shop.third.Kill();
  ASSERT_THAT(shop.Via(shop.leader).Do(Put("cart", "plums")), IsApplied());
  shop.third.Start();
  const storage::RangeState& state = shop.third.store().state(shop.range);
  ASSERT_TRUE(shop.cluster.RunUntil([&](Cluster&) { return state.position.seq == 2; }));
  shop.third.StallDisk();
  ASSERT_THAT(shop.Via(shop.leader).Do(Put("cart", "figs")), IsApplied());
  shop.cluster.RunFor(300ms);
  ASSERT_EQ(state.committed, 2);

  shop.third.ResumeDisk();
  EXPECT_TRUE(shop.cluster.RunUntil([&](Cluster&) { return state.committed == 3; }, 1s));
}

// ---- Rule 6 ----

TEST(HandingOver, ARollingRestartFailsNoRequestAndDelaysNoneForLong) {
  Cluster cluster({});
  for (Machine* machine : cluster.machines()) {
    Machine& other = cluster.machine(machine == &cluster.machine(0) ? 1 : 0);
    Load load(cluster, {.pause = 10ms, .client = {.via = &other}});
    machine->Stop();
    ASSERT_TRUE(cluster.RunUntil(Exits(*machine), 1s));
    EXPECT_TRUE(machine->exit()->clean);
    machine->Start();
    cluster.RunFor(2s);
    load.Stop();
    ASSERT_TRUE(cluster.Settle());
    EXPECT_EQ(load.unanswered(), 0);
    EXPECT_LT(load.slowest(), 50ms);
  }
  EXPECT_EQ(cluster.world().count("writes retried"), 0);
}

TEST(HandingOver, ALeaderPausesSoThatAFloodOfWritesCannotKeepItInOffice) {
  Shop shop({.hardware = {.fsync = 10ms}});
  shop.leader.Kill();
  ASSERT_TRUE(shop.cluster.RunUntil(Leads(shop.second, shop.range)));
  shop.leader.Start();
  Client& client = shop.Via(shop.second);
  for (int writes = 0; writes < 1000 && !shop.leader.replicator().Serves(shop.range); ++writes) {
    client.Begin(Increment("{cart}count"));
    shop.cluster.RunFor(2ms);
  }
  EXPECT_TRUE(shop.leader.replicator().Serves(shop.range));
}

TEST(HandingOver, ALeaderResumesWhenItsSuccessorIsSlow) {
  Shop shop;
  shop.leader.Kill();
  ASSERT_TRUE(shop.cluster.RunUntil(Leads(shop.second, shop.range)));
  shop.leader.Start();
  // It stalls shortly before it has been back for long enough.
  shop.cluster.RunFor(900ms);
  shop.leader.StallDisk();

  Client& client = shop.Via(shop.second);
  Duration slowest{};
  for (int writes = 0; writes < 300; ++writes) {
    const Client::CallPtr call = client.Begin(Increment("{cart}count"));
    ASSERT_THAT(client.Await(call), IsApplied());
    slowest = std::max(slowest, call->took);
  }
  EXPECT_GT(slowest, 50ms);
  EXPECT_LT(slowest, 200ms);
  EXPECT_EQ(shop.cluster.LeaderOf(shop.range), &shop.second);
}

// ---- Retries ----

TEST(Retrying, AnIncrementWhoseReplyIsLostCountsOnceUnderTheNextLeader) {
  Shop shop;
  Client& client = shop.cluster.NewClient({.retries = true, .via = &shop.third});
  client.LoseNextReply();
  const Client::CallPtr increment = client.Begin(Increment("{cart}count"));
  shop.cluster.RunFor(100ms);
  shop.leader.Kill();

  EXPECT_EQ(client.Await(increment).result.number, 1);
  EXPECT_EQ(shop.cluster.world().count("writes retried"), 1);
  EXPECT_THAT(client.Do(Get("{cart}count")), Holds("1"));
}

TEST(Retrying, ARetryAfterItsReceiptWasEvictedEndsAsUnknown) {
  Shop shop({.replication = {.clients_per_range = 1}});
  Client& client = shop.cluster.NewClient({.retries = true, .via = &shop.third});
  ASSERT_THAT(client.Do(Get("cart")), Holds("pears"));
  client.LoseNextReply();
  const Client::CallPtr increment = client.Begin(Increment("{cart}count"));
  shop.cluster.RunFor(100ms);
  shop.leader.Kill();
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());

  EXPECT_THAT(client.Await(increment), IsUnknown());
  EXPECT_THAT(client.Do(Get("{cart}count")), Holds("1"));
}

TEST(Retrying, WritesThatWereNeverCommittedGiveNoMark) {
  Shop shop({.replication = {.clients_per_range = 1}});
  Client& client = shop.cluster.NewClient({.retries = true, .via = &shop.leader, .timeout = 2s});
  ASSERT_THAT(client.Do(Get("cart")), Holds("pears"));
  shop.cluster.Isolate(shop.leader);
  for (const char* value : {"figs", "dates", "limes"}) client.Begin(Put("cart", value));
  shop.cluster.RunFor(3s);
  ASSERT_EQ(shop.leader.store().state(shop.range).position.seq, 4);

  // The next leader uses those seqs again, so a mark of 4 would hide this eviction.
  client.options.via = &shop.third;
  client.LoseNextReply();
  const Client::CallPtr increment = client.Begin(Increment("{cart}count"));
  shop.cluster.RunFor(100ms);
  ASSERT_THAT(shop.Via(shop.second).Do(Put("cart", "plums")), IsApplied());
  EXPECT_THAT(client.Await(increment), IsUnknown());
  EXPECT_THAT(client.Do(Get("{cart}count")), Holds("1"));
}

TEST(Retrying, ALateFirstAttemptCannotSucceedAfterItsRetryWasRefused) {
  Shop shop;
  Client& client = shop.cluster.NewClient({.retries = true});
  client.HoldNextAttempt();
  ASSERT_THAT(client.Do(IfAbsent(Put("cart", "figs"))), IsAnsweredWith(Code::kConditionFailed));
  ASSERT_THAT(shop.Via(shop.leader).Do(Delete("cart")), IsApplied());

  client.ReleaseAttempt();
  shop.cluster.RunFor(100ms);
  EXPECT_THAT(client.Do(Get("cart")), IsAbsent());
}

TEST(Retrying, ALateFirstAttemptIsDroppedOnceItsClientHasMovedOn) {
  Shop shop;
  Client& client = shop.cluster.NewClient({.retries = true});
  client.HoldNextAttempt();
  ASSERT_THAT(client.Do(Put("cart", "figs")), IsApplied());
  ASSERT_THAT(client.Do(Put("cart", "plums")), IsApplied());

  client.ReleaseAttempt();
  shop.cluster.RunFor(100ms);
  EXPECT_THAT(client.Do(Get("cart")), Holds("plums"));
}

}  // namespace
}  // namespace gyre::sim
