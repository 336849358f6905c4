#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "gyre/v1/range.pb.h"
#include "storage/value.h"

namespace gyre::data {

// A v1::Hash while it is looked into or changed. It borrows every name and value, since a
// message would take three allocations for each field, also for those that nobody asks about.
class Hash {
 public:
  explicit Hash(const storage::Value& value);  // It must be a hash, or absent.

  size_t size() const { return size_; }
  std::optional<std::string_view> Find(std::string_view name);
  void CopyTo(google::protobuf::RepeatedPtrField<v1::Field>& out) const;

  // True if the field is new.
  bool Set(std::string_view name, std::string_view value);
  // True if the field existed.
  bool Erase(std::string_view name);

  std::string Encode() const;  // A value's data.

 private:
  struct Field {
    std::string_view name;
    std::optional<std::string_view> value;  // Nothing once it is erased.
  };

  Field* Look(std::string_view name);

  std::vector<Field> fields_;
  size_t size_ = 0;
  size_t looks_ = 0;
  absl::flat_hash_map<std::string_view, size_t> index_;  // Once it has paid to make one.
};

}  // namespace gyre::data
