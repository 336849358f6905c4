#include "storage/rocks/hashed_memtable.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <limits>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/hash/hash.h>
#include <rocksdb/version.h>

#include "base/check.h"
#include "storage/keys.h"

namespace gyre::storage {
namespace {

using rocksdb::MemTableRep;
using rocksdb::Slice;

// A key and one version of its value, as RocksDB encodes them.
using Entry = const char*;
using Entries = std::vector<Entry>;

// The installed headers only declare LookupKey, Arena and Allocator. All that this file assumes
// about them is in the next two functions. To allow another version, run the tests with it.
constexpr bool kLayoutsAreKnown = ROCKSDB_MAJOR == 7 && ROCKSDB_MINOR == 8;

// A LookupKey's first member points to its key, encoded as in an entry.
Entry EntryOf(const rocksdb::LookupKey& key) { return *reinterpret_cast<const Entry*>(&key); }

// An Arena's only base is Allocator.
rocksdb::Allocator* AllocatorOf(rocksdb::Arena* arena) {
  return reinterpret_cast<rocksdb::Allocator*>(arena);
}

// The writer sorts a generation's entries in runs, and a reader has to sort only what is left over.
// Runs start short, since a scan's first page seeks in every range, and grow so that they stay few.
constexpr size_t kFirstRunEntries = 64;
constexpr size_t kLongestRunEntries = 2048;
constexpr size_t kMemtableBytesPerBucket = 256;
// Its share of the buckets, and its place on a shelf with room to grow.
constexpr size_t kEntryOverhead = 16;

// One generation's entries.
struct Shelf {
  std::vector<std::shared_ptr<const Entries>> sorted_runs;
  Entries unsorted;
};

// All entries, by generation.
class Shelves {
 public:
  explicit Shelves(const MemTableRep::KeyComparator& compare) : compare_(compare) {}

  const MemTableRep::KeyComparator& compare() const { return compare_; }

  void Add(uint64_t generation, Entry entry) {
    std::unique_lock lock(mutex_);
    Shelf& shelf = shelves_[generation];
    shelf.unsorted.push_back(entry);
    const size_t run_entries = kFirstRunEntries * (1 + shelf.sorted_runs.size() / 2);
    if (shelf.unsorted.size() < std::min(run_entries, kLongestRunEntries)) return;

    // Only this thread changes the shelves, so it need not keep readers out while it sorts.
    lock.unlock();
    auto run = Sorted(shelf.unsorted);
    lock.lock();
    shelf.sorted_runs.push_back(std::move(run));
    shelf.unsorted.clear();
  }

  struct View {
    uint64_t generation;
    std::vector<std::shared_ptr<const Entries>> runs;  // Each is sorted.
  };

  // The first shelf at or after this generation, as it is now.
  std::optional<View> From(uint64_t generation) const {
    std::unique_lock lock(mutex_);
    const auto found = shelves_.lower_bound(generation);
    if (found == shelves_.end()) return std::nullopt;
    View view{found->first, found->second.sorted_runs};
    Entries unsorted = found->second.unsorted;
    lock.unlock();
    view.runs.push_back(Sorted(std::move(unsorted)));
    return view;
  }

 private:
  std::shared_ptr<const Entries> Sorted(Entries entries) const {
    for (const Entry entry : entries) __builtin_prefetch(entry);
    std::ranges::sort(entries, [this](Entry a, Entry b) { return compare_(a, b) < 0; });
    return std::make_shared<const Entries>(std::move(entries));
  }

  const MemTableRep::KeyComparator& compare_;
  mutable std::mutex mutex_;
  absl::btree_map<uint64_t, Shelf> shelves_;
};

// Merges the runs of one shelf after another. It sees all entries that were there when it was made,
// and RocksDB hides any later ones.
class ShelfIterator final : public MemTableRep::Iterator {
 public:
  explicit ShelfIterator(const Shelves& shelves) : shelves_(shelves) {}

  bool Valid() const override { return !heap_.empty(); }
  const char* key() const override { return heap_.front().front(); }

  void Next() override {
    std::ranges::pop_heap(heap_, Later{shelves_.compare()});
    const std::span<const Entry> rest = heap_.back().subspan(1);
    heap_.pop_back();
    Push(rest);
    if (heap_.empty()) EnterNextShelf();
  }

  void Seek(const Slice& internal_key, const char* /*memtable_key*/) override {
    constexpr size_t kVersionBytes = 8;
    const uint64_t generation =
        LeadingNumber({internal_key.data(), internal_key.size() - kVersionBytes});
    // RocksDB seeks past a key's old versions, which must not sort the shelf again.
    if (!view_ || view_->generation != generation) view_ = shelves_.From(generation);
    heap_.clear();
    if (!view_) return;

    const auto before = [&](Entry entry) { return shelves_.compare()(entry, internal_key) < 0; };
    for (const auto& run : view_->runs) {
      Push({std::ranges::partition_point(*run, before), run->end()});
    }
    if (heap_.empty()) EnterNextShelf();
  }

  void SeekToFirst() override { EnterShelf(0); }

  void Prev() override { GYRE_CHECK(!"cursors only go forward"); }
  void SeekForPrev(const Slice&, const char*) override { Prev(); }
  void SeekToLast() override { Prev(); }

 private:
  struct Later {
    const MemTableRep::KeyComparator& compare;

    bool operator()(std::span<const Entry> a, std::span<const Entry> b) const {
      return compare(a.front(), b.front()) > 0;
    }
  };

  void Push(std::span<const Entry> rest) {
    if (rest.empty()) return;
    __builtin_prefetch(rest[std::min<size_t>(2, rest.size() - 1)]);
    heap_.push_back(rest);
    std::ranges::push_heap(heap_, Later{shelves_.compare()});
  }

  void EnterShelf(uint64_t generation) {
    heap_.clear();
    view_ = shelves_.From(generation);
    if (!view_) return;
    for (const auto& run : view_->runs) Push(*run);
  }

  void EnterNextShelf() {
    if (view_->generation < std::numeric_limits<uint64_t>::max()) EnterShelf(view_->generation + 1);
  }

  const Shelves& shelves_;
  std::optional<Shelves::View> view_;
  std::vector<std::span<const Entry>> heap_;  // What is left of each run.
};

class HashedMemtable final : public MemTableRep {
 public:
  HashedMemtable(const KeyComparator& compare, rocksdb::Allocator* allocator, size_t bucket_count)
      : MemTableRep(allocator), buckets_(bucket_count), shelves_(compare) {}

  // In front of each entry goes a pointer to the next older one in its bucket.
  rocksdb::KeyHandle Allocate(size_t size, char** entry) override {
    MemTableRep::Allocate(sizeof(Entry) + size, entry);
    return *entry += sizeof(Entry);
  }

  void Insert(rocksdb::KeyHandle handle) override {
    char* const entry = static_cast<char*>(handle);
    const std::string_view key = KeyOf(entry);
    std::atomic<Entry>& bucket = buckets_[BucketOf(key)];
    const Entry older = bucket.load(std::memory_order_relaxed);
    std::memcpy(entry - sizeof(Entry), static_cast<const void*>(&older), sizeof(Entry));
    shelves_.Add(LeadingNumber(key), entry);
    bucket.store(entry, std::memory_order_release);
    count_.store(count_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  // Offers the key's versions that are not newer than the lookup, newest first.
  void Get(const rocksdb::LookupKey& lookup, void* context,
           bool (*wants_more)(void* context, const char* entry)) override {
    const Entry wanted = EntryOf(lookup);
    const std::string_view key = KeyOf(wanted);
    for (Entry entry = Newest(key); entry != nullptr; entry = Older(entry)) {
      if (KeyOf(entry) != key || shelves_.compare()(entry, wanted) < 0) continue;
      if (!wants_more(context, entry)) return;
    }
  }

  bool Contains(const char* wanted) const override {
    for (Entry entry = Newest(KeyOf(wanted)); entry != nullptr; entry = Older(entry)) {
      if (shelves_.compare()(entry, wanted) == 0) return true;
    }
    return false;
  }

  size_t ApproximateMemoryUsage() override {
    return count_.load(std::memory_order_relaxed) * kEntryOverhead;
  }

  // Given an arena, RocksDB will destroy the iterator but not free it.
  Iterator* GetIterator(rocksdb::Arena* arena) override {
    if (arena == nullptr) return new ShelfIterator(shelves_);
    // The only public way into an allocator is through a memtable, and that does not align.
    HashedMemtable borrower(shelves_.compare(), AllocatorOf(arena), /*bucket_count=*/0);
    size_t size = sizeof(ShelfIterator) + alignof(ShelfIterator);
    char* bytes = nullptr;
    void* place = borrower.Allocate(size, &bytes);
    std::align(alignof(ShelfIterator), sizeof(ShelfIterator), place, size);
    return new (place) ShelfIterator(shelves_);
  }

 private:
  std::string_view KeyOf(Entry entry) const { return UserKey(entry).ToStringView(); }

  size_t BucketOf(std::string_view key) const {
    return absl::Hash<std::string_view>{}(key) & (buckets_.size() - 1);
  }

  Entry Newest(std::string_view key) const {
    return buckets_[BucketOf(key)].load(std::memory_order_acquire);
  }

  static Entry Older(Entry entry) {
    Entry older = nullptr;
    std::memcpy(static_cast<void*>(&older), entry - sizeof(Entry), sizeof(Entry));
    return older;
  }

  std::vector<std::atomic<Entry>> buckets_;  // A power of two of them.
  Shelves shelves_;
  std::atomic<size_t> count_ = 0;
};

class HashedMemtableFactory final : public rocksdb::MemTableRepFactory {
 public:
  explicit HashedMemtableFactory(size_t bucket_count) : bucket_count_(bucket_count) {}

  using MemTableRepFactory::CreateMemTableRep;
  MemTableRep* CreateMemTableRep(const MemTableRep::KeyComparator& compare,
                                 rocksdb::Allocator* allocator, const rocksdb::SliceTransform*,
                                 rocksdb::Logger*) override {
    return new HashedMemtable(compare, allocator, bucket_count_);
  }

  const char* Name() const override { return "gyre.HashedMemtable"; }

 private:
  const size_t bucket_count_;
};

}  // namespace

std::shared_ptr<rocksdb::MemTableRepFactory> NewHashedMemtableFactory(size_t memtable_bytes) {
  if (!kLayoutsAreKnown) return std::make_shared<rocksdb::SkipListFactory>();
  return std::make_shared<HashedMemtableFactory>(
      std::bit_ceil(memtable_bytes / kMemtableBytesPerBucket));
}

}  // namespace gyre::storage
