#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "base/check.h"
#include "storage/store.h"

namespace gyre::storage {

using RowMap = std::map<std::string, std::string>;

inline Rows ToRows(const RowMap& map) {
  Rows rows;
  for (const auto& [key, value] : map) {
    v1::Row& row = *rows.Add();
    row.set_key(key);
    row.set_stored(value);
  }
  return rows;
}

inline RowMap Drain(Cursor& cursor) {
  RowMap rows;
  for (; cursor.Valid(); cursor.Next()) {
    GYRE_CHECK(rows.empty() || rows.rbegin()->first < cursor.key());
    rows.emplace(cursor.key(), cursor.value());
  }
  return rows;
}

inline std::string RandomBytes(std::mt19937_64& random, size_t size) {
  std::string bytes;
  while (bytes.size() < size) bytes += NumberKey(random());
  bytes.resize(size);
  return bytes;
}

inline std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline std::unique_ptr<Store> OpenStore(Engine& engine, StoreOptions options = {}) {
  auto store = Store::Open(engine, options);
  GYRE_CHECK(store.ok());
  return *std::move(store);
}

// Applies one entry, with no receipt.
inline void Write(Store& store, RangeId range, const RowMap& rows) {
  v1::Entry entry;
  entry.set_seq(store.state(range).position.seq + 1);
  *entry.mutable_rows() = ToRows(rows);
  store.Apply(range, entry);
}

inline void Sync(Store& store, Engine& engine) {
  const Batch* batch = store.Seal();
  if (batch == nullptr) return;
  GYRE_CHECK(engine.Write(*batch).ok());
  store.OnSynced();
}

inline std::optional<std::vector<std::string>> ChangedKeys(Store& store, RangeId range, Seq after) {
  const JournalSearch::Query query[] = {{range, after}};
  const auto search = store.SearchJournal(query);
  while (!search->Advance(kMiB)) {
  }
  return search->Take(0);
}

}  // namespace gyre::storage
