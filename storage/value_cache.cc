#include "storage/value_cache.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "base/check.h"
#include "base/units.h"

namespace gyre::storage {
namespace {

// The index has a slot for each 128 bytes or so. Smaller items are pushed out of it early.
constexpr size_t kBytesPerBucket = 1024;
// No one value may push out more than this share of the others.
constexpr size_t kLargestShare = 8;
// Only the newest items are overwritten in place, since fetching another costs more than appending.
constexpr size_t kRewrittenBytes = 1 * kMiB;
constexpr uint64_t kLastPosition = uint64_t{1} << 47;

}  // namespace

ValueCache::ValueCache(size_t capacity)
    : bucket_count_(capacity / kBytesPerBucket + 1),
      log_bytes_(capacity - capacity / kBytesPerBucket * sizeof(Bucket) + 1),
      buckets_(static_cast<Bucket*>(std::calloc(bucket_count_, sizeof(Bucket))), &std::free),
      log_(std::make_unique_for_overwrite<char[]>(log_bytes_)),
      end_(2 * log_bytes_) {  // So that position 0, an empty slot, is long gone.
  GYRE_CHECK(buckets_ != nullptr);
}

std::optional<std::string_view> ValueCache::Find(std::string_view key) {
  const Place place = Locate(key);
  Slot* slot = Look(place, key, log_bytes_);
  if (slot == nullptr) return std::nullopt;
  // It is about to be lost, from the log or from the index.
  const auto older = [slot](const Slot& other) { return other.position < slot->position; };
  if (end_ - slot->position > log_bytes_ / 4 * 3 || std::ranges::none_of(place.bucket, older)) {
    const char* item = ItemAt(*slot);
    const size_t bytes = sizeof(Header) + key.size() + ValueAt(*slot).size();
    std::memmove(Append(*slot, bytes), item, bytes);
  }
  const std::span<char> value = ValueAt(*slot);
  return std::string_view(value.data(), value.size());
}

void ValueCache::Insert(std::string_view key, std::string_view value) {
  const Place place = Locate(key);
  // A key that is written over and over must not sweep the others out.
  const Slot* held = Look(place, key, std::min(log_bytes_, kRewrittenBytes));
  if (held != nullptr && ValueAt(*held).size() == value.size()) {
    value.copy(ValueAt(*held).data(), value.size());
    return;
  }
  Slot& slot = Claim(place);
  const size_t bytes = sizeof(Header) + key.size() + value.size();
  if (bytes > log_bytes_ / kLargestShare) return;

  const Header header{static_cast<uint32_t>(key.size()), static_cast<uint32_t>(value.size())};
  char* item = Append(slot, bytes);
  std::memcpy(item, &header, sizeof(Header));
  std::ranges::copy(value, std::ranges::copy(key, item + sizeof(Header)).out);
}

void ValueCache::Update(std::string_view key, std::string_view value) {
  if (Look(Locate(key), key, log_bytes_) != nullptr) Insert(key, value);
}

ValueCache::Place ValueCache::Locate(std::string_view key) {
  const size_t hash = std::hash<std::string_view>{}(key);
  return {buckets_[(hash >> 16) % bucket_count_], static_cast<uint16_t>(hash)};
}

ValueCache::Slot* ValueCache::Look(Place place, std::string_view key, size_t within_bytes) {
  const auto [bucket, tag] = place;
  for (Slot& slot : bucket) {
    if (slot.tag != tag || end_ - slot.position > within_bytes) continue;
    const char* stored_key = ItemAt(slot) + sizeof(Header);
    return std::string_view(stored_key, ValueAt(slot).data() - stored_key) == key ? &slot : nullptr;
  }
  return nullptr;
}

ValueCache::Slot& ValueCache::Claim(Place place) {
  const auto [bucket, tag] = place;
  Slot* claimed = &bucket.front();
  for (Slot& slot : bucket) {
    if (slot.tag == tag) return slot = {.tag = tag, .position = 0};
    if (slot.position < claimed->position) claimed = &slot;
  }
  return *claimed = {.tag = tag, .position = 0};
}

std::span<char> ValueCache::ValueAt(const Slot& slot) const {
  Header header{};
  std::memcpy(&header, ItemAt(slot), sizeof(Header));
  return {ItemAt(slot) + sizeof(Header) + header.key_bytes, header.value_bytes};
}

char* ValueCache::Append(Slot& slot, size_t bytes) {
  if (end_ > kLastPosition) {
    const Slot kept = slot;
    std::fill_n(buckets_.get(), bucket_count_, Bucket{});
    slot = kept;
    end_ = 2 * log_bytes_;
  }
  // An item does not wrap around.
  if (const size_t left = log_bytes_ - end_ % log_bytes_; left < bytes) end_ += left;
  slot.position = std::exchange(end_, end_ + bytes);
  return ItemAt(slot);
}

}  // namespace gyre::storage
