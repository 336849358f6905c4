#include "storage/store.h"

#include <map>
#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "storage/value_cache.h"
#include "tests/support/memory_engine.h"
#include "tests/unit/storage/fixtures.h"

namespace gyre::storage {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

constexpr RangeId kRange{7};
constexpr RangeId kOther{8};

v1::Entry Served(uint64_t client, uint64_t number, uint64_t lowest_awaited, Seq seq) {
  v1::Entry entry;
  entry.set_seq(seq);
  entry.mutable_receipt()->set_client(client);
  entry.mutable_receipt()->set_number(number);
  entry.mutable_receipt()->set_lowest_awaited(lowest_awaited);
  entry.mutable_receipt()->set_seq(seq);
  return entry;
}

TEST(Receipts, AreKeptUntilTheirClientAwaitsThemNoLonger) {
  Receipts receipts;
  receipts.Apply(Served(/*client=*/5, /*number=*/2, /*lowest_awaited=*/1, /*seq=*/10));
  receipts.Apply(Served(5, 1, 1, 11));
  ASSERT_NE(receipts.Find(5, 1), nullptr);
  EXPECT_EQ(receipts.Find(5, 1)->seq, 11);

  receipts.Apply(Served(5, 4, 2, 12));
  EXPECT_EQ(receipts.Find(5, 1), nullptr);
  EXPECT_EQ(receipts.Find(5, 3), nullptr);
  ASSERT_NE(receipts.Find(5, 2), nullptr);
  EXPECT_EQ(receipts.Find(5, 2)->seq, 10);

  // A request that was slow to arrive does not lower the mark again.
  receipts.Apply(Served(5, 3, 1, 13));
  EXPECT_EQ(receipts.LowestAwaited(5), 2);
  EXPECT_EQ(receipts.LowestAwaited(6), 0);
}

TEST(Receipts, EvictingTheLeastRecentClientRaisesForgottenAlsoAfterEncoding) {
  Receipts original;
  original.Apply(Served(1, 1, 1, 10));
  original.Apply(Served(2, 2, 1, 11));
  original.Apply(Served(2, 1, 1, 12));
  original.Apply(Served(1, 2, 2, 13));

  for (Receipts receipts : {original, Receipts(original.Encode())}) {
    ASSERT_EQ(receipts.LeastRecentClient(), 2);
    v1::Entry entry = Served(3, 1, 1, 14);
    entry.set_evicted(2);
    receipts.Apply(entry);
    EXPECT_EQ(receipts.forgotten(), 12);
    EXPECT_EQ(receipts.client_count(), 2);
    EXPECT_EQ(receipts.Find(2, 2), nullptr);
    EXPECT_EQ(receipts.LowestAwaited(1), 2);
  }
}

TEST(ValueCache, DropsTheOldestButKeepsWhatIsReadAgain) {
  ValueCache cache(4 * kKiB);
  cache.Insert("hot", "value");
  for (int i = 0; i < 1000; ++i) {
    cache.Insert(std::to_string(i), "cold");
    ASSERT_THAT(cache.Find("hot"), Optional(std::string_view("value")));
  }
  EXPECT_EQ(cache.Find("0"), std::nullopt);

  cache.Update("hot", std::string(kKiB, 'x'));  // Too large to keep.
  EXPECT_EQ(cache.Find("hot"), std::nullopt);
}

TEST(ValueCache, NeverReturnsAnythingButTheLastWrite) {
  std::mt19937 random(1);
  for (const size_t capacity : {size_t{0}, kKiB, 16 * kKiB}) {
    ValueCache cache(capacity);
    std::map<std::string, std::string> written;
    size_t hits = 0;
    for (int step = 0; step < 100'000; ++step) {
      const std::string key = std::to_string(random() % 300);
      if (const std::optional<std::string_view> found = cache.Find(key)) {
        ASSERT_EQ(*found, written.at(key));
        ++hits;
      }
      const std::string& value = written[key] = std::string(random() % 4 * 40, 'a' + step % 26);
      random() % 2 == 0 ? cache.Insert(key, value) : cache.Update(key, value);
    }
    EXPECT_EQ(hits > 0, capacity > 0);
  }
}

TEST(Store, WritesAKeyOncePerBatch) {
  MemoryEngine engine;
  const auto store = OpenStore(engine);
  for (const char* value : {"1", "2", "3"}) Write(*store, kRange, {{"counter", value}});

  const Batch& batch = *store->Seal();
  ASSERT_EQ(batch.writes.size(), 1);
  EXPECT_EQ(batch.writes[0].value, "3");
  EXPECT_GT(store->backlog_bytes(), 0);

  ASSERT_TRUE(engine.Write(batch).ok());
  store->OnSynced();
  EXPECT_EQ(store->backlog_bytes(), 0);
}

TEST(Store, DeletesNothingForARangeThatNeverHeldRows) {
  MemoryEngine engine;
  const auto store = OpenStore(engine);
  store->Promise(kRange, {.round = 1});
  store->Erase(kRange);
  store->BeginCopy(kOther);
  store->InstallCopy(kOther, {}, {});
  EXPECT_THAT(store->Seal()->erasures, IsEmpty());
}

TEST(Store, ACommitAloneCostsNoDiskBatch) {
  MemoryEngine engine;
  const auto store = OpenStore(engine);
  Write(*store, kRange, {{"cart", "pears"}});
  Sync(*store, engine);
  store->Commit(kRange, 1);
  EXPECT_EQ(store->Seal(), nullptr);
}

TEST(Store, ACopyThatACrashCutShortNeverMixesWithTheNext) {
  MemoryEngine engine;
  auto store = OpenStore(engine);
  store->BeginCopy(kRange);
  store->ExtendCopy(kRange, ToRows({{"deleted since", "old"}}));
  engine.WriteOnlyRuns(*store->Seal());
  ASSERT_EQ(engine.usage().keys, 1);

  store = OpenStore(engine);
  store->BeginCopy(kRange);
  store->ExtendCopy(kRange, ToRows({{"kept", "new"}}));
  store->InstallCopy(kRange, {.seq = 9}, {});
  Sync(*store, engine);
  EXPECT_EQ(Drain(*store->Scan(kRange, "")), (RowMap{{"kept", "new"}}));
  EXPECT_EQ(engine.usage().keys, 1);
}

TEST(Journal, NamesExactlyTheKeysChangedAfterASeq) {
  MemoryEngine engine;
  const auto store = OpenStore(engine);
  Write(*store, kRange, {{"a", "1"}});
  Write(*store, kRange, {{"d", "2"}});
  Write(*store, kOther, {{"elsewhere", "1"}});
  Sync(*store, engine);
  Write(*store, kRange, {{"c", "3"}, {"d", ""}});
  ASSERT_NE(store->Seal(), nullptr);
  Write(*store, kRange, {{"b", "4"}});

  // One batch is on disk, one in flight and one open.
  EXPECT_THAT(ChangedKeys(*store, kRange, 1), Optional(ElementsAre("b", "c", "d")));
  EXPECT_THAT(ChangedKeys(*store, kRange, 3), Optional(ElementsAre("b")));
  EXPECT_THAT(ChangedKeys(*store, kRange, 4), Optional(IsEmpty()));
}

TEST(Journal, KeepsAboutItsBudgetAndSaysWhatItHasLost) {
  constexpr StoreOptions kOptions{.journal_bytes = 4 * kKiB, .checkpoint_bytes = 512};
  MemoryEngine engine;
  auto store = OpenStore(engine, kOptions);
  Write(*store, kOther, {{"quiet", "1"}});
  for (int i = 0; i < 1000; ++i) {
    Write(*store, kRange, {{"busy", "1"}});
    Sync(*store, engine);
    if (i % 7 == 0) store = OpenStore(engine, kOptions);
  }

  EXPECT_NEAR(engine.journal_bytes(), kOptions.journal_bytes, 2 * kOptions.checkpoint_bytes);
  EXPECT_THAT(ChangedKeys(*store, kRange, 950), Optional(ElementsAre("busy")));
  EXPECT_EQ(ChangedKeys(*store, kRange, 10), std::nullopt);
  // A range that has not changed since needs no journal at all.
  EXPECT_THAT(ChangedKeys(*store, kOther, 1), Optional(IsEmpty()));
  EXPECT_EQ(ChangedKeys(*store, kOther, 0), std::nullopt);
}

TEST(Journal, ARowThatCannotBeDecodedStopsTheStart) {
  MemoryEngine engine;
  ASSERT_TRUE(engine.Write({.number = 1, .journal_row = "\xff"}).ok());
  EXPECT_THAT(Store::Open(engine, {}).status().ToString(), HasSubstr("gyre replace"));
}

}  // namespace
}  // namespace gyre::storage
