#pragma once

#include <filesystem>
#include <memory>

#include <absl/status/statusor.h>

#include "base/descriptor.h"
#include "storage/engine.h"
#include "storage/rocks/data_directory.h"

namespace gyre::storage {

// Opens the RocksDB in `path`. The engine keeps `lock` until it has closed the database.
absl::StatusOr<std::unique_ptr<Engine>> OpenRocksEngine(const std::filesystem::path& path,
                                                        const DataDirectoryOptions& options,
                                                        bool create, Descriptor lock);

}  // namespace gyre::storage
