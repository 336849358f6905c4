#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "client/transfer/input.h"
#include "client/transfer/item.h"
#include "client/transfer/options.h"
#include "client/transfer/rows.h"

namespace gyre::transfer {

struct Sample;

// How the rows of a CSV or TSV file become items.
class Table {
 public:
  // Decides from the head of the file. Whatever that leaves in doubt is put to the user, or is
  // InvalidArgument and names the option that settles it.
  static absl::StatusOr<Table> Plan(std::string_view head, const FileOptions& options,
                                    bool named_tsv);

  // Sentences on each line that is not read as data.
  const std::vector<std::string>& notes() const { return notes_; }

  absl::Status Read(Input& input, Sink sink) const;

 private:
  struct Column {
    size_t index = 0;
    std::string name;
  };

  Table() = default;

  absl::Status ChooseColumns(const Sample& sample, const FileOptions& options, bool header);
  absl::Status CheckFieldNames(uint64_t line) const;
  absl::StatusOr<Item> ItemOf(Row& row) const;

  Dialect dialect_;
  uint64_t top_line_ = 0;
  size_t min_cells_ = 0;
  size_t max_cells_ = 0;
  std::vector<bool> may_fill_;  // By column. Text anywhere else would be lost.
  size_t key_ = 0;
  std::vector<Column> values_;  // One is a string, and more are a hash.
  std::vector<std::string> notes_;
};

}  // namespace gyre::transfer
