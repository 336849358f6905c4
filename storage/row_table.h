#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "gyre/v1/range.pb.h"
#include "storage/engine.h"
#include "storage/keys.h"
#include "storage/value_cache.h"

namespace gyre::storage {

// The engine's rows, seen through the changes that are not on disk yet and a cache.
class RowTable {
 public:
  RowTable(const Engine& engine, size_t cache_bytes) : engine_(engine), cache_(cache_bytes) {}

  // Empty if the key is absent. Valid until the next call.
  std::string_view Read(Generation generation, std::string_view key);
  void Prefetch(Generation generation, std::string_view key);
  std::unique_ptr<Cursor> Scan(Generation generation, std::string_view from) const;

  // An empty value deletes the key. One that is `likely_read` goes into the cache.
  void Write(Generation generation, std::string_view key, std::string_view value,
             bool likely_read = false);
  // Adds rows above all that the generation holds. Read and Scan see them only once synced.
  void Append(Generation generation, const google::protobuf::RepeatedPtrField<v1::Row>& rows);
  // The generation must not be used again.
  void Erase(Generation generation);

  bool has_changes() const;
  size_t backlog_bytes() const { return open_.bytes + sealed_.bytes; }

  // Moves the changes into an empty batch, where they are valid until OnSynced.
  void Seal(Batch& batch);
  void OnSynced();

 private:
  // The bytes of one batch's rows, and its writes by key.
  struct Layer {
    // A copy that lasts until Clear.
    std::string_view Keep(std::string_view text);
    void Clear();

    std::vector<std::string> blocks;  // Each is filled only within its first capacity.
    absl::flat_hash_map<std::string_view, std::string_view> writes;
    size_t bytes = 0;
  };

  // Valid until the next call.
  std::string_view RowKey(Generation generation, std::string_view key);

  const Engine& engine_;
  ValueCache cache_;
  // Those that the cache has been given rows of. A follower's writes can usually pass it by.
  absl::flat_hash_set<Generation> cached_;
  Layer sealed_;
  Layer open_;
  std::vector<Batch::Run> runs_;
  std::vector<KeySpan> erasures_;
  std::string key_;
  std::string value_;
};

}  // namespace gyre::storage
