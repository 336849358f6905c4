#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "base/descriptor.h"
#include "client/transfer/input.h"
#include "client/transfer/item.h"
#include "client/transfer/json_reader.h"
#include "client/transfer/options.h"
#include "client/transfer/table.h"

namespace gyre::transfer {

// The items of a file or a pipe, in any format that `gyre import` takes. Its own errors are
// InvalidArgument, and give the line, the cause and the remedy.
class FileReader {
 public:
  // Reads the first lines, to settle how all of them are read. `name` is only a hint to the format.
  static absl::StatusOr<FileReader> Open(Descriptor file, std::string_view name,
                                         const FileOptions& options);

  // From the start. Only once, unless it is rereadable. Every item is within the limits.
  absl::Status Read(Sink sink);

  bool rereadable() const { return input_.rereadable(); }
  std::optional<double> fraction() const { return input_.fraction(); }

  // Sentences on each line that is not read as data.
  std::vector<std::string> notes() const;

 private:
  using Plan = std::variant<Table, JsonReader>;

  FileReader(Input input, Plan plan) : input_(std::move(input)), plan_(std::move(plan)) {}

  Input input_;
  Plan plan_;
  bool begun_ = false;
};

}  // namespace gyre::transfer
