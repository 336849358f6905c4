// Drives a store and a plain model of it with the same random calls, through crashes.

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include <gtest/gtest.h>

#include "storage/rocks/data_directory.h"
#include "tests/support/memory_engine.h"
#include "tests/support/temporary_directory.h"
#include "tests/unit/storage/fixtures.h"

namespace gyre::storage {
namespace {

constexpr size_t kRanges = 4;

struct ModelRange {
  struct Change {
    Seq from;
    Seq to;
    RowMap rows;
  };

  // The keys changed since the range was last at or below `after`. Nothing if that was before its
  // history begins.
  std::optional<std::set<std::string>> KeysSince(Seq after) const {
    std::set<std::string> keys;
    Seq reached = state.position.seq;
    for (auto change = history.rbegin(); change != history.rend() && reached > after; ++change) {
      for (const auto& [key, value] : change->rows) keys.insert(key);
      reached = change->from;
    }
    return reached <= after ? std::optional(keys) : std::nullopt;
  }

  bool EverChangedAfter(Seq after, const std::string& key) const {
    return std::ranges::any_of(history, [&](const Change& change) {
      return change.to > after && change.rows.contains(key);
    });
  }

  RangeState state;
  RowMap rows;
  Seq copied_at = 0;
  std::vector<Change> history;  // Since then.
  std::optional<RowMap> staged;
  std::optional<std::string> staged_up_to;
  bool moved = false;    // In the open batch.
  bool touched = false;  // Likewise.
  Seq durable_committed = 0;
};

struct Model {
  std::array<ModelRange, kRanges> ranges;
  std::optional<std::string> record;
  BatchNumber batch = 0;
};

void Overlay(RowMap& rows, const RowMap& changes) {
  for (const auto& [key, value] : changes) {
    rows[key] = value;
    if (value.empty()) rows.erase(key);
  }
}

class Exercise {
 public:
  // `restart` returns the engine after a crash. It is given the batch that was cut short, if any.
  using Restart = std::function<Engine&(const Batch* unwritten)>;

  Exercise(uint64_t seed, size_t copied_value_bytes, Restart restart)
      : random_(seed),
        trims_(seed % 2 == 0),
        options_{.journal_bytes = trims_ ? Below(2000) : kGiB,
                 .checkpoint_bytes = Below(1000),
                 .cache_bytes = Below(4000)},
        copied_value_bytes_(copied_value_bytes),
        restart_(std::move(restart)),
        engine_(&restart_(nullptr)),
        store_(OpenStore(*engine_, options_)) {}

  void Run(int steps) {
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      const auto id = static_cast<RangeId>(Below(kRanges));
      Change(id, model_.ranges[Raw(id)]);
      if (Below(3) == 0) AdvanceDisk();
      if (Below(100) == 0) Crash();
      Check(static_cast<RangeId>(Below(kRanges)));
      if (Below(8) == 0) CheckSearch();
    }
    Crash();
    while (batch_ != nullptr || store_->latest_batch() > store_->synced_batch()) AdvanceDisk();

    // Nothing is left of erased ranges, replaced rows or unfinished copies.
    size_t rows = 0;
    for (const ModelRange& range : model_.ranges) rows += range.rows.size();
    EXPECT_EQ(Drain(*engine_->Scan({"", "\xff"})).size(), rows);
  }

 private:
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  Ballot AnyBallot() { return {Epoch{Below(2)}, Below(3), NodeId{Below(2)}}; }

  std::string AnyKey() {
    constexpr std::string_view kBytes("\0a\xff", 3);
    std::string key;
    for (uint64_t size = Below(4); size > 0; --size) key += kBytes[Below(kBytes.size())];
    return key;
  }

  RowMap AnyChanges() {
    RowMap rows;
    for (uint64_t count = Below(4); count > 0; --count) {
      rows[AnyKey()] = RandomBytes(random_, Below(4));
    }
    return rows;
  }

  v1::Entry AnyEntry(Seq seq) {
    v1::Entry entry;
    entry.set_seq(seq);
    if (Below(8) == 0) entry.set_evicted(1 + Below(3));
    v1::Receipt& receipt = *entry.mutable_receipt();
    receipt.set_client(1 + Below(3));
    receipt.set_lowest_awaited(1 + seq / 2 + Below(3));
    receipt.set_number(receipt.lowest_awaited() + Below(3));
    receipt.set_seq(seq);
    receipt.set_results(std::to_string(seq));
    return entry;
  }

  Receipts AnyReceipts() {
    Receipts receipts;
    for (uint64_t count = Below(3); count > 0; --count) receipts.Apply(AnyEntry(1 + Below(9)));
    return receipts;
  }

  void Change(RangeId id, ModelRange& range) {
    RangeState& state = range.state;
    const uint64_t dice = Below(100);
    if (dice < 50) {
      const RowMap rows = AnyChanges();
      v1::Entry entry = AnyEntry(state.position.seq + 1);
      *entry.mutable_rows() = ToRows(rows);
      store_->Apply(id, entry);
      state.receipts.Apply(entry);
      Move(range, {state.position.ballot, entry.seq()}, rows);
    } else if (dice < 55) {
      store_->Promise(id, state.promised = AnyBallot());
      range.touched = true;
    } else if (dice < 60) {
      Move(range, {AnyBallot(), state.position.seq}, {});
      store_->Stamp(id, state.position.ballot);
    } else if (dice < 66) {
      const Seq seq = Below(state.position.seq + 1);
      store_->Commit(id, seq);
      state.committed = std::max(state.committed, seq);
    } else if (dice < 72) {
      const RowMap rows = AnyChanges();
      Move(range, {AnyBallot(), std::max<Seq>(state.position.seq + Below(9), 4) - 4}, rows);
      store_->InstallChanges(id, state.position, ToRows(rows), state.receipts = AnyReceipts());
    } else if (dice < 73) {
      store_->Erase(id);
      range = {.touched = true};
      if (sealed_) sealed_->ranges[Raw(id)].moved = false;
    } else if (dice < 75) {
      store_->WriteRecord("note", *(model_.record = RandomBytes(random_, Below(3))));
    } else {
      Copy(id, range);
    }
  }

  static void Move(ModelRange& range, Position position, const RowMap& rows) {
    range.history.push_back({range.state.position.seq, position.seq, rows});
    Overlay(range.rows, rows);
    range.state.position = position;
    range.moved = range.touched = true;
  }

  void Copy(RangeId id, ModelRange& range) {
    const uint64_t dice = Below(20);
    if (!range.staged || dice == 0) {
      store_->BeginCopy(id);
      range.staged.emplace();
      range.staged_up_to.reset();
    } else if (dice == 1) {
      store_->AbandonCopy(id);
      range.staged.reset();
    } else if (dice < 10) {
      RowMap rows;
      for (const auto& [key, value] : AnyChanges()) {
        if (key <= range.staged_up_to) continue;
        rows[key] = RandomBytes(random_, 1 + Below(copied_value_bytes_));
        range.staged_up_to = key;
      }
      store_->ExtendCopy(id, ToRows(rows));
      Overlay(*range.staged, rows);
    } else if (dice < 16) {
      for (const v1::Row& row : ToRows(AnyChanges())) {
        if (row.key() > range.staged_up_to) continue;
        store_->PatchCopy(id, row);
        Overlay(*range.staged, {{row.key(), row.stored()}});
      }
    } else {
      Move(range, {AnyBallot(), Below(30)}, {});
      store_->InstallCopy(id, range.state.position, range.state.receipts = AnyReceipts());
      EXPECT_FALSE(store_->readable(id));
      range.rows = *std::exchange(range.staged, std::nullopt);
      range.copied_at = range.state.position.seq;
      range.history.clear();
    }
  }

  // Seals, writes or reports one batch, so that other calls fall between these steps.
  void AdvanceDisk() {
    if (batch_ == nullptr) return Seal();
    EXPECT_EQ(store_->Seal(), nullptr);
    if (durable_.batch < sealed_->batch) {
      ASSERT_TRUE(engine_->Write(*batch_).ok());
      durable_ = *sealed_;
      return;
    }

    std::map<size_t, Position> reported;
    for (const auto& [range, position] : store_->OnSynced()) reported[Raw(range)] = position;
    std::map<size_t, Position> moved;
    for (size_t i = 0; i < kRanges; ++i) {
      if (sealed_->ranges[i].moved) moved[i] = sealed_->ranges[i].state.position;
    }
    EXPECT_TRUE(reported == moved);
    EXPECT_EQ(store_->synced_batch(), sealed_->batch);
    batch_ = nullptr;
    sealed_.reset();
  }

  void Seal() {
    const BatchNumber latest = store_->latest_batch();
    batch_ = store_->Seal();
    if (batch_ != nullptr) ++model_.batch;
    EXPECT_EQ(latest, model_.batch);
    if (batch_ == nullptr) return;

    for (ModelRange& range : model_.ranges) {
      if (std::exchange(range.touched, false)) range.durable_committed = range.state.committed;
    }
    sealed_ = model_;
    for (ModelRange& range : model_.ranges) range.moved = false;
  }

  void Crash() {
    held_cursor_.reset();
    engine_ = &restart_(sealed_ && durable_.batch < sealed_->batch ? batch_ : nullptr);
    store_ = OpenStore(*engine_, options_);
    batch_ = nullptr;
    sealed_.reset();

    model_ = durable_;
    EXPECT_EQ(store_->synced_batch(), model_.batch);
    for (size_t i = 0; i < kRanges; ++i) {
      ModelRange& range = model_.ranges[i];
      const Seq committed = store_->state(static_cast<RangeId>(i)).committed;
      EXPECT_GE(committed, range.durable_committed);
      EXPECT_LE(committed, range.state.committed);
      range.state.committed = committed;
      range.staged.reset();
      range.moved = false;
      EXPECT_TRUE(store_->readable(static_cast<RangeId>(i)));
      Check(static_cast<RangeId>(i));
    }
  }

  void Check(RangeId id) {
    const ModelRange& range = model_.ranges[Raw(id)];
    const RangeState& state = store_->state(id);
    EXPECT_TRUE(state.promised == range.state.promised);
    EXPECT_TRUE(state.position == range.state.position);
    EXPECT_EQ(state.committed, range.state.committed);
    EXPECT_EQ(state.receipts.Encode().SerializeAsString(),
              range.state.receipts.Encode().SerializeAsString());
    EXPECT_EQ(store_->ReadRecord("note"), model_.record);
    if (!store_->readable(id)) return;

    for (int reads = 0; reads < 3; ++reads) {
      const std::string key = AnyKey();
      EXPECT_EQ(store_->Read(id, key), range.rows.contains(key) ? range.rows.at(key) : "");
    }
    // A cursor is read only later, to show that it keeps to the moment when it was made.
    if (held_cursor_ != nullptr && Below(3) != 0) return;
    if (held_cursor_ != nullptr) {
      EXPECT_EQ(Drain(*held_cursor_), held_rows_);
    }
    const std::string from = AnyKey();
    held_cursor_ = store_->Scan(id, from);
    held_rows_ = RowMap(range.rows.lower_bound(from), range.rows.end());
  }

  void CheckSearch() {
    std::vector<JournalSearch::Query> queries;
    for (int count = 0; count < 6; ++count) {
      const size_t index = Below(kRanges);
      const Seq seq = model_.ranges[index].state.position.seq;
      queries.push_back({static_cast<RangeId>(index), seq - Below(std::min<Seq>(seq, 12) + 1)});
    }
    const Model then = model_;
    const auto search = store_->SearchJournal(queries);
    while (!search->Advance(Below(200))) {
      const auto id = static_cast<RangeId>(Below(kRanges));
      Change(id, model_.ranges[Raw(id)]);
      AdvanceDisk();
    }

    for (size_t i = 0; i < queries.size(); ++i) {
      const ModelRange& range = then.ranges[Raw(queries[i].range)];
      const Seq after = queries[i].after;
      const auto found = search->Take(i);
      if (!found) {
        EXPECT_TRUE(after < range.state.position.seq && (trims_ || after < range.copied_at));
        continue;
      }
      const auto needed = range.KeysSince(after);
      ASSERT_TRUE(needed);
      EXPECT_EQ(std::ranges::adjacent_find(*found, std::greater_equal()), found->end());
      EXPECT_TRUE(std::ranges::includes(*found, *needed));
      for (const std::string& key : *found) EXPECT_TRUE(range.EverChangedAfter(after, key));
    }
  }

  std::mt19937_64 random_;
  const bool trims_;
  const StoreOptions options_;
  const size_t copied_value_bytes_;
  const Restart restart_;
  Engine* engine_;
  std::unique_ptr<Store> store_;
  const Batch* batch_ = nullptr;

  Model model_;
  std::optional<Model> sealed_;
  Model durable_;
  std::unique_ptr<Cursor> held_cursor_;
  RowMap held_rows_;
};

TEST(StoreModel, HoldsInMemory) {
  for (uint64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    MemoryEngine engine;
    Exercise(seed, /*copied_value_bytes=*/4, [&](const Batch* unwritten) -> Engine& {
      if (unwritten != nullptr) engine.WriteOnlyRuns(*unwritten);
      return engine;
    }).Run(500);
  }
}

TEST(StoreModel, HoldsOnRocksDb) {
  for (uint64_t seed = 0; seed < 2 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const TemporaryDirectory directory;
    std::unique_ptr<Engine> engine;
    // Copies are sometimes large enough to be ingested, and memtables are small enough to fill.
    Exercise(seed, /*copied_value_bytes=*/300 * kKiB, [&](const Batch*) -> Engine& {
      engine.reset();
      engine = *OpenDataDirectory(directory.path(), {.memory_bytes = 4 * kMiB});
      return *engine;
    }).Run(600);
  }
}

}  // namespace
}  // namespace gyre::storage
