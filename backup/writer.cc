#include "backup/writer.h"

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backup/format.h"
#include "base/files.h"
#include "base/text.h"

namespace gyre::backup {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDraftManifestFile = "MANIFEST.new";

absl::Status CannotWrite(const fs::path& directory, std::error_code error = LastError()) {
  return absl::AbortedError(fmt::format("cannot write a backup in {}: {}",
                                        Printable(directory.native()), error.message()));
}

Descriptor CreateFile(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE));
}

bool WriteAt(const Descriptor& file, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size =
        ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return false;
    offset += size;
    bytes.remove_prefix(size);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Writer>> Writer::Create(const fs::path& directory) {
  std::error_code error = MakeDirectory(directory);
  if (error) return CannotWrite(directory, error);
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    // A freshly made file system has lost+found at its root.
    if (entry->path().filename() == "lost+found") continue;
    return absl::FailedPreconditionError(fmt::format(
        "{} is not empty: it holds {}. A backup overwrites nothing, so name a new directory",
        Printable(directory.native()), Printable(entry->path().filename().native())));
  }
  if (error) return CannotWrite(directory, error);

  Descriptor data = CreateFile(directory / kDataFile);
  if (!data.valid()) return CannotWrite(directory);
  return std::unique_ptr<Writer>(new Writer(directory, std::move(data)));
}

Writer::Writer(fs::path directory, Descriptor data)
    : directory_(std::move(directory)), data_(std::move(data)) {}

Writer::~Writer() {
  if (committed_) return;
  for (const char* name : {kManifestFile, kDraftManifestFile, kDataFile}) {
    ::unlink((directory_ / name).c_str());
  }
}

fs::path Writer::data_file() const { return directory_ / kDataFile; }

absl::Status Writer::Add(const v1::Chunk& chunk) {
  if (chunk.index() == 0) {
    open_.Clear();
    open_.set_range(chunk.range());
    open_.set_offset(bytes_);
    next_index_ = 0;
  }
  if (chunk.range() != open_.range() || chunk.index() != next_index_ ||
      whole_.contains(chunk.range()) || chunk.rows().size() > kMaxBlockBytes ||
      chunk.checksum() != Checksum(chunk.rows())) {
    return absl::AbortedError(fmt::format("range {} was damaged on its way here", chunk.range()));
  }

  if (!chunk.rows().empty()) {
    const BlockHeader header{static_cast<uint32_t>(chunk.rows().size()), chunk.checksum()};
    const uint64_t offset = open_.offset() + open_.bytes();
    if (!WriteAt(data_, offset, header.Encode()) ||
        !WriteAt(data_, offset + BlockHeader::kBytes, chunk.rows())) {
      return CannotWrite(directory_);
    }
    open_.set_bytes(open_.bytes() + BlockHeader::kBytes + header.length);
    open_.set_keys(open_.keys() + chunk.keys());
    open_.set_checksum(Chain(open_.checksum(), header.checksum));
  }
  ++next_index_;
  if (!chunk.has_position()) return absl::OkStatus();

  *open_.mutable_position() = chunk.position();
  *manifest_.add_ranges() = open_;
  whole_.insert(open_.range());
  keys_ += open_.keys();
  bytes_ += open_.bytes();
  next_index_ = 0;
  return absl::OkStatus();
}

absl::Status Writer::Commit(const Ring& ring, std::chrono::system_clock::time_point taken_at,
                            NodeId salvaged_from) {
  if (::ftruncate(data_.get(), static_cast<off_t>(bytes_)) != 0 || ::fsync(data_.get()) != 0 ||
      !SyncDirectory(directory_)) {
    return CannotWrite(directory_);
  }

  *manifest_.mutable_ring() = ring.proto();
  manifest_.set_taken_at_us(taken_at.time_since_epoch() / 1us);
  manifest_.set_salvaged_from(Raw(salvaged_from));
  const fs::path draft = directory_ / kDraftManifestFile;
  const Descriptor file = CreateFile(draft);
  committed_ = file.valid() && WriteAt(file, 0, SealManifest(manifest_.SerializeAsString())) &&
               ::fsync(file.get()) == 0 &&
               std::rename(draft.c_str(), (directory_ / kManifestFile).c_str()) == 0 &&
               SyncDirectory(directory_);
  return committed_ ? absl::OkStatus() : CannotWrite(directory_);
}

}  // namespace gyre::backup
