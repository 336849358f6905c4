#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/descriptor.h"

namespace gyre {

namespace fs = std::filesystem;

bool SyncDirectory(const fs::path& path) {
  const Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return directory.valid() && ::fsync(directory.get()) == 0;
}

std::error_code MakeDirectory(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error) || error) return error;
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  if (const std::error_code parent_error = MakeDirectory(parent)) return parent_error;
  if (fs::create_directory(path, error) && !SyncDirectory(parent)) return LastError();
  return error;
}

}  // namespace gyre
