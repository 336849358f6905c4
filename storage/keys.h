// How rows are named on disk: [generation][kind][key].
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/units.h"
#include "storage/engine.h"

namespace gyre::storage {

// Names one life of one range's rows on this node, from its first write or copy until it is erased
// or replaced. Generations rise and are never used twice.
enum class Generation : uint64_t {};
inline constexpr Generation kNoGeneration{};

enum class RowKind : char { kValue = 'v' };

inline constexpr size_t kNumberBytes = 8;
inline constexpr size_t kRowPrefixBytes = kNumberBytes + sizeof(RowKind);

// Big-endian, so that byte order is numeric order.
inline std::string NumberKey(uint64_t number) {
  std::string key(kNumberBytes, '\0');
  for (size_t i = kNumberBytes; i-- > 0; number >>= 8) key[i] = static_cast<char>(number);
  return key;
}

// The number that a key starts with. A short key counts as padded with zeros.
inline uint64_t LeadingNumber(std::string_view key) {
  uint64_t number = 0;
  for (size_t i = 0; i < kNumberBytes; ++i) {
    number = number << 8 | (i < key.size() ? static_cast<uint8_t>(key[i]) : 0);
  }
  return number;
}

inline std::string RowPrefix(Generation generation, RowKind kind) {
  return NumberKey(Raw(generation)) + Raw(kind);
}

// Rows of every kind.
inline KeySpan SpanOf(Generation generation) {
  return {NumberKey(Raw(generation)), NumberKey(Raw(generation) + 1)};
}

}  // namespace gyre::storage
