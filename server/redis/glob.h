#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace gyre::redis {

// A pattern of Redis's KEYS: *, ?, [a-z], [^abc] and \ to escape. Matching reads each byte once,
// however many stars there are.
class Glob {
 public:
  static constexpr size_t kMaxWildBytes = 1024;  // From the first wildcard on.

  static absl::StatusOr<Glob> Compile(std::string_view pattern);

  // What every match starts with.
  const std::string& prefix() const { return prefix_; }
  bool Matches(std::string_view text) const;

 private:
  using Word = uint64_t;
  static constexpr size_t kWordBits = 64;

  // After the prefix, each element but a star takes one byte. Bit n of a set of states means that n
  // such elements have matched, and all states advance at once (Shift-And).
  std::string prefix_;
  size_t elements_ = 0;
  std::vector<Word> stars_ = {0};  // The states that any byte keeps.
  std::vector<Word> entered_by_;   // For each byte, the states that it leads into.
};

}  // namespace gyre::redis
