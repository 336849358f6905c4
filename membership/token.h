#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "membership/ids.h"

namespace gyre {

inline constexpr size_t kTokenCount = 16384;

// What stands between the key's first '{' and the next '}', if anything does.
std::optional<std::string_view> TagOf(std::string_view key);

// Hashes only the key's {tag} if it has one, so keys that share a tag share a range.
Token TokenOf(std::string_view key);

}  // namespace gyre
