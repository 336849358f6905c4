#include "membership/token.h"

#include <array>

namespace gyre {
namespace {

// CRC-16/XMODEM, which Redis Cluster clients compute too.
constexpr std::array<uint16_t, 256> kCrcOfByte = [] {
  std::array<uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte << 8;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1) ^ ((crc & 0x8000) != 0 ? 0x1021 : 0);
    table[byte] = static_cast<uint16_t>(crc);
  }
  return table;
}();

}  // namespace

std::optional<std::string_view> TagOf(std::string_view key) {
  const size_t open = key.find('{');
  if (open == std::string_view::npos) return std::nullopt;
  const size_t close = key.find('}', open);
  if (close == std::string_view::npos || close == open + 1) return std::nullopt;
  return key.substr(open + 1, close - open - 1);
}

Token TokenOf(std::string_view key) {
  uint16_t crc = 0;
  for (const char byte : TagOf(key).value_or(key)) {
    crc = static_cast<uint16_t>(crc << 8) ^ kCrcOfByte[(crc >> 8) ^ static_cast<uint8_t>(byte)];
  }
  return static_cast<Token>(crc % kTokenCount);
}

}  // namespace gyre
