#include "storage/value_cache.h"

#include <utility>

#include <absl/hash/hash.h>

namespace gyre::storage {
namespace {

// The list's node, the index's slot and the allocator's headers.
constexpr size_t kItemOverhead = 128;
// No one value may push out more than this share of the others.
constexpr size_t kLargestShare = 8;

size_t HashOf(std::string_view key) { return absl::Hash<std::string_view>{}(key); }

}  // namespace

std::optional<std::string_view> ValueCache::Find(std::string_view key) {
  Item* item = FindItem(key);
  if (item == nullptr) return std::nullopt;
  item->read_again = true;
  return item->value();
}

void ValueCache::Insert(std::string_view key, std::string_view value) {
  const size_t hash = HashOf(key);
  Remove(hash);
  const size_t charge = key.size() + value.size() + kItemOverhead;
  if (charge > capacity_ / kLargestShare) return;

  while (bytes_ + charge > capacity_) {
    if (std::exchange(items_.front().read_again, false)) {
      items_.splice(items_.end(), items_, items_.begin());
    } else {
      Remove(HashOf(items_.front().key()));
    }
  }

  const auto item = items_.insert(items_.end(), Item{.key_size = key.size()});
  item->bytes.reserve(key.size() + value.size());
  item->bytes.append(key).append(value);
  index_.emplace(hash, item);
  bytes_ += charge;
}

void ValueCache::Update(std::string_view key, std::string_view value) {
  Item* item = FindItem(key);
  if (item == nullptr) return;
  if (item->value().size() != value.size()) return Insert(key, value);
  value.copy(item->bytes.data() + key.size(), value.size());
}

ValueCache::Item* ValueCache::FindItem(std::string_view key) {
  const auto found = index_.find(HashOf(key));
  return found != index_.end() && found->second->key() == key ? &*found->second : nullptr;
}

void ValueCache::Remove(size_t hash) {
  const auto found = index_.find(hash);
  if (found == index_.end()) return;
  bytes_ -= found->second->bytes.size() + kItemOverhead;
  items_.erase(found->second);
  index_.erase(found);
}

}  // namespace gyre::storage
