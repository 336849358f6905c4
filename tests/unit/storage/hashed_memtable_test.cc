#include "storage/rocks/hashed_memtable.h"

#include <atomic>
#include <thread>

#include <gtest/gtest.h>
#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include "tests/support/temporary_directory.h"
#include "tests/unit/storage/fixtures.h"

namespace gyre::storage {
namespace {

using Listing = std::vector<std::pair<std::string, std::string>>;

class Db {
 public:
  explicit Db(std::shared_ptr<rocksdb::MemTableRepFactory> memtables) {
    rocksdb::Options options;
    options.create_if_missing = true;
    options.allow_concurrent_memtable_write = false;
    options.avoid_flush_during_shutdown = true;
    options.memtable_factory = std::move(memtables);
    rocksdb::DB* db = nullptr;
    GYRE_CHECK(rocksdb::DB::Open(options, directory_.path(), &db).ok());
    db_.reset(db);
  }

  rocksdb::DB* operator->() const { return db_.get(); }

  void Write(rocksdb::WriteBatch& batch) const {
    rocksdb::WriteOptions options;
    options.disableWAL = true;
    GYRE_CHECK(db_->Write(options, &batch).ok());
  }

  std::string Get(const std::string& key, const rocksdb::Snapshot* snapshot) const {
    std::string value;
    return db_->Get(At(snapshot), key, &value).ok() ? value : "absent";
  }

  Listing List(const std::string& from, size_t limit, const rocksdb::Snapshot* snapshot) const {
    const std::unique_ptr<rocksdb::Iterator> rows(db_->NewIterator(At(snapshot)));
    Listing listing;
    for (rows->Seek(from); rows->Valid() && listing.size() < limit; rows->Next()) {
      listing.emplace_back(rows->key().ToString(), rows->value().ToString());
    }
    return listing;
  }

 private:
  static rocksdb::ReadOptions At(const rocksdb::Snapshot* snapshot) {
    rocksdb::ReadOptions options;
    options.snapshot = snapshot;
    return options;
  }

  const TemporaryDirectory directory_;
  std::unique_ptr<rocksdb::DB> db_;
};

TEST(HashedMemtable, AnswersAsTheSkiplistDoes) {
  const Db stock(std::make_shared<rocksdb::SkipListFactory>());
  const Db hashed(NewHashedMemtableFactory(/*memtable_bytes=*/16 * kKiB));  // Few buckets.
  std::mt19937_64 random;
  // One generation is busy enough for several runs, and one key for long chains of versions.
  const auto any_key = [&random] {
    const uint64_t dice = random() % 20;
    if (dice == 0) return RandomBytes(random, random() % 10);
    if (dice == 1) return NumberKey(~uint64_t{0}) + RandomBytes(random, 1);
    if (dice < 6) return NumberKey(3) + "hot";
    return NumberKey(dice < 16 ? 3 : random() % 9) + std::to_string(random() % 1000);
  };

  std::vector<std::pair<const rocksdb::Snapshot*, const rocksdb::Snapshot*>> snapshots = {{}};
  for (int round = 1; round <= 300; ++round) {
    rocksdb::WriteBatch batch;
    for (int i = 0; i < 60; ++i) {
      const std::string key = any_key();
      const bool deletes = random() % 4 == 0;
      ASSERT_TRUE((deletes ? batch.Delete(key) : batch.Put(key, RandomBytes(random, 4))).ok());
    }
    if (round % 70 == 0) {
      ASSERT_TRUE(batch.DeleteRange(NumberKey(round / 70), NumberKey(round / 70 + 1)).ok());
    }
    stock.Write(batch);
    hashed.Write(batch);
    if (round % 40 == 0) snapshots.emplace_back(stock->GetSnapshot(), hashed->GetSnapshot());
    if (round == 200) {
      ASSERT_TRUE(hashed->Flush({}).ok());
    }

    const auto [stock_at, hashed_at] = snapshots[random() % snapshots.size()];
    for (int i = 0; i < 10; ++i) {
      const std::string key = any_key();
      ASSERT_EQ(hashed.Get(key, hashed_at), stock.Get(key, stock_at)) << round;
    }
    const std::string from = round % 25 == 0 ? "" : any_key();
    const size_t limit = from.empty() ? SIZE_MAX : 20;
    ASSERT_TRUE(hashed.List(from, limit, hashed_at) == stock.List(from, limit, stock_at)) << round;
  }

  for (const auto& [stock_at, hashed_at] : snapshots) {
    stock->ReleaseSnapshot(stock_at);
    hashed->ReleaseSnapshot(hashed_at);
  }
}

TEST(HashedMemtable, AReaderSeesWholeBatchesWhileTheWriterGoesOn) {
  constexpr uint64_t kBatches = 400;
  constexpr uint64_t kKeys = 60;
  const Db db(NewHashedMemtableFactory(64 * kKiB));
  const auto key_of = [](uint64_t i) { return NumberKey(i % 3) + NumberKey(i); };

  std::atomic<uint64_t> written = 0;
  std::atomic<uint64_t> reads = 0;
  const std::jthread writer([&] {
    for (uint64_t number = 1; number <= kBatches; ++number) {
      // However the threads are scheduled, their work interleaves.
      while (reads < number / 4) std::this_thread::yield();
      rocksdb::WriteBatch batch;
      for (uint64_t i = 0; i < kKeys; ++i) GYRE_CHECK(batch.Put(key_of(i), NumberKey(number)).ok());
      db.Write(batch);
      written = number;
    }
  });

  for (uint64_t at_least = 0; at_least < kBatches; ++reads) {
    at_least = written;
    if (at_least == 0) continue;
    const rocksdb::Snapshot* snapshot = db->GetSnapshot();
    const std::string number = db.Get(key_of(reads % kKeys), snapshot);
    EXPECT_GE(LeadingNumber(number), at_least);
    const Listing listing = db.List("", SIZE_MAX, snapshot);
    EXPECT_EQ(listing.size(), kKeys);
    for (const auto& [key, value] : listing) EXPECT_EQ(value, number);
    db->ReleaseSnapshot(snapshot);
  }
}

}  // namespace
}  // namespace gyre::storage
