#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include <absl/status/statusor.h>

#include "base/units.h"
#include "storage/engine.h"

namespace gyre::storage {

struct DataDirectoryOptions {
  // For all of storage: memtables, the block cache and the store's value cache. None is taken
  // until it is needed.
  size_t memory_bytes = 600 * kMiB;
  // Table files kept open. Fewer makes reads of a large store slower.
  int open_files = 512;
  // Without this, a missing or empty directory is refused.
  bool create = true;

  // The part of `memory_bytes` that the engine leaves for StoreOptions::cache_bytes.
  size_t value_cache_bytes() const { return memory_bytes / 3; }
};

// Opens a node's data directory, or makes one if the path is missing or empty. It stays locked
// until the engine is destroyed. A directory that is locked, foreign, unwritable or of a newer
// format is left untouched. Every error names its cause and its remedy.
//
// If the engine later fails to read, or finds damage, it logs why and ends the process.
absl::StatusOr<std::unique_ptr<Engine>> OpenDataDirectory(const std::filesystem::path& path,
                                                          const DataDirectoryOptions& options);

}  // namespace gyre::storage
