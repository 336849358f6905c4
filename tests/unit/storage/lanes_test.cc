// Several stores share one data directory.

#include <deque>
#include <random>

#include <gtest/gtest.h>

#include "tests/support/memory_engine.h"
#include "tests/unit/storage/fixtures.h"

namespace gyre::storage {
namespace {

constexpr StoreOptions kTinyJournal = {.journal_bytes = 2000, .checkpoint_bytes = 300};

TEST(Lanes, ACrashKeepsEverySyncedWriteWhateverTheirNumberAtTheNextStart) {
  constexpr size_t kRanges = 8;
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    MemoryEngine engine;
    std::vector<Seq> synced(kRanges);

    for (int start = 0; start < 6; ++start) {
      const auto stores = Store::OpenLanes(engine, kTinyJournal, 1 << random() % 3).value();
      const auto store_of = [&](size_t range) -> Store& { return *stores[range % stores.size()]; };
      for (size_t range = 0; range < kRanges; ++range) {
        const auto id = static_cast<RangeId>(range);
        ASSERT_EQ(store_of(range).state(id).position.seq, synced[range]);
        ASSERT_EQ(store_of(range).Read(id, "seq"),
                  synced[range] == 0 ? "" : NumberKey(synced[range]));
      }

      // Some ranges rest for the whole start, so that only a checkpoint keeps their state.
      const size_t busy = 1 + random() % kRanges;
      std::deque<std::pair<Store*, const Batch*>> sealed;
      for (int step = 0; step < 300; ++step) {
        const auto id = static_cast<RangeId>(random() % busy);
        Store& writer = store_of(Raw(id));
        Write(writer, id, {{"seq", NumberKey(writer.state(id).position.seq + 1)}});

        Store& sealer = store_of(random());
        if (const Batch* batch = sealer.Seal()) sealed.emplace_back(&sealer, batch);
        if (sealed.empty() || random() % 3 == 0) continue;
        ASSERT_TRUE(engine.Write(*sealed.front().second).ok());
        for (const auto& [range, position] : sealed.front().first->OnSynced()) {
          synced[Raw(range)] = position.seq;
        }
        sealed.pop_front();
      }
    }
    std::string row;
    EXPECT_FALSE(engine.ReadJournal(1, row)) << "the journal was never trimmed";
  }
}

TEST(Lanes, AnIdleOneDoesNotKeepTheJournalFromBeingTrimmed) {
  MemoryEngine engine;
  const auto stores = Store::OpenLanes(engine, kTinyJournal, 2).value();
  Write(*stores[1], RangeId{1}, {{"once", "and never again"}});
  for (int round = 0; round < 1000; ++round) {
    Write(*stores[0], RangeId{0}, {{"often", NumberKey(round)}});
    for (const std::unique_ptr<Store>& store : stores) Sync(*store, engine);
  }
  EXPECT_LT(engine.journal_bytes(), 2 * kTinyJournal.journal_bytes);
  EXPECT_EQ(OpenStore(engine)->state(RangeId{1}).position.seq, 1);
}

}  // namespace
}  // namespace gyre::storage
