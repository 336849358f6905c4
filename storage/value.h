#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "gyre/v1/range.pb.h"
#include "storage/position.h"

namespace gyre::storage {

using UnixMs = int64_t;
inline constexpr UnixMs kNever = std::numeric_limits<UnixMs>::max();

// A v1::Value that borrows its data, which may be megabytes that nobody asked for.
struct Value {
  Seq revision = 0;
  std::string_view data;
  UnixMs deadline = 0;  // 0 if it has none.
  v1::Type type = v1::STRING;

  bool present() const { return revision != 0; }
  bool EndsBy(UnixMs time) const { return deadline != 0 && deadline <= time; }
};

// No bytes decode to an absent value. Nothing if they are malformed.
std::optional<Value> DecodeValue(std::string_view stored);
std::string EncodeValue(const Value& value);

}  // namespace gyre::storage
