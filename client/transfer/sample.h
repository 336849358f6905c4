#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "client/transfer/options.h"
#include "client/transfer/rows.h"

namespace gyre::transfer {

// The first rows of a table's file, and where the table begins among them.
struct Sample {
  Dialect dialect;
  std::vector<Row> rows;
  size_t top = 0;          // The rows above this one are a title. Valid unless there are no rows.
  bool announced = false;  // The top row holds the chosen names, or begins with `key` or `id`.
  absl::Status fault;      // What stopped the rows short, or leaves `top` in doubt.

  // Which column an option means by number. Any other text is a name, such as the year 2024.
  std::optional<size_t> Numbered(const std::string& column) const;
  std::vector<std::string> ChosenNames(const FileOptions& options) const;
};

// Splits the head of a file at the separator that makes the best table of it. InvalidArgument if
// two do equally well.
absl::StatusOr<Sample> TakeSample(std::string_view head, const FileOptions& options,
                                  bool named_tsv);

// The row's cells, for a message.
std::string Shown(const Row& row, const Dialect& dialect);

}  // namespace gyre::transfer
