#pragma once

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace gyre {

inline std::error_code LastError() { return {errno, std::generic_category()}; }

// Makes the directory's entries durable. False, with errno set, if it cannot.
bool SyncDirectory(const std::filesystem::path& path);

// Makes the directory and its missing parents, so that a power cut cannot take them away again.
std::error_code MakeDirectory(const std::filesystem::path& path);

}  // namespace gyre
