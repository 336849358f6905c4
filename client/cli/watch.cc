// gyre watch.

#include <cerrno>
#include <cstring>
#include <fstream>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/rows.h"

namespace gyre::cli {
namespace {

constexpr std::chrono::milliseconds kSaveInterval = 1s;
constexpr size_t kMaxBookmarkBytes = 1 * kMiB;

absl::Status FileError(std::string_view verb, const std::string& path) {
  return absl::InvalidArgumentError(fmt::format("cannot {} the bookmark in \"{}\": {}", verb,
                                                Printable(path), std::strerror(errno)));
}

// Empty if there is no such file yet.
absl::StatusOr<std::string> LoadBookmark(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file && errno == ENOENT) return std::string();
  std::string bookmark(kMaxBookmarkBytes, '\0');
  file.read(bookmark.data(), bookmark.size());
  if (!file.is_open() || file.bad()) return FileError("read", path);
  bookmark.resize(file.gcount());
  if (bookmark.empty()) {
    return absl::InvalidArgumentError(fmt::format(
        "the bookmark in \"{}\" is empty; delete the file to watch from now", Printable(path)));
  }
  return bookmark;
}

// By renaming, so that the command may be killed at any moment.
absl::Status SaveBookmark(const std::string& path, const std::string& bookmark) {
  const std::string draft = path + ".new";
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.valid() ||
      ::write(file.get(), bookmark.data(), bookmark.size()) != std::ssize(bookmark) ||
      ::fsync(file.get()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
    return FileError("write", path);
  }
  return absl::OkStatus();
}

void Print(const Common& common, const std::vector<KeyChange>& changes) {
  Rows rows;
  for (const KeyChange& change : changes) {
    if (common.json) {
      json::PrintChange(change);
    } else if (change.deleted) {
      rows.Add({"delete", change.item.key});
    } else {
      rows.Add({"put", change.item.key}, change.item);
    }
  }
  rows.Print();
}

}  // namespace

Exit Watch(const Common& common, const std::string& prefix, const WatchCommandOptions& options) {
  const std::optional<std::string>& path = options.bookmark_file;
  absl::StatusOr<std::string> saved = path ? LoadBookmark(*path) : std::string();
  if (!saved.ok()) return Fail(Exit::kUsage, MessageOf(saved.status()));
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  absl::StatusOr<Watcher> watcher = options.exact ? client->WatchKey(prefix, {.bookmark = *saved})
                                                  : client->Watch(prefix, {.bookmark = *saved});
  if (absl::IsInvalidArgument(watcher.status()))
    return Fail(Exit::kUsage, MessageOf(watcher.status()));
  if (!watcher.ok()) return Fail(watcher.status());

  Instant next_save;
  for (bool first = true; std::ferror(stdout) == 0; first = false) {
    if (const Instant now = std::chrono::steady_clock::now(); path && now >= next_save) {
      next_save = now + kSaveInterval;
      const absl::Status status = SaveBookmark(*path, watcher->Bookmark());
      if (!status.ok()) return Fail(Exit::kUsage, MessageOf(status));
    }
    if (first) Say(stderr, "Watching. Ctrl-C stops.");

    const absl::StatusOr<std::vector<KeyChange>> changes = watcher->Next(kSaveInterval);
    if (!changes.ok()) return Fail(changes.status());
    Print(common, *changes);
  }
  return Exit::kDone;
}

}  // namespace gyre::cli
