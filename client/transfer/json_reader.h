#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "client/transfer/input.h"
#include "client/transfer/item.h"
#include "client/transfer/members.h"
#include "client/transfer/options.h"

namespace gyre::transfer {

// Whether it begins as an object, or as an array of them. No table does: "{tag}key,1" has no quote.
bool LooksLikeJson(std::string_view head);

// How JSON becomes items: each member of one object, or each record of a sequence or an array.
class JsonReader {
 public:
  // InvalidArgument if one object could be a record as well as a set of keys.
  static absl::StatusOr<JsonReader> Plan(std::string_view head, const FileOptions& options,
                                         bool named_lines);

  absl::Status Read(Input& input, Sink sink) const;

 private:
  JsonReader(Shape shape, const FileOptions& options)
      : shape_(shape), key_member_(options.key_column), value_member_(options.value_column) {}

  Shape shape_;
  std::optional<std::string> key_member_;
  std::optional<std::string> value_member_;
};

}  // namespace gyre::transfer
