// What the readers of tables and of JSON share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "base/units.h"

namespace gyre::transfer {

// Of one row or record as it is written: room for the largest value, with every byte escaped.
inline constexpr size_t kMaxRecordBytes = 128 * kMiB;
// Cells of a row, or members of a record. Spreadsheets stop here too.
inline constexpr size_t kMaxColumns = 16'384;

inline bool IsLineEnd(char c) { return c == '\n' || c == '\r'; }

// Follows text that comes in pieces. LF, CR LF and CR each end a line.
class LineCounter {
 public:
  void Pass(std::string_view text);
  uint64_t line() const { return line_; }  // Of what comes next, from 1.

 private:
  uint64_t line_ = 1;
  char last_ = 0;
};

// Up to its first CR or LF, which is included.
std::string_view FirstLine(std::string_view text);

// InvalidArgument: "line 7: CAUSE".
absl::Status BadLine(uint64_t line, std::string_view cause);

std::string_view Trimmed(std::string_view text);
inline bool IsBlank(std::string_view text) { return Trimmed(text).empty(); }

// Whether they differ only in letter case and surrounding spaces.
bool SameName(std::string_view a, std::string_view b);

// Printable, and in quotes.
std::string Quoted(std::string_view text);

}  // namespace gyre::transfer
