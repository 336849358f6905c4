#include "client/transfer/item.h"

#include <bit>

#include "base/limits.h"

namespace gyre::transfer {
namespace {

// With Protobuf's tag and length in front.
size_t Framed(size_t bytes) { return 1 + (std::bit_width(bytes | 1) + 6) / 7 + bytes; }

}  // namespace

size_t SizeOf(const Fields::value_type& field) {
  return Framed((field.first.empty() ? 0 : Framed(field.first.size())) +
                Framed(field.second.size()));
}

size_t SizeOf(const Item& item) {
  size_t bytes = item.key.size() + item.value.size();
  for (const auto& field : item.fields) bytes += SizeOf(field);
  return bytes;
}

absl::Status CheckLimits(const Item& item) {
  absl::Status status = CheckKeySize(item.key.size());
  status.Update(CheckValueSize(SizeOf(item) - item.key.size()));
  return status;
}

}  // namespace gyre::transfer
