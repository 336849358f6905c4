#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace gyre::storage {

// Recent values, within a budget of bytes that it takes only as it fills.
//
// Items are appended to a circular log, and so the oldest goes first, unless a read moves it to the
// front. A lookup touches one line of the index and then the item, and nothing is ever allocated.
class ValueCache {
 public:
  explicit ValueCache(size_t capacity);

  // Valid until the next call.
  std::optional<std::string_view> Find(std::string_view key);
  // Starts to fetch what a call with this key will need from memory.
  void Prefetch(std::string_view key) { __builtin_prefetch(&Locate(key).bucket); }
  void Insert(std::string_view key, std::string_view value);
  // It must be told of every write, by Insert or by this, which keeps only keys that it holds.
  void Update(std::string_view key, std::string_view value);

 private:
  // Part of a key's hash, which no other slot of the bucket has, and where its item was put.
  struct Slot {
    uint64_t tag : 16;
    uint64_t position : 48;  // Counts all bytes ever appended.
  };
  using Bucket = std::array<Slot, 8>;

  struct Header {
    uint32_t key_bytes;
    uint32_t value_bytes;
  };

  struct Place {
    Bucket& bucket;
    uint16_t tag;
  };

  Place Locate(std::string_view key);
  // Null if the key has no item among the last so many bytes.
  Slot* Look(Place place, std::string_view key, size_t within_bytes);
  // The slot with that tag, or else the one to give up for it, emptied.
  static Slot& Claim(Place place);
  char* ItemAt(const Slot& slot) const { return log_.get() + slot.position % log_bytes_; }
  std::span<char> ValueAt(const Slot& slot) const;
  char* Append(Slot& slot, size_t bytes);

  const size_t bucket_count_;
  const size_t log_bytes_;
  // From calloc, whose untouched pages cost nothing.
  const std::unique_ptr<Bucket[], decltype(&std::free)> buckets_;
  const std::unique_ptr<char[]> log_;
  uint64_t end_;  // An item is whole while it lies within `log_bytes_` of this.
};

}  // namespace gyre::storage
