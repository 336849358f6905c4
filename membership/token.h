#pragma once

#include <cstddef>
#include <string_view>

#include "membership/ids.h"

namespace gyre {

inline constexpr size_t kTokenCount = 16384;

// Hashes only the key's {tag} if it has one, so keys that share a tag share a range.
Token TokenOf(std::string_view key);

}  // namespace gyre
