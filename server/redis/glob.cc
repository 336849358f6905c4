#include "server/redis/glob.h"

#include <algorithm>
#include <array>
#include <bitset>

#include "server/redis/arguments.h"

namespace gyre::redis {
namespace {

constexpr size_t kByteValues = 256;
using Bytes = std::bitset<kByteValues>;

bool Take(std::string_view& pattern, char wanted) {
  if (!pattern.starts_with(wanted)) return false;
  pattern.remove_prefix(1);
  return true;
}

// A backslash at the end stands for itself.
uint8_t TakeLiteral(std::string_view& pattern) {
  if (pattern.size() > 1) Take(pattern, '\\');
  const uint8_t literal = pattern.front();
  pattern.remove_prefix(1);
  return literal;
}

// What follows a '['. The end of the pattern closes it too.
Bytes TakeClass(std::string_view& pattern) {
  const bool negated = Take(pattern, '^');
  Bytes bytes;
  while (!pattern.empty() && !Take(pattern, ']')) {
    if (pattern.size() < 3 || pattern[0] == '\\' || pattern[1] != '-') {
      bytes.set(TakeLiteral(pattern));
      continue;
    }
    const auto [low, high] = std::minmax({uint8_t(pattern[0]), uint8_t(pattern[2])});
    for (size_t byte = low; byte <= high; ++byte) bytes.set(byte);
    pattern.remove_prefix(3);
  }
  return negated ? ~bytes : bytes;
}

Bytes TakeElement(std::string_view& pattern) {
  if (Take(pattern, '?')) return Bytes().set();
  if (Take(pattern, '[')) return TakeClass(pattern);
  return Bytes().set(TakeLiteral(pattern));
}

}  // namespace

absl::StatusOr<Glob> Glob::Compile(std::string_view pattern) {
  Glob glob;
  while (!pattern.empty() && pattern[0] != '*' && pattern[0] != '?' && pattern[0] != '[') {
    glob.prefix_ += static_cast<char>(TakeLiteral(pattern));
  }
  if (pattern.size() > kMaxWildBytes) {
    return Error(
        "ERR the pattern has {} bytes from its first wildcard on, past the limit of {}; use a "
        "shorter one",
        pattern.size(), kMaxWildBytes);
  }

  const size_t words = pattern.size() / kWordBits + 1;
  glob.stars_.resize(words);
  glob.entered_by_.resize(kByteValues * words);
  while (!pattern.empty()) {
    const bool star = Take(pattern, '*');
    if (!star) ++glob.elements_;
    const size_t word = glob.elements_ / kWordBits;
    const Word bit = Word{1} << (glob.elements_ % kWordBits);
    if (star) {
      glob.stars_[word] |= bit;
      continue;
    }
    const Bytes bytes = TakeElement(pattern);
    for (size_t byte = 0; byte < kByteValues; ++byte) {
      if (bytes[byte]) glob.entered_by_[byte * words + word] |= bit;
    }
  }
  return glob;
}

bool Glob::Matches(std::string_view text) const {
  if (!text.starts_with(prefix_)) return false;
  text.remove_prefix(prefix_.size());
  if (elements_ == 0) return text.empty() || stars_[0] != 0;

  const size_t words = stars_.size();
  std::array<Word, kMaxWildBytes / kWordBits + 1> states = {1};
  for (const uint8_t byte : text) {
    Word carry = 0;
    for (size_t word = 0; word < words; ++word) {
      const Word before = states[word];
      states[word] =
          ((before << 1 | carry) & entered_by_[byte * words + word]) | (before & stars_[word]);
      carry = before >> (kWordBits - 1);
    }
  }
  return (states[elements_ / kWordBits] >> (elements_ % kWordBits) & 1) != 0;
}

}  // namespace gyre::redis
