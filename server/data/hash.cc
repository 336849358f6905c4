#include "server/data/hash.h"

#include <algorithm>
#include <utility>

#include <google/protobuf/io/coded_stream.h>

#include "base/check.h"

namespace gyre::data {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// Indexing the fields takes about as long as this many searches through them.
constexpr size_t kLooksWithoutIndex = 16;

// Every part of a hash is a tag of one byte, a length, and that many bytes.
constexpr uint8_t TagOf(int field_number) { return field_number << 3 | 2; }

size_t PartBytes(size_t length) { return 1 + CodedOutputStream::VarintSize64(length) + length; }

std::string_view TakePart(int field_number, std::string_view& bytes) {
  CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                      static_cast<int>(bytes.size()));
  if (in.ReadTag() != TagOf(field_number)) return {};  // Protobuf leaves out an empty name.
  uint32_t length = 0;
  GYRE_CHECK(in.ReadVarint32(&length) && in.CurrentPosition() + size_t{length} <= bytes.size());
  const std::string_view part = bytes.substr(in.CurrentPosition(), length);
  bytes.remove_prefix(in.CurrentPosition() + length);
  return part;
}

uint8_t* BeginPart(int field_number, size_t length, uint8_t* out) {
  *out = TagOf(field_number);
  return CodedOutputStream::WriteVarint64ToArray(length, out + 1);
}

uint8_t* WritePart(int field_number, std::string_view part, uint8_t* out) {
  out = BeginPart(field_number, part.size(), out);
  return out + part.copy(reinterpret_cast<char*>(out), part.size());
}

}  // namespace

Hash::Hash(const storage::Value& value) {
  for (std::string_view rest = value.data; !rest.empty(); ++size_) {
    std::string_view field = TakePart(v1::Hash::kFieldsFieldNumber, rest);
    GYRE_CHECK(!field.empty());
    const std::string_view name = TakePart(v1::Field::kNameFieldNumber, field);
    fields_.push_back({name, TakePart(v1::Field::kValueFieldNumber, field)});
  }
}

Hash::Field* Hash::Look(std::string_view name) {
  if (++looks_ <= kLooksWithoutIndex) {
    const auto found = std::ranges::find(fields_, name, &Field::name);
    return found == fields_.end() ? nullptr : &*found;
  }
  while (index_.size() < fields_.size()) index_.emplace(fields_[index_.size()].name, index_.size());
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &fields_[found->second];
}

std::optional<std::string_view> Hash::Find(std::string_view name) {
  const Field* field = Look(name);
  return field == nullptr ? std::nullopt : field->value;
}

void Hash::CopyTo(google::protobuf::RepeatedPtrField<v1::Field>& out) const {
  for (const auto& [name, value] : fields_) {
    if (!value) continue;
    v1::Field& field = *out.Add();
    field.set_name(name.data(), name.size());
    field.set_value(value->data(), value->size());
  }
}

bool Hash::Set(std::string_view name, std::string_view value) {
  Field* field = Look(name);
  if (field == nullptr) field = &fields_.emplace_back(name);
  const bool is_new = !std::exchange(field->value, value).has_value();
  if (is_new) ++size_;
  return is_new;
}

bool Hash::Erase(std::string_view name) {
  Field* field = Look(name);
  if (field == nullptr || !std::exchange(field->value, std::nullopt)) return false;
  --size_;
  return true;
}

std::string Hash::Encode() const {
  const auto length_of = [](const Field& field) {
    return PartBytes(field.name.size()) + PartBytes(field.value->size());
  };
  size_t bytes = 0;
  for (const Field& field : fields_) bytes += field.value ? PartBytes(length_of(field)) : 0;

  std::string data(bytes, '\0');
  auto* out = reinterpret_cast<uint8_t*>(data.data());
  for (const Field& field : fields_) {
    if (!field.value) continue;
    out = BeginPart(v1::Hash::kFieldsFieldNumber, length_of(field), out);
    out = WritePart(v1::Field::kNameFieldNumber, field.name, out);
    out = WritePart(v1::Field::kValueFieldNumber, *field.value, out);
  }
  return data;
}

}  // namespace gyre::data
