#include "backup/reader.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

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

// Above any seq or time that a cluster can have, and far from overflowing.
constexpr uint64_t kImpossible = uint64_t{1} << 62;

absl::Status Refusal(std::string_view name, std::string_view problem) {
  return absl::FailedPreconditionError(fmt::format("the backup in {} {}", name, problem));
}

absl::Status Unreadable(std::string_view name, std::error_code error = LastError()) {
  return Refusal(name, "cannot be read: " + error.message());
}

absl::Status Damage(std::string_view name, std::string_view how) {
  return absl::DataLossError(
      fmt::format("the backup in {} is damaged: {}. Use another copy of it", name, how));
}

// A pipe in the file's place must not keep us waiting.
Descriptor OpenFile(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

std::optional<uint64_t> SizeOf(const Descriptor& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return std::nullopt;
  return status.st_size;
}

absl::StatusOr<std::string> ReadAt(std::string_view name, const Descriptor& file, uint64_t offset,
                                   size_t size) {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t got =
        ::pread(file.get(), bytes.data() + done, size - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return Unreadable(name);
    if (got == 0) return Damage(name, "a file shrank while it was read");
    done += got;
  }
  return bytes;
}

// The size that the data must have. Nothing if the manifest contradicts itself.
std::optional<uint64_t> DataBytesOf(const v1::Manifest& manifest, const Ring& ring) {
  const bool live = manifest.salvaged_from() == 0;
  if (live && std::cmp_not_equal(manifest.ranges_size(), ring.range_count())) return std::nullopt;
  if (manifest.taken_at_us() >= kImpossible) return std::nullopt;

  std::vector<bool> seen(ring.range_count());
  uint64_t end = 0;
  for (const v1::Manifest::Range& range : manifest.ranges()) {
    if (range.range() >= seen.size() || seen[range.range()] || range.offset() != end ||
        range.bytes() >= kImpossible - end || (range.bytes() == 0) != (range.keys() == 0) ||
        range.position().seq() >= kImpossible) {
      return std::nullopt;
    }
    seen[range.range()] = true;
    end += range.bytes();
  }
  return end;
}

}  // namespace

absl::StatusOr<Reader> Reader::Open(const fs::path& directory) {
  std::string name = Printable(directory.native());
  const Descriptor manifest = OpenFile(directory / kManifestFile);
  if (!manifest.valid()) {
    const std::error_code error = LastError();
    if (error != std::errc::no_such_file_or_directory) return Unreadable(name, error);
    if (OpenFile(directory / kDataFile).valid()) {
      return Refusal(name, "is unfinished: it has no MANIFEST, which is written last. Use another");
    }
    return absl::FailedPreconditionError(fmt::format(
        "there is no backup in {}. Name a directory that gyre backup or gyred --salvage wrote",
        name));
  }
  const std::optional<uint64_t> size = SizeOf(manifest);
  if (!size) return Unreadable(name);
  const absl::StatusOr<std::string> bytes =
      ReadAt(name, manifest, 0, std::min<uint64_t>(*size, kMaxManifestBytes));
  if (!bytes.ok()) return bytes.status();

  // A newer format may have no such file, and must be named as newer.
  Descriptor data = OpenFile(directory / kDataFile);
  if (!data.valid() && errno != ENOENT) return Unreadable(name);
  return Open(std::move(name), *bytes, std::move(data));
}

absl::StatusOr<Reader> Reader::Open(std::string name, std::string_view manifest, Descriptor data) {
  absl::StatusOr<v1::Manifest> inside = UnsealManifest(manifest);
  if (absl::IsDataLoss(inside.status())) return Damage(name, MessageOf(inside.status()));
  if (!inside.ok()) return Refusal(name, MessageOf(inside.status()));

  absl::StatusOr<RingPtr> ring = Ring::Create(inside->ring());
  if (!ring.ok()) return Damage(name, MessageOf(ring.status()));
  const std::optional<uint64_t> expected = DataBytesOf(*inside, **ring);
  if (!expected) return Damage(name, "its MANIFEST contradicts itself");

  if (!data.valid()) return Damage(name, "its DATA is missing");
  const std::optional<uint64_t> size = SizeOf(data);
  if (!size) return Unreadable(name);
  if (size != expected) {
    return Damage(name, fmt::format("its DATA has {} bytes, and should have {}", *size, *expected));
  }
  return Reader(std::move(name), *std::move(inside), *std::move(ring), std::move(data));
}

Reader::Reader(std::string name, v1::Manifest manifest, RingPtr ring, Descriptor data)
    : name_(std::move(name)),
      manifest_(std::move(manifest)),
      ring_(std::move(ring)),
      data_(std::move(data)) {}

absl::Status Reader::ReadAll(ItemSink sink) const {
  for (const v1::Manifest::Range& range : manifest_.ranges()) {
    for (Cursor cursor(*this, range); !cursor.done();) {
      if (absl::Status status = cursor.Next(sink); !status.ok()) return status;
    }
  }
  return absl::OkStatus();
}

absl::Status Reader::Cursor::Next(ItemSink sink) {
  const uint64_t offset = range_->offset() + bytes_;
  const uint64_t left = range_->bytes() - bytes_;
  if (left < BlockHeader::kBytes) return Damaged("is cut short");
  const absl::StatusOr<std::string> start =
      ReadAt(reader_->name_, reader_->data_, offset, BlockHeader::kBytes);
  if (!start.ok()) return start.status();
  const BlockHeader header = BlockHeader::Decode(*start);
  if (header.length > std::min<uint64_t>(kMaxBlockBytes, left - BlockHeader::kBytes)) {
    return Damaged("has an impossible length");
  }

  const absl::StatusOr<std::string> block =
      ReadAt(reader_->name_, reader_->data_, offset + BlockHeader::kBytes, header.length);
  if (!block.ok()) return block.status();
  if (Checksum(*block) != header.checksum) return Damaged("fails its checksum");
  checksum_ = Chain(checksum_, header.checksum);

  v1::Item item;
  for (std::string_view rows = *block; !rows.empty(); ++keys_) {
    if (!TakeRow(rows, item)) return Damaged("has a malformed row");
    if (absl::Status status = sink(item); !status.ok()) return status;
  }
  const bool last = left == BlockHeader::kBytes + header.length;
  if (last && (checksum_ != range_->checksum() || keys_ != range_->keys())) {
    return Damaged("ends other rows than the MANIFEST lists");
  }
  bytes_ += BlockHeader::kBytes + header.length;
  return absl::OkStatus();
}

absl::Status Reader::Cursor::Damaged(std::string_view how) const {
  return Damage(reader_->name_, fmt::format("the block of range {} at byte {} of its DATA {}",
                                            range_->range(), range_->offset() + bytes_, how));
}

}  // namespace gyre::backup
