#include "server/redis/cursors.h"

#include <utility>

namespace gyre::redis {

uint64_t Cursors::Save(RangeId range, Place place) {
  const uint64_t start = uint64_t{Raw(range)} << kHandleBits;
  if (place.from.empty() && place.map == nullptr && start != 0) return start;

  const std::lock_guard lock(mutex_);
  uint64_t cursor = start;
  while (cursor == start || by_cursor_.contains(cursor)) {
    cursor = start | random_() >> (64 - kHandleBits);
  }
  const auto entry = unused_.entries.insert(unused_.entries.end(), {cursor, std::move(place)});
  by_cursor_[cursor] = entry;
  unused_.bytes += entry->bytes();
  Trim(unused_);
  return cursor;
}

std::optional<Cursors::Place> Cursors::Find(uint64_t cursor) {
  if (cursor == RangeOf(cursor) << kHandleBits) return Place();

  const std::lock_guard lock(mutex_);
  const auto found = by_cursor_.find(cursor);
  if (found == by_cursor_.end()) return std::nullopt;
  const auto entry = found->second;
  Place place = entry->place;
  if (!std::exchange(entry->used, true)) {
    used_.entries.splice(used_.entries.end(), unused_.entries, entry);
    unused_.bytes -= entry->bytes();
    used_.bytes += entry->bytes();
    Trim(used_);
  }
  return place;
}

void Cursors::Trim(Shelf& shelf) {
  for (; shelf.bytes > kShelfBytes; shelf.entries.pop_front()) {
    shelf.bytes -= shelf.entries.front().bytes();
    by_cursor_.erase(shelf.entries.front().cursor);
  }
}

}  // namespace gyre::redis
