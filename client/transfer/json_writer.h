#pragma once

#include <span>
#include <string>

#include "gyre/types.h"

namespace gyre::transfer {

// Appends a line of JSON for each item, which JsonReader reads back as the very same item.
void AppendJsonLines(std::span<const Item> items, std::string& text);

}  // namespace gyre::transfer
