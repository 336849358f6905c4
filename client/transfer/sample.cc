#include "client/transfer/sample.h"

#include <algorithm>
#include <span>
#include <tuple>

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "base/text.h"

namespace gyre::transfer {
namespace {

constexpr size_t kMaxTitleRows = 20;

size_t Filled(const Row& row) {
  return row.cells.size() - std::count_if(row.cells.begin(), row.cells.end(), IsBlank);
}

// Its cells, without the blank ones at the end.
size_t Extent(const Row& row) {
  return row.cells.rend() - std::find_if_not(row.cells.rbegin(), row.cells.rend(), IsBlank);
}

bool FollowsGap(std::span<const Row> rows, size_t index) {
  return index > 0 && rows[index].line > rows[index - 1].last_line + 1;
}

// Whether the rows above that one have too few cells to belong to its table.
bool WiderThanAllAbove(std::span<const Row> rows, size_t index) {
  return std::all_of(rows.begin(), rows.begin() + index, [&](const Row& above) {
    return Filled(above) == 1 || Extent(above) < Extent(rows[index]);
  });
}

bool Announces(const Row& row, const std::vector<std::string>& names) {
  if (row.cells.size() < 2) return false;
  if (names.empty()) return SameName(row.cells[0], "key") || SameName(row.cells[0], "id");
  return std::all_of(names.begin(), names.end(), [&](const std::string& name) {
    return std::any_of(row.cells.begin(), row.cells.end(),
                       [&](const std::string& cell) { return SameName(cell, name); });
  });
}

void DoubtTitle(Sample& sample, size_t header) {
  const Row& row = sample.rows[header];
  sample.fault.Update(BadLine(
      row.line, fmt::format("cannot tell whether {} is a header under a title, or data. Add "
                            "--skip-lines {} if it is the header, or --skip-lines {} if it is data",
                            Shown(row, sample.dialect), row.line - 1, sample.dialect.skip_lines)));
}

// A title is only ever found above a header, and only where it could not be the table's own.
void FindTop(Sample& sample, const FileOptions& options) {
  const std::span<const Row> rows = sample.rows;
  const bool may_have_title = options.header != false && !options.skip_lines;
  const size_t candidates = std::min(rows.size(), may_have_title ? kMaxTitleRows + 1 : 1);

  const std::vector<std::string> names = sample.ChosenNames(options);
  for (size_t i = 0; i < candidates; ++i) {
    if (!Announces(rows[i], names)) continue;
    if (WiderThanAllAbove(rows, i) || (FollowsGap(rows, i) && !names.empty())) {
      sample.top = i;
      sample.announced = true;
      return;
    }
    if (FollowsGap(rows, i)) return DoubtTitle(sample, i);
  }

  // Lines of one cell, or a narrower block that an empty row sets off.
  size_t wide_rows = 0;
  size_t wide_rows_in_title = 0;
  for (size_t i = 0; i < candidates; ++i) {
    if (Filled(rows[i]) == 1) continue;
    if (wide_rows == 0 || (FollowsGap(rows, i) && WiderThanAllAbove(rows, i))) {
      sample.top = i;
      wide_rows_in_title = wide_rows;
    }
    ++wide_rows;
  }
  // Such a block may as well be a table of its own.
  if (wide_rows_in_title > 1) return DoubtTitle(sample, sample.top);
  // "sku," or "sku,name," may as well be a header, as its last column needs no name.
  const size_t top = sample.top;
  if (top == 0 || rows[top - 1].cells.size() < Extent(rows[top])) return;
  const bool lacks_only_last = Extent(rows[top - 1]) + 1 == Extent(rows[top]);
  if (lacks_only_last && (options.header == true || Extent(rows[top]) > 2)) DoubtTitle(sample, top);
}

Sample Split(std::string_view head, const Dialect& dialect, const FileOptions& options) {
  Sample sample{.dialect = dialect};
  RowParser parser(dialect, [&](Row& row) {
    sample.rows.push_back(row);
    return absl::OkStatus();
  });
  sample.fault = parser.Feed(head);
  sample.fault.Update(parser.FinishSample());
  FindTop(sample, options);
  return sample;
}

bool IsTable(const Sample& sample) {
  return !sample.rows.empty() && sample.rows[sample.top].cells.size() > 1;
}

// A point for each row that has the top row's shape, and one less for each that has not.
int Regularity(const Sample& sample) {
  const Row& top = sample.rows[sample.top];
  // A title that touches the table may be a header that another separator would split.
  int points = sample.top > 0 && !FollowsGap(sample.rows, sample.top) ? -1 : 0;
  for (const Row& row : std::span(sample.rows).subspan(sample.top)) {
    const bool fits = !row.stray_quote && row.cells.size() >= std::max<size_t>(Extent(top), 2) &&
                      Extent(row) <= top.cells.size();
    points += fits ? 1 : -1;
  }
  return points;
}

// Excel takes a first line such as "sep=;" for an instruction.
std::optional<char> DeclaredSeparator(std::string_view head) {
  std::string_view line = FirstLine(head);
  if (!line.empty() && IsLineEnd(line.back())) line.remove_suffix(1);
  if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
  if (line.size() == 5 && SameName(line.substr(0, 4), "sep=")) return line.back();
  return std::nullopt;
}

std::string AsOption(char separator) {
  return separator == '\t' ? "--separator tab" : fmt::format("--separator '{}'", separator);
}

}  // namespace

std::optional<size_t> Sample::Numbered(const std::string& column) const {
  const int64_t number = ParseInteger(column).value_or(0);
  const auto reaches = [&](const Row& row) {
    return std::cmp_less_equal(number, row.cells.size());
  };
  if (number < 1 || std::none_of(rows.begin(), rows.end(), reaches)) return std::nullopt;
  return number - 1;
}

std::vector<std::string> Sample::ChosenNames(const FileOptions& options) const {
  std::vector<std::string> names;
  for (const std::optional<std::string>& column : {options.key_column, options.value_column}) {
    if (column && !Numbered(*column)) names.push_back(*column);
  }
  return names;
}

absl::StatusOr<Sample> TakeSample(std::string_view head, const FileOptions& options,
                                  bool named_tsv) {
  const std::optional<char> declared = DeclaredSeparator(head);
  const uint64_t skip_lines = std::max<uint64_t>(options.skip_lines.value_or(0), declared ? 1 : 0);
  const auto split = [&](char separator) {
    return Split(head, {separator, options.quotes, skip_lines}, options);
  };
  if (options.separator) return split(*options.separator);
  if (declared) return split(*declared);
  if (options.format == Format::kTsv) return split('\t');

  std::vector<Sample> samples = {split(','), split(';'), split('\t')};
  const auto merit = [&](const Sample& sample) {
    return std::tuple(IsTable(sample), sample.announced,
                      named_tsv && sample.dialect.separator == '\t' && IsTable(sample),
                      IsTable(sample) ? Regularity(sample) : 0);
  };
  std::stable_sort(samples.begin(), samples.end(),
                   [&](const Sample& a, const Sample& b) { return merit(a) > merit(b); });
  const Sample& best = samples[0];
  if (IsTable(best) && merit(best) == merit(samples[1])) {
    const Row& top = best.rows[best.top];
    return BadLine(top.line, fmt::format("cannot tell what separates the cells of {}. Add {} or {}",
                                         Shown(top, best.dialect), AsOption(best.dialect.separator),
                                         AsOption(samples[1].dialect.separator)));
  }
  return std::move(samples[0]);
}

std::string Shown(const Row& row, const Dialect& dialect) {
  return Quoted(absl::StrJoin(row.cells, {&dialect.separator, 1}));
}

}  // namespace gyre::transfer
