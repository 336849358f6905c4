#include "client/transfer/rows.h"

#include <algorithm>

#include <csv.h>
#include <fmt/core.h>

#include "base/check.h"
#include "base/text.h"

namespace gyre::transfer {
namespace {

constexpr unsigned char kLenient = CSV_REPALL_NL;
constexpr unsigned char kStrict = kLenient | CSV_STRICT | CSV_STRICT_FINI;
constexpr unsigned char kNeverInUtf8 = 0xFF;

}  // namespace

RowParser::RowParser(const Dialect& dialect, Visitor visit)
    : dialect_(dialect), visit_(std::move(visit)), parser_(std::make_unique<csv_parser>()) {
  GYRE_CHECK(csv_init(parser_.get(), kStrict) == 0);
  csv_set_delim(parser_.get(), dialect.separator);
  csv_set_quote(parser_.get(), dialect.quotes ? CSV_QUOTE : kNeverInUtf8);
  // libcsv trims whatever counts as a space, and grows its buffer by a fixed step.
  csv_set_space_func(parser_.get(), [](unsigned char) { return 0; });
  csv_set_blk_size(parser_.get(), kMiB);
}

RowParser::~RowParser() { csv_free(parser_.get()); }

void RowParser::OnCell(void* bytes, size_t size, void* self) {
  std::vector<std::string>& cells = static_cast<RowParser*>(self)->row_.cells;
  if (cells.size() <= kMaxColumns) cells.emplace_back(static_cast<const char*>(bytes), size);
}

void RowParser::OnRowEnd(int /*terminator*/, void* self) {
  static_cast<RowParser*>(self)->row_ended_ = true;
}

// libcsv knows nothing of lines, so it gets one at a time.
absl::Status RowParser::Feed(std::string_view text) {
  while (!text.empty()) {
    const std::string_view piece = FirstLine(text);
    text.remove_prefix(piece.size());
    if (line() > dialect_.skip_lines) {
      if (absl::Status status = FeedLine(piece); !status.ok()) return status;
    }
    lines_.Pass(piece);
  }
  return absl::OkStatus();
}

absl::Status RowParser::FeedLine(std::string_view text) {
  if (row_bytes_ == 0) row_.line = line();
  row_bytes_ += text.size();
  if (row_bytes_ > kMaxRecordBytes) {
    return BadLine(row_.line, fmt::format("the row is past the limit of {}. Look for a quote that "
                                          "is never closed",
                                          FormatBytes(kMaxRecordBytes)));
  }
  const auto parse = [this](std::string_view part) {
    return csv_parse(parser_.get(), part.data(), part.size(), OnCell, OnRowEnd, this);
  };
  while (true) {
    text.remove_prefix(parse(text));
    if (text.empty()) return row_ended_ ? Deliver() : absl::OkStatus();
    GYRE_CHECK(csv_error(parser_.get()) == CSV_EPARSE);
    if (parser_->quoted != 0) {
      return BadLine(
          row_.line,
          fmt::format("a quoted cell goes on after its closing quote{}. Double each quote "
                      "inside a cell, or add --no-quotes if quotes are plain text here",
                      line() == row_.line ? "" : fmt::format(" on line {}", line())));
    }
    row_.stray_quote = dialect_.separator != '\t';
    csv_set_opts(parser_.get(), kLenient);
    text.remove_prefix(parse(text.substr(0, 1)));
    csv_set_opts(parser_.get(), kStrict);
  }
}

absl::Status RowParser::Finish() {
  if (csv_fini(parser_.get(), OnCell, OnRowEnd, this) != 0) {
    return BadLine(row_.line,
                   "a quote is never closed. Close it, or add --no-quotes if quotes are plain text "
                   "here");
  }
  return Deliver();
}

absl::Status RowParser::FinishSample() {
  csv_set_opts(parser_.get(), kLenient);
  return Finish();
}

absl::Status RowParser::Deliver() {
  absl::Status status;
  row_.last_line = line();
  if (row_.cells.size() > kMaxColumns) {
    status = BadLine(row_.line, fmt::format("the row is past the limit of {} cells", kMaxColumns));
  } else if (!std::all_of(row_.cells.begin(), row_.cells.end(), IsBlank)) {
    status = visit_(row_);
  }
  row_.cells.clear();
  row_.stray_quote = false;
  row_bytes_ = 0;
  row_ended_ = false;
  return status;
}

}  // namespace gyre::transfer
