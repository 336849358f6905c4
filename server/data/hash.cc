#include "server/data/hash.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace gyre::data {

Fields FieldsOf(const storage::Value& value) {
  v1::Hash hash;
  GYRE_CHECK(hash.ParseFromArray(value.data.data(), static_cast<int>(value.data.size())));
  return std::move(*hash.mutable_fields());
}

Hash::Hash(const storage::Value& value) : fields_(FieldsOf(value)) {
  index_.reserve(fields_.size());
  for (v1::Field& field : fields_) index_.emplace(field.name(), &field);
}

const std::string* Hash::Find(std::string_view name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &found->second->value();
}

bool Hash::Set(const std::string& name, std::string value) {
  auto found = index_.find(name);
  const bool is_new = found == index_.end();
  if (is_new) {
    v1::Field* field = fields_.Add();
    field->set_name(name);
    found = index_.emplace(field->name(), field).first;
  }
  found->second->set_value(std::move(value));
  return is_new;
}

bool Hash::Erase(std::string_view name) {
  const auto erased = index_.extract(name);
  if (erased) erased.mapped()->clear_value();
  return !erased.empty();
}

std::string Hash::Encode() && {
  const auto erased = [](const v1::Field& field) { return !field.has_value(); };
  fields_.erase(std::remove_if(fields_.begin(), fields_.end(), erased), fields_.end());
  v1::Hash hash;
  hash.mutable_fields()->Swap(&fields_);
  return hash.SerializeAsString();
}

}  // namespace gyre::data
