// Deadlines, stale reads, polls and clears, each at the moment when it could go wrong.

#include "tests/sim/harness/caller.h"
#include "tests/sim/harness/scenario.h"
#include "tests/support/messages.h"

namespace gyre::sim {
namespace {

using testing::ElementsAre;

constexpr Duration kYear = 24h * 365;

std::string PutFor(std::string_view key, Duration ttl) {
  return fmt::format("put {{ key: '{}' value: 'v' expiry {{ ttl_ms: {} }} }}", key, ttl / 1ms);
}

Condition HoldsRows(size_t count) {
  return [count](Cluster& cluster) {
    const auto holds = [&](Machine* machine) {
      size_t rows = 0;
      const RangeId range = cluster.RangeOf("cart");
      for (auto row = machine->store().Scan(range, {}); row->Valid(); row->Next()) ++rows;
      return rows == count;
    };
    return std::ranges::all_of(cluster.Running(), holds);
  };
}

// ---- Deadlines ----

TEST(Expiring, AKeyThatWasReadAsAbsentStaysSoUnderASlowerClock) {
  Shop shop;
  shop.second.SetSkew(-1500ms);
  Caller caller(shop.cluster, &shop.third);
  caller.Do(PutFor("cart", 30ms));
  shop.cluster.RunFor(31ms);
  ASSERT_EQ(caller.Do("get { key: 'cart' }").code(), v1::Result::ABSENT);

  shop.leader.Kill();
  EXPECT_EQ(caller.Do("get { key: 'cart' }").code(), v1::Result::ABSENT);
  EXPECT_EQ(shop.cluster.LeaderOf(shop.range), &shop.second);
}

TEST(Expiring, UnreadKeysGoByThemselvesAlsoAfterEveryNodeHasRestarted) {
  Shop shop({.store = {.checkpoint_bytes = 2 * kKiB}});
  Caller caller(shop.cluster);
  for (int i = 0; i < 400; ++i) caller.Do(PutFor(fmt::format("{{cart}}{}", i), i % 2 ? 10s : 20s));
  for (Machine* machine : shop.replicas) machine->Kill();
  for (Machine* machine : shop.replicas) machine->Start();

  EXPECT_TRUE(shop.cluster.RunUntil(HoldsRows(201)));
  EXPECT_TRUE(shop.cluster.RunUntil(HoldsRows(1)));
  shop.cluster.RunFor(1s);
  EXPECT_EQ(shop.leader.store().first_deadline(shop.range), storage::kNever);
}

TEST(Expiring, ANodeThatWasGivenACopyKnowsItsDeadlines) {
  Cluster cluster({.nodes = 1, .replicas = 1});
  Caller(cluster).Do(PutFor("cart", 40s));
  Machine& heir = AddPendingNode(cluster);
  ASSERT_THAT(cluster.Change(heir, Join({&heir})), IsAccepted());
  cluster.Settle();
  ASSERT_THAT(cluster.Change(heir, Decommission({&cluster.machine(0)})), IsAccepted());
  cluster.Settle();
  ASSERT_TRUE(HoldsRows(1)(cluster));
  EXPECT_TRUE(cluster.RunUntil(HoldsRows(0), 60s));
}

TEST(Expiring, ALeaderWhoseClockJumpsEndsNothingEarlyAndHandsOver) {
  for (const Duration jump : {kYear, -kYear}) {
    Shop shop;
    Caller caller(shop.cluster, &shop.leader);
    caller.Do(PutFor("cart", 20s));
    shop.leader.SetSkew(jump);
    EXPECT_EQ(caller.Do("get { key: 'cart' }").value(), "v");
    caller.Do(PutFor("{cart}new", 20s));
    ASSERT_EQ(shop.cluster.LeaderOf(shop.range), &shop.leader);

    ASSERT_TRUE(shop.cluster.RunUntil(LedByAnotherThan(shop.leader, shop.range)));
    shop.cluster.RunFor(10s);
    EXPECT_NE(shop.cluster.LeaderOf(shop.range), &shop.leader);
    EXPECT_TRUE(HoldsRows(2)(shop.cluster));

    shop.leader.SetSkew(0s);
    EXPECT_TRUE(shop.cluster.RunUntil(Leads(shop.leader, shop.range)));
    EXPECT_TRUE(shop.cluster.RunUntil(HoldsRows(0), 12s));
  }
}

// ---- Stale reads ----

TEST(StaleReading, AReplicaAnswersAloneButNeverWithAnUncommittedWrite) {
  Shop shop({.nodes = 5, .replicas = 5});
  for (Machine* far : std::span(shop.replicas).subspan(2)) shop.cluster.Isolate(*far);
  const std::string read = "get { key: 'cart' stale: true }";
  EXPECT_EQ(Caller(shop.cluster, &shop.third).Do(read).value(), "pears");

  Caller caller(shop.cluster, &shop.second);
  caller.Begin("put { key: 'cart' value: 'plums' }", [](const v1::Result&) {});
  shop.cluster.RunFor(50ms);
  ASSERT_EQ(shop.second.ValueOnDisk(shop.range, "cart"), "plums");
  EXPECT_EQ(caller.Do(read).code(), v1::Result::NOT_APPLIED);
}

TEST(StaleReading, ManyReadsOfALargeValueAreAnsweredAFewAtATime) {
  Shop shop({.replication = {.queue_bytes = 64 * kKiB}});
  Caller caller(shop.cluster, &shop.leader);
  caller.Do(fmt::format("put {{ key: '{{cart}}big' value: '{}' }}", std::string(30 * kKiB, 'x')));
  int answered = 0;
  shop.leader.Freeze();
  for (int i = 0; i < 30; ++i) {
    caller.Begin("get { key: '{cart}big' stale: true }",
                 [&](const v1::Result& result) { answered += result.code() == v1::Result::OK; });
  }
  shop.leader.Thaw();
  shop.cluster.RunFor(1ms);
  EXPECT_LT(answered, 10);
  EXPECT_TRUE(shop.cluster.RunUntil([&](Cluster&) { return answered == 30; }));
}

// ---- Retries ----

TEST(Retrying, AWriteThatReturnsALargeValueAppliesOnceThoughItsReplyIsLost) {
  Shop shop;
  Caller caller(shop.cluster, &shop.leader);
  caller.Do(fmt::format("put {{ key: '{{cart}}big' value: '{}' }}", std::string(20 * kKiB, 'x')));
  const auto request = Parse<v1::Request>(R"(
      origin { client: 7 number: 1 lowest_awaited: 1 retry: true }
      operations { get { key: '{cart}big' } }
      operations { increment { key: '{cart}n' amount: 1 } })");
  std::vector<v1::Response::Outcome> outcomes;
  for (int attempt = 0; attempt < 2; ++attempt) {
    caller.Submit(v1::Request(request), [&](v1::Response&& r) { outcomes.push_back(r.outcome()); });
    shop.cluster.RunFor(100ms);
  }
  EXPECT_THAT(outcomes, ElementsAre(v1::Response::DONE, v1::Response::STALE_MARK));
  EXPECT_EQ(caller.Do("get { key: '{cart}n' }").value(), "1");
}

TEST(Retrying, AClientThatLetsNoReceiptGoCannotFillTheRange) {
  Shop shop({.replication = {.receipt_bytes = 2 * kKiB}});
  Caller caller(shop.cluster, &shop.leader);
  int done = 0;
  for (int number = 1; number <= 200; ++number) {
    auto request = Parse<v1::Request>("operations { increment { key: '{cart}n' amount: 1 } }");
    *request.mutable_origin() = Parse<v1::Origin>("client: 7 lowest_awaited: 1");
    request.mutable_origin()->set_number(number);
    request.mutable_origin()->set_mark(shop.leader.store().state(shop.range).committed);
    caller.Submit(std::move(request), [&](v1::Response&& r) { done += r.results_size(); });
    shop.cluster.RunFor(10ms);
  }
  EXPECT_EQ(done, 200);
  EXPECT_LT(shop.third.store().state(shop.range).receipts.Encode().ByteSizeLong(), 2 * kKiB);
}

// ---- Polls ----

struct WatchedShop : Shop {
  using Shop::Shop;

  // The changes after the last call, as "KEY=VALUE" or "KEY deleted".
  std::vector<std::string> Poll() {
    const v1::Result result = caller.Do(fmt::format(
        "poll {{ range: {} prefix: '{{cart}}' after: {} wait_ms: 200 }}", Raw(range), seq));
    if (result.code() != v1::Result::OK) return {v1::Result::Code_Name(result.code())};
    seq = result.page().seq();
    std::vector<std::string> changes;
    for (const v1::Item& item : result.page().items()) {
      changes.push_back(item.key().substr(6) + (item.deleted() ? " deleted" : "=" + item.value()));
    }
    return changes;
  }

  void Put(std::string_view key, std::string_view value) {
    caller.Do(fmt::format("put {{ key: '{{cart}}{}' value: '{}' }}", key, value));
  }

  Caller caller{cluster, &third};
  Seq seq = caller.Do(fmt::format("poll {{ range: {} }}", Raw(range))).page().seq();
};

TEST(Polling, ShowsEveryChangeToOneWhoKeepsUpAndTheLatestToOneWhoDoesNot) {
  WatchedShop shop;
  const auto change = [&] {
    shop.Put("a", "1");
    shop.Put("b", "1");
    shop.Put("a", "2");
    shop.caller.Do("remove { key: '{cart}b' }");
  };
  change();
  EXPECT_THAT(shop.Poll(), ElementsAre("a=1", "b=1", "a=2", "b deleted"));
  EXPECT_THAT(shop.Poll(), ElementsAre());

  change();
  shop.leader.Kill();
  EXPECT_THAT(shop.Poll(), ElementsAre("b deleted", "a=2"));
  EXPECT_THAT(shop.Poll(), ElementsAre());
}

TEST(Polling, ASlowWatcherStillHearsOfAKeyThatNeverRests) {
  WatchedShop shop;
  for (int round = 0; round < 12; ++round) {
    shop.caller.Do(fmt::format("poll {{ range: {} }}", Raw(shop.range)));
    shop.Put("hot", std::to_string(round));
    shop.cluster.RunFor(1s);
  }
  const std::vector<std::string> changes = shop.Poll();
  ASSERT_FALSE(changes.empty());
  EXPECT_NE(changes.front(), "hot=0");
  EXPECT_EQ(changes.back(), "hot=11");
}

TEST(Polling, NeverShowsAWriteThatIsLost) {
  WatchedShop shop;
  Caller direct(shop.cluster, &shop.leader);
  std::optional<v1::Result> polled;
  direct.Begin(
      fmt::format("poll {{ range: {} after: {} wait_ms: 300 }}", Raw(shop.range), shop.seq),
      [&](const v1::Result& result) { polled = result; });
  shop.cluster.Isolate(shop.leader);
  direct.Begin("put { key: '{cart}a' value: 'lost' }", [](const v1::Result&) {});
  ASSERT_TRUE(shop.cluster.RunUntil([&](Cluster&) { return polled.has_value(); }));
  ASSERT_EQ(shop.leader.ValueOnDisk(shop.range, "{cart}a"), "lost");
  EXPECT_THAT(polled->page(), Is(fmt::format("seq: {}", shop.seq)));
}

TEST(Polling, DoesNotHoldUpAStop) {
  WatchedShop shop;
  std::optional<v1::Result> polled;
  shop.caller.Begin(
      fmt::format("poll {{ range: {} after: {} wait_ms: 4000 }}", Raw(shop.range), shop.seq),
      [&](const v1::Result& result) { polled = result; });
  shop.cluster.RunFor(10ms);
  shop.third.Stop();
  EXPECT_TRUE(shop.cluster.RunUntil(Exits(shop.third), 1s));
  shop.cluster.RunFor(20ms);
  EXPECT_EQ(polled.value().code(), v1::Result::NOT_APPLIED);
}

// ---- Clearing ----

TEST(Clearing, AWholeRangeGoesOnAReplicaThatMissedItAndWatchersAreToldToListAgain) {
  WatchedShop shop;
  shop.cluster.auditor().compares_rows = false;
  std::string puts;
  for (int i = 0; i < 1100; ++i)
    puts += fmt::format("operations {{ put {{ key: '{{cart}}{}' }} }}", i);
  shop.caller.Do("batch {" + puts + "}");
  shop.cluster.Settle();

  shop.second.Kill();
  shop.caller.Do(fmt::format("clear {{ span {{ range: {} }} }}", Raw(shop.range)));
  shop.Put("after", "v");
  shop.second.Start();
  EXPECT_TRUE(shop.cluster.RunUntil([&](Cluster& cluster) {
    return shop.second.store().readable(shop.range) && HoldsRows(1)(cluster);
  }));
  EXPECT_THAT(shop.Poll(), ElementsAre("TOO_FAR_BEHIND"));
}

}  // namespace
}  // namespace gyre::sim
