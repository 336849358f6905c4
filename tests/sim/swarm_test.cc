// Whole clusters under random settings, load, faults and changes of the ring, one for each seed.

#include <gmock/gmock.h>

#include "tests/sim/harness/application.h"
#include "tests/sim/harness/cluster.h"
#include "tests/sim/harness/load.h"
#include "tests/sim/harness/nemesis.h"

namespace gyre::sim {
namespace {

constexpr uint64_t kUsualSeeds = 300;
constexpr int kMostFailures = 10;

storage::StoreOptions InventStoreOptions(Random& random) {
  return {.journal_bytes = random.OneOf<size_t>({1, 500, 4 * kKiB, kMiB}),
          .checkpoint_bytes = random.OneOf<size_t>({1, 300, 4 * kKiB, kMiB}),
          .cache_bytes = random.OneOf<size_t>({0, 500, kMiB})};
}

Settings InventSettings(uint64_t seed, Random& random) {
  Settings settings{.nodes = random.OneOf({1, 2, 3, 3, 3, 3, 4, 4, 5, 5, 6, 7}),
                    .replicas = random.OneOf<uint32_t>({1, 2, 3, 3, 3, 3, 4, 5}),
                    .vnodes = random.OneOf<uint32_t>({2, 2, 4, 8}),
                    .zones = random.OneOf({1, 1, 2, 3}),
                    .seed = seed};
  settings.replication = {
      .silence = random.OneOf<Duration>({300ms, 500ms, 1s}),
      .settling = random.OneOf<Duration>({50ms, 200ms, 1s}),
      .probation = random.OneOf<Duration>({200ms, 1s}),
      .disk_stall = random.OneOf<Duration>({100ms, 400ms}),
      .clients_per_range = random.OneOf<size_t>({1, 2, 4, 256}),
      .receipt_bytes = random.OneOf<size_t>({2 * kKiB, 8 * kMiB}),
      .part_bytes = random.OneOf<size_t>({1, 1100, 3 * kKiB, kMiB}),
      .queue_bytes = random.OneOf<size_t>({2 * kKiB, 8 * kKiB, 24 * kKiB, kMiB, kMiB})};
  settings.store = InventStoreOptions(random);
  settings.hardware = {.fsync = random.OneOf<Duration>({200us, 2ms, 10ms, 25ms}),
                       .turn = random.OneOf<Duration>({0us, 200us, 3ms})};
  settings.weather.latency = random.OneOf<Duration>({100us, 1ms, 5ms});
  return settings;
}

LoadOptions InventLoad(Random& random) {
  return {.clients = random.Between(2, 5),
          .ranges = random.OneOf({0, 1, 1, 2}),
          .keys_per_range = random.OneOf({1, 2, 4, 8}),
          .padding = random.OneOf<size_t>({0, 0, 300}),
          .pause = random.OneOf<Duration>({40ms, 150ms, 300ms}),
          .client = {.timeout = random.OneOf<Duration>({300ms, 2s}),
                     .patience = random.OneOf<Duration>({30ms, 300ms}),
                     .mishaps = random.OneOf({0, 3, 15})}};
}

// Every member must now answer for every range, and the checker gets to see what each key holds.
void ExpectProgress(Cluster& cluster, const Load& load) {
  Client& client = cluster.NewClient({.retries = true});
  std::vector<Client::CallPtr> calls;
  for (const std::string& key : load.keys()) calls.push_back(client.Begin(Get(key)));
  // Reads also give the client a mark, without which a retry could end as unknown.
  const size_t ranges = cluster.ring().range_count();
  for (size_t range = 0; range < ranges; ++range) {
    calls.push_back(client.Begin(Get(cluster.KeyIn(static_cast<RangeId>(range)))));
  }
  for (const Client::CallPtr& call : calls) client.Await(call);
  for (const v1::Member& member : cluster.ring().members()) {
    client.options.via = &cluster.MachineOf(NodeId{member.id()});
    for (size_t range = 0; range < ranges; ++range) {
      calls.push_back(client.Begin(Increment(cluster.KeyIn(static_cast<RangeId>(range)))));
    }
  }
  for (const Client::CallPtr& call : calls) {
    if (client.Await(call).outcome == checker::Outcome::kAnswered) continue;
    cluster.world().Fail(
        fmt::format("no progress: {} {}", Describe(call->operation()), call->reason));
  }
}

struct Summary {
  Tally tally;
  uint64_t fingerprint;
};

Summary RunSeed(uint64_t seed) {
  Random random(~seed);
  Cluster cluster(InventSettings(seed, random));
  // Some come back from their first restart with another journal than their peers have.
  for (Machine* machine : cluster.machines()) {
    if (random.OneIn(3)) machine->store_options = InventStoreOptions(random);
  }
  // Smaller queues have no room for a watch's polls.
  std::optional<Application> application;
  if (cluster.machine(0).options.replication.queue_bytes > 8 * kKiB && random.OneIn(3)) {
    application.emplace(cluster);
  }
  Load load(cluster, InventLoad(random));
  Nemesis nemesis(cluster, load);
  cluster.RunFor(random.OneOf<Duration>({2s, 4s, 7s}));

  nemesis.Stop();
  load.Stop();
  if (application) application->StopWriting();
  if (cluster.Settle()) ExpectProgress(cluster, load);
  if (application) application->Finish();
  cluster.Settle();
  return {cluster.world().tally(), cluster.world().fingerprint()};
}

TEST(Swarm, KeepsEveryPromise) {
  const uint64_t seeds = SeedCount(kUsualSeeds);
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  Tally total;
  for (uint64_t seed = FirstSeed(); seed < FirstSeed() + seeds; ++seed) {
    for (const auto& [what, count] : RunSeed(seed).tally) total[what] += count;
    if (result.total_part_count() >= kMostFailures) return;
  }

  fmt::print("In {} seeds from {}:\n", seeds, FirstSeed());
  for (const auto& [what, count] : total) fmt::print("{:10} {}\n", count, what);
  if (seeds < kUsualSeeds) return;

  // Passing means little unless the dangers arose.
  for (const char* danger : {"ambushes",
                             "attempts that outlived their request",
                             "ballots outbid",
                             "catch-ups from changed keys",
                             "catch-ups in several parts",
                             "catch-ups of a divergent replica",
                             "changes cancelled in Copying",
                             "changes cancelled in Joint",
                             "changes done: decommission",
                             "changes done: join",
                             "changes done: remove",
                             "changes done: replace",
                             "changes done: reweight",
                             "changes done: set-replicas",
                             "changes watched",
                             "clean stops",
                             "crashes of all nodes at once",
                             "crashes that kept an unacknowledged batch",
                             "crashes that lost a batch",
                             "evictions replicated",
                             "followers out of step",
                             "freezes",
                             "handovers announced",
                             "keys seen to expire",
                             "requests of unknown outcome",
                             "requests relayed",
                             "retries that came after an eviction",
                             "scans that went on after an error",
                             "stalled disks",
                             "takeovers",
                             "watches resumed",
                             "watches that had to list again",
                             "whole copies over an old state",
                             "whole copies to a new replica",
                             "writes retried"}) {
    EXPECT_GT(total[danger], 0) << "there were no " << danger;
  }
  EXPECT_GT(total["requests answered"], 2 * total["requests of unknown outcome"]);
}

TEST(Swarm, ASeedReplaysExactly) {
  for (uint64_t seed = FirstSeed(); seed < FirstSeed() + 10; ++seed) {
    const Summary first = RunSeed(seed);
    const Summary again = RunSeed(seed);
    EXPECT_EQ(again.fingerprint, first.fingerprint) << "seed " << seed;
    EXPECT_EQ(again.tally, first.tally) << "seed " << seed;
  }
}

}  // namespace
}  // namespace gyre::sim
