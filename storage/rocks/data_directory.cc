#include "storage/rocks/data_directory.h"

#include <array>
#include <cerrno>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/files.h"
#include "base/text.h"
#include "storage/rocks/rocks_engine.h"

namespace gyre::storage {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFormatVersion = 1;
constexpr std::string_view kFormatPrefix = "gyre data format ";

constexpr const char* kFormatFile = "FORMAT";
// Takes the name above once the database exists. Until then a crash leaves a directory that is
// known to be ours, and to hold nothing.
constexpr const char* kDraftFormatFile = "FORMAT.new";
constexpr const char* kDatabaseFolder = "rocksdb";

absl::Status Refusal(const fs::path& path, std::string_view problem) {
  return absl::FailedPreconditionError(
      fmt::format("the data directory {} {}", Printable(path.native()), problem));
}

absl::Status Failure(const fs::path& path, std::string_view action, std::error_code error) {
  return Refusal(path, fmt::format("cannot be {}: {}. Fix that, or name another with --data-dir.",
                                   action, error.message()));
}

// The lock is on the directory itself, so that taking it writes nothing.
absl::StatusOr<Descriptor> Lock(const fs::path& path) {
  Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return Failure(path, "opened", LastError());
  if (::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return directory;
  if (errno != EWOULDBLOCK) return Failure(path, "locked", LastError());
  return Refusal(path,
                 "is locked by another process. Stop that gyred, or give this one a directory of "
                 "its own with --data-dir.");
}

absl::Status CheckFormat(const fs::path& path) {
  const Descriptor file(::open((path / kFormatFile).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 64> buffer{};
  const ssize_t size = file.valid() ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
  if (size < 0) return Failure(path, "read", LastError());

  std::string_view text(buffer.data(), size);
  std::optional<int64_t> version;
  if (text.starts_with(kFormatPrefix)) {
    text.remove_prefix(kFormatPrefix.size());
    version = ParseInteger(text.substr(0, text.find('\n')));
  }
  if (version == kFormatVersion) return absl::OkStatus();
  if (version > kFormatVersion) {
    return Refusal(path, fmt::format("has format {}, and this gyred reads only format {}. Run the "
                                     "newer gyred that wrote it.",
                                     *version, kFormatVersion));
  }
  return Refusal(path,
                 "has a FORMAT file that is not Gyre's. Name an empty directory with --data-dir.");
}

absl::Status CheckUnused(const fs::path& path) {
  std::error_code error;
  const bool has_draft = fs::exists(path / kDraftFormatFile, error);
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    // A freshly made file system has lost+found at its root.
    if (name == "lost+found" || name == kDraftFormatFile) continue;
    if (name == kDatabaseFolder && has_draft) continue;
    return Refusal(path, fmt::format("is not Gyre's: it holds {} but no FORMAT file. Name an "
                                     "empty directory with --data-dir.",
                                     Printable(name.native())));
  }
  return error ? Failure(path, "read", error) : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Engine>> Create(const fs::path& path,
                                               const DataDirectoryOptions& options,
                                               Descriptor lock) {
  const fs::path draft = path / kDraftFormatFile;
  const std::string text = fmt::format("{}{}\n", kFormatPrefix, kFormatVersion);
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file.valid() || ::write(file.get(), text.data(), text.size()) != std::ssize(text) ||
      ::fsync(file.get()) != 0 || !SyncDirectory(path)) {
    return Failure(path, "written", LastError());
  }

  std::error_code error;
  fs::remove_all(path / kDatabaseFolder, error);
  if (!error) error = MakeDirectory(path / kDatabaseFolder);
  if (error) return Failure(path, "written", error);
  auto engine = OpenRocksEngine(path / kDatabaseFolder, options, /*create=*/true, std::move(lock));
  if (!engine.ok()) return engine;

  if (::rename(draft.c_str(), (path / kFormatFile).c_str()) != 0 || !SyncDirectory(path)) {
    return Failure(path, "written", LastError());
  }
  return engine;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> OpenDataDirectory(const fs::path& path,
                                                          const DataDirectoryOptions& options) {
  std::error_code error;
  if (!options.create && !fs::exists(path / kFormatFile, error) && !error) {
    return Refusal(path, "is missing, or holds no node's data. Name a node's with --data-dir.");
  }
  if (options.create) error = MakeDirectory(path);
  if (error) return Failure(path, options.create ? "made" : "read", error);
  absl::StatusOr<Descriptor> lock = Lock(path);
  if (!lock.ok()) return lock.status();

  const bool has_format = fs::exists(path / kFormatFile, error);
  if (error) return Failure(path, "read", error);
  if (absl::Status status = has_format ? CheckFormat(path) : CheckUnused(path); !status.ok()) {
    return status;
  }
  if (::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) {
    return Failure(path, "written", LastError());
  }

  if (!has_format) return Create(path, options, *std::move(lock));
  return OpenRocksEngine(path / kDatabaseFolder, options, /*create=*/false, *std::move(lock));
}

}  // namespace gyre::storage
