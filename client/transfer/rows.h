#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "client/transfer/text.h"

struct csv_parser;  // NOLINT(readability-identifier-naming): libcsv's.

namespace gyre::transfer {

struct Dialect {
  char separator = ',';
  bool quotes = true;
  uint64_t skip_lines = 0;
};

struct Row {
  uint64_t line = 0;
  uint64_t last_line = 0;
  std::vector<std::string> cells;  // Exactly as typed, but for their quoting.
  // A cell has a quote but does not begin with one. That is fine in a title, and between tabs,
  // where this is never set. Elsewhere it may mean that a cell was split in the wrong place.
  bool stray_quote = false;
};

// Splits CSV or TSV into rows, leaving out those whose cells are all blank. Errors name their line.
class RowParser {
 public:
  using Visitor = std::function<absl::Status(Row&)>;

  RowParser(const Dialect& dialect, Visitor visit);
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  ~RowParser();

  absl::Status Feed(std::string_view text);
  absl::Status Finish();
  // Finishes text that was cut off, perhaps within quotes.
  absl::Status FinishSample();

  uint64_t line() const { return lines_.line(); }

 private:
  static void OnCell(void* bytes, size_t size, void* self);
  static void OnRowEnd(int terminator, void* self);

  absl::Status FeedLine(std::string_view text);
  absl::Status Deliver();

  const Dialect dialect_;
  const Visitor visit_;
  const std::unique_ptr<csv_parser> parser_;
  LineCounter lines_;
  Row row_;
  size_t row_bytes_ = 0;
  bool row_ended_ = false;
};

}  // namespace gyre::transfer
