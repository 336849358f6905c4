#pragma once

#include <cstddef>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "gyre/types.h"

namespace gyre::transfer {

// Takes a source's items, in order. An error stops the source, which returns it unchanged.
using Sink = absl::FunctionRef<absl::Status(Item)>;

// What a field counts towards the limit on its hash.
size_t SizeOf(const Fields::value_type& field);
// Of the key and all that it holds.
size_t SizeOf(const Item& item);

// InvalidArgument, naming the limit, if a cluster would refuse the item.
absl::Status CheckLimits(const Item& item);

}  // namespace gyre::transfer
