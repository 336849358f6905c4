#include "client/transfer/output.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

namespace gyre::transfer {
namespace {

// Such as /dev/stdout. Replacing the file behind it would undo a shell's ">>".
bool IsStandardOutput(const struct stat& file) {
  struct stat out{};
  return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file.st_dev && out.st_ino == file.st_ino;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Output>> Output::Open(const std::string& path) {
  std::unique_ptr<Output> output(new Output());
  output->shown_ = path == "-" ? "standard output" : path;
  struct stat existing{};
  const bool exists = stat(path.c_str(), &existing) == 0;

  bool opened = false;
  if (path == "-" || (exists && IsStandardOutput(existing))) {
    output->is_standard_output_ = true;
    output->file_ = Descriptor(dup(STDOUT_FILENO));
    opened = output->file_.valid();
  } else if (path.empty() || (exists && !S_ISREG(existing.st_mode))) {
    output->file_ = Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    opened = output->file_.valid();
  } else if (exists) {
    opened =
        access(path.c_str(), W_OK) == 0 && output->OpenDraft(path, existing.st_mode & ACCESSPERMS);
  } else {
    opened = output->OpenDraft(path, DEFFILEMODE);
  }
  if (!opened) return absl::InvalidArgumentError(output->CannotWrite());
  return output;
}

bool Output::OpenDraft(const std::string& path, mode_t mode) {
  // A symbolic link stays, and what it points to is replaced.
  std::error_code error;
  target_ = std::filesystem::weakly_canonical(std::filesystem::current_path(error) / path, error);
  if (error) {
    errno = error.value();
    return false;
  }
  const std::filesystem::path draft =
      target_.parent_path() / fmt::format("gyre-export-{:08x}.partial", std::random_device()());
  file_ = Descriptor(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (file_.valid()) draft_ = draft;
  return file_.valid();
}

Output::~Output() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::Status Output::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(file_.get(), bytes.data(), bytes.size());
    if (size < 0 && errno != EINTR) return absl::AbortedError(CannotWrite());
    if (size > 0) bytes.remove_prefix(size);
  }
  return absl::OkStatus();
}

absl::Status Output::Commit() {
  if (draft_.empty()) return absl::OkStatus();
  if (fsync(file_.get()) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) {
    return absl::AbortedError(CannotWrite());
  }
  draft_.clear();
  // A folder may allow writing but not reading, and then its entries cannot be synced.
  const Descriptor folder(open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.valid() && fsync(folder.get()) != 0) return absl::AbortedError(CannotWrite());
  return absl::OkStatus();
}

std::string Output::CannotWrite() const {
  return fmt::format("cannot write {}: {}", shown_, std::strerror(errno));
}

}  // namespace gyre::transfer
