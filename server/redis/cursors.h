#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <random>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "server/redis/slot_map.h"

namespace gyre::redis {

// The places of a node's scans, for any thread. A cursor must fit a double, so it holds only a
// range and a random handle to the rest. Where the handle is unknown, the range can be read again.
class Cursors {
 public:
  // For the cursors that have yet to be used, and as much again for those that were.
  static constexpr size_t kShelfBytes = 4 * kMiB;

  struct Place {
    std::string from;  // The next key in the range.
    // On the cluster port, the map at the scan's start. Scans of all nodes that start together then
    // cover every range, even if it moves.
    SlotMapPtr map;
  };

  // Beyond the ring if the cursor is none of ours.
  static uint64_t RangeOf(uint64_t cursor) { return cursor >> kHandleBits; }

  explicit Cursors(uint64_t seed) : random_(seed) {}

  // Below 2^53.
  uint64_t Save(RangeId range, Place place);
  // Nothing if it was forgotten, or comes from another node or process.
  std::optional<Place> Find(uint64_t cursor);

 private:
  static constexpr int kHandleBits = 39;

  struct Entry {
    size_t bytes() const { return 2 * sizeof(Entry) + place.from.size(); }

    uint64_t cursor;
    Place place;
    bool used = false;
  };
  struct Shelf {
    std::list<Entry> entries;  // Oldest first.
    size_t bytes = 0;
  };

  void Trim(Shelf& shelf);

  std::mutex mutex_;
  std::mt19937_64 random_;
  // Apart, so that a fast scan does not push out the cursor of a slow one.
  Shelf unused_;
  Shelf used_;
  absl::flat_hash_map<uint64_t, std::list<Entry>::iterator> by_cursor_;
};

}  // namespace gyre::redis
