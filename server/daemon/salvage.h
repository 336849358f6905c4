#pragma once

#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

#include "storage/store.h"

namespace gyre::runtime {

// Writes every data range of a stopped node's store as a backup, committed or not, and changes
// nothing in the store. Returns what to tell the operator.
absl::StatusOr<std::string> Salvage(storage::Store& store, const std::filesystem::path& directory);

}  // namespace gyre::runtime
