#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>

namespace gyre::storage {

// Recently read values, within a budget of bytes. The oldest goes first, unless it was read again.
class ValueCache {
 public:
  explicit ValueCache(size_t capacity) : capacity_(capacity) {}

  // Valid until the next change to the cache.
  std::optional<std::string_view> Find(std::string_view key);
  void Insert(std::string_view key, std::string_view value);
  // Must be told of every write. It keeps only those of keys that it holds.
  void Update(std::string_view key, std::string_view value);

  size_t bytes() const { return bytes_; }

 private:
  struct Item {
    std::string bytes;  // The key, then the value.
    size_t key_size = 0;
    bool read_again = false;

    std::string_view key() const { return {bytes.data(), key_size}; }
    std::string_view value() const { return std::string_view(bytes).substr(key_size); }
  };

  Item* FindItem(std::string_view key);
  void Remove(size_t hash);

  const size_t capacity_;
  size_t bytes_ = 0;
  std::list<Item> items_;  // Oldest first.
  // By the key's hash, so that growing touches no item. Keys that collide displace each other.
  absl::flat_hash_map<size_t, std::list<Item>::iterator> index_;
};

}  // namespace gyre::storage
