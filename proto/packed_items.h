// Page.packed_items.
#pragma once

#include <string>
#include <string_view>

#include "gyre/v1/operation.pb.h"

namespace gyre {

void PackItem(const v1::Item& item, std::string& packed);

// Takes the first item off. False if it is malformed.
bool UnpackItem(std::string_view& packed, v1::Item& item);

}  // namespace gyre
