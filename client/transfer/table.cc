#include "client/transfer/table.h"

#include <algorithm>
#include <span>

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include "base/text.h"
#include "client/transfer/sample.h"

namespace gyre::transfer {
namespace {

// Which of the top row's columns hold anything. Spreadsheets often save some that do not.
std::vector<bool> ColumnsInUse(const Sample& sample) {
  std::vector<bool> used(sample.rows[sample.top].cells.size());
  for (const Row& row : std::span(sample.rows).subspan(sample.top)) {
    for (size_t i = 0; i < std::min(used.size(), row.cells.size()); ++i) {
      if (!IsBlank(row.cells[i])) used[i] = true;
    }
  }
  if (std::count(used.begin(), used.end(), true) < 2) used[0] = used[1] = true;
  return used;
}

absl::StatusOr<bool> HasHeader(const Sample& sample, const FileOptions& options) {
  if (options.header) return *options.header;
  const std::vector<bool> used = ColumnsInUse(sample);
  if (sample.announced || !sample.ChosenNames(options).empty() ||
      std::count(used.begin(), used.end(), true) > 2) {
    return true;
  }
  const Row& top = sample.rows[sample.top];
  const std::string shown = Shown(top, sample.dialect);
  if (options.ask) return options.ask(fmt::format("Is line {}, {}, a header?", top.line, shown));
  return BadLine(top.line, fmt::format("cannot tell whether {} is a header. Add --header to skip "
                                       "it, or --no-header to import it",
                                       shown));
}

absl::StatusOr<size_t> FindColumn(const Sample& sample, const std::string& column, bool header) {
  const Row& top = sample.rows[sample.top];
  const std::optional<size_t> numbered = sample.Numbered(column);
  std::vector<size_t> matches;
  for (size_t i = 0; header && i < top.cells.size(); ++i) {
    if (SameName(top.cells[i], column)) matches.push_back(i);
  }
  if (numbered && *numbered < top.cells.size()) {
    if (matches.empty() || matches[0] == *numbered) return *numbered;
    return BadLine(top.line,
                   fmt::format("{} is the number of one column and the name of column {}. "
                               "Rename that one",
                               column, matches[0] + 1));
  }
  if (matches.size() == 1) return matches[0];
  return BadLine(top.line,
                 fmt::format("{} has {} column {}. Choose one by {}its number, from 1 to {}",
                             Shown(top, sample.dialect), matches.empty() ? "no" : "more than one",
                             Quoted(column), header && matches.empty() ? "its name or " : "",
                             top.cells.size()));
}

}  // namespace

absl::StatusOr<Table> Table::Plan(std::string_view head, const FileOptions& options,
                                  bool named_tsv) {
  const absl::StatusOr<Sample> sample = TakeSample(head, options, named_tsv);
  if (!sample.ok()) return sample.status();
  if (!sample->fault.ok()) return sample->fault;
  Table table;
  table.dialect_ = sample->dialect;
  if (sample->rows.empty()) return table;

  const Row& top = sample->rows[sample->top];
  if (top.cells.size() < 2) {
    return BadLine(top.line,
                   fmt::format("{} is one column, but a key needs a value beside it. Name "
                               "the separator with --separator, or pass over a title "
                               "with --skip-lines",
                               Shown(top, sample->dialect)));
  }
  const absl::StatusOr<bool> header = HasHeader(*sample, options);
  if (!header.ok()) return header.status();
  if (!options.header) {
    // The answer decides whether what looks like a title is one.
    FileOptions answered = options;
    answered.header = *header;
    return Plan(head, answered, named_tsv);
  }
  if (absl::Status status = table.ChooseColumns(*sample, options, *header); !status.ok()) {
    return status;
  }

  for (const Row& row : std::span(sample->rows).first(sample->top)) {
    table.notes_.push_back(
        fmt::format("Line {} is a title: {}", row.line, Shown(row, sample->dialect)));
  }
  if (*header) {
    table.notes_.push_back(fmt::format("Line {} is the header, with the key in column {}: {}",
                                       top.line, table.key_ + 1, Shown(top, sample->dialect)));
    table.dialect_.skip_lines = top.last_line;
  }
  return table;
}

absl::Status Table::ChooseColumns(const Sample& sample, const FileOptions& options, bool header) {
  const Row& top = sample.rows[sample.top];
  top_line_ = top.line;
  may_fill_ = ColumnsInUse(sample);
  min_cells_ = may_fill_.rend() - std::find(may_fill_.rbegin(), may_fill_.rend(), true);
  // Some programs end every row with a separator. One that only some rows have is in a cell.
  const auto data = std::span(sample.rows).subspan(sample.top + 1);
  const auto width = [](const Row& row) { return row.cells.size(); };
  max_cells_ =
      std::max(top.cells.size(), data.empty() ? 0 : width(std::ranges::min(data, {}, width)));

  if (options.key_column) {
    const absl::StatusOr<size_t> key = FindColumn(sample, *options.key_column, header);
    if (!key.ok()) return key.status();
    key_ = *key;
  }
  min_cells_ = std::max(min_cells_, key_ + 1);
  may_fill_[key_] = true;

  if (options.value_column) {
    const absl::StatusOr<size_t> value = FindColumn(sample, *options.value_column, header);
    if (!value.ok()) return value.status();
    if (*value == key_) {
      return BadLine(top.line,
                     fmt::format("column {} is both the key and the value. Choose another "
                                 "with --key-column",
                                 key_ + 1));
    }
    values_ = {{.index = *value}};
    min_cells_ = std::max(min_cells_, *value + 1);
    may_fill_.assign(may_fill_.size(), true);
    return absl::OkStatus();
  }

  for (size_t i = 0; i < may_fill_.size(); ++i) {
    if (i == key_ || !may_fill_[i]) continue;
    values_.push_back({i, header ? std::string(Trimmed(top.cells[i])) : std::to_string(i + 1)});
  }
  return values_.size() > 1 ? CheckFieldNames(top.line) : absl::OkStatus();
}

absl::Status Table::CheckFieldNames(uint64_t line) const {
  absl::flat_hash_set<std::string> names;
  for (const Column& column : values_) {
    if (!column.name.empty() && names.insert(column.name).second) continue;
    return BadLine(
        line, fmt::format(
                  "column {} of the header {}, so it cannot be a field. Name it, choose one column "
                  "with --value-column, or pass over a title with --skip-lines",
                  column.index + 1,
                  column.name.empty() ? "has no name" : "repeats " + Quoted(column.name)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Item> Table::ItemOf(Row& row) const {
  std::vector<std::string>& cells = row.cells;
  if (values_.empty()) {
    return BadLine(row.line, "the table begins after too many empty lines. Add --skip-lines");
  }
  if (row.stray_quote) {
    return BadLine(
        row.line,
        "a quote stands inside a cell that does not begin with one. Quote the whole cell "
        "and double the quotes in it, or add --no-quotes if quotes are plain text here");
  }
  if (cells.size() < min_cells_) {
    return BadLine(row.line,
                   fmt::format("{} has only {} of the {} cells that line {} has. Add the "
                               "missing ones, even if they are empty",
                               Shown(row, dialect_), cells.size(), min_cells_, top_line_));
  }
  for (size_t i = 0; i < cells.size(); ++i) {
    if ((i < may_fill_.size() && may_fill_[i]) || IsBlank(cells[i])) continue;
    return BadLine(row.line,
                   fmt::format("{} is in column {}, where line {} has nothing. Put quotes "
                               "around a cell that holds the separator",
                               Quoted(cells[i]), i + 1, top_line_));
  }
  if (cells.size() > max_cells_) {
    return BadLine(row.line, fmt::format("{} has more cells than the other rows. Put quotes around "
                                         "a cell that holds the separator",
                                         Shown(row, dialect_)));
  }
  if (IsBlank(cells[key_])) {
    return BadLine(row.line, fmt::format("the key, in column {}, is empty. Fill it in, or choose "
                                         "another column with --key-column",
                                         key_ + 1));
  }

  Item item{.key = std::move(cells[key_])};
  if (values_.size() == 1) {
    item.value = std::move(cells[values_[0].index]);
  } else {
    item.fields.reserve(values_.size());
    for (const auto& [index, name] : values_)
      item.fields.emplace_back(name, std::move(cells[index]));
  }
  if (absl::Status fits = CheckLimits(item); !fits.ok()) return BadLine(row.line, MessageOf(fits));
  return item;
}

absl::Status Table::Read(Input& input, Sink sink) const {
  RowParser parser(dialect_, [&](Row& row) {
    absl::StatusOr<Item> item = ItemOf(row);
    return item.ok() ? sink(*std::move(item)) : item.status();
  });
  while (true) {
    const absl::StatusOr<std::string_view> text = input.Next();
    if (!text.ok()) return BadLine(parser.line(), MessageOf(text.status()));
    if (text->empty()) return parser.Finish();
    if (absl::Status status = parser.Feed(*text); !status.ok()) return status;
  }
}

}  // namespace gyre::transfer
