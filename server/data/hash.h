#pragma once

#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "gyre/v1/range.pb.h"
#include "storage/value.h"

namespace gyre::data {

using Fields = google::protobuf::RepeatedPtrField<v1::Field>;

// Those of a value that is a hash, or absent.
Fields FieldsOf(const storage::Value& value);

// A hash while it is looked into or changed.
class Hash {
 public:
  explicit Hash(const storage::Value& value);

  bool empty() const { return index_.empty(); }
  const std::string* Find(std::string_view name) const;  // Null if there is no such field.

  // True if the field is new.
  bool Set(const std::string& name, std::string value);
  // True if the field existed.
  bool Erase(std::string_view name);

  // A value's data. The hash is of no further use.
  std::string Encode() &&;

 private:
  Fields fields_;  // An erased one stays, without a value.
  absl::flat_hash_map<std::string_view, v1::Field*> index_;
};

}  // namespace gyre::data
