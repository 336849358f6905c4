#include "storage/rocks/wal_format.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>

#include <xxhash.h>

#include "storage/keys.h"

namespace gyre::storage {
namespace {

// It begins and ends a frame, so that even a sector that holds one byte of it is not blank.
constexpr char kMarker = '\xa7';

constexpr size_t kSizeAt = 1;
constexpr size_t kPayloadHashAt = kSizeAt + kNumberBytes;
constexpr size_t kHeaderHashAt = kPayloadHashAt + kNumberBytes;
static_assert(kHeaderHashAt + kNumberBytes == kFrameHeaderBytes);

// The offset keeps a copy of a frame, inside some value, from passing for a frame.
uint64_t HeaderHash(std::span<const char> header, uint64_t offset) {
  return XXH3_64bits_withSeed(header.data(), kHeaderHashAt, offset);
}

struct Header {
  size_t payload_bytes;
  uint64_t payload_hash;

  size_t frame_bytes() const { return kFrameHeaderBytes + payload_bytes + kFrameTrailerBytes; }
};

std::optional<Header> HeaderAt(std::string_view file, size_t offset) {
  const std::string_view bytes = file.substr(offset, kFrameHeaderBytes);
  if (bytes.size() < kFrameHeaderBytes ||
      LeadingNumber(bytes.substr(kHeaderHashAt)) != HeaderHash(bytes, offset)) {
    return std::nullopt;
  }
  return Header{LeadingNumber(bytes.substr(kSizeAt)), LeadingNumber(bytes.substr(kPayloadHashAt))};
}

bool IsWhole(std::string_view frame, const Header& header) {
  return frame.size() == header.frame_bytes() && frame.ends_with(kMarker) &&
         XXH3_64bits(&frame[kFrameHeaderBytes], header.payload_bytes) == header.payload_hash;
}

bool IsBlank(std::string_view bytes) { return bytes.find_first_not_of('\0') == bytes.npos; }

// Whether some sector of these bytes was never written. Before the write, all of them were zeros or
// lay past the end of the file.
bool LacksSector(std::string_view file, size_t begin, size_t end) {
  if (end > file.size()) return true;
  while (begin < end) {
    const size_t sector_end = (begin / kSectorBytes + 1) * kSectorBytes;
    if (IsBlank(file.substr(begin, sector_end - begin))) return true;
    begin = sector_end;
  }
  return false;
}

WalEnding::Kind Diagnose(std::string_view file, size_t offset) {
  if (IsBlank(file.substr(offset))) return WalEnding::kClean;

  // A frame is written only after the one before it is synced.
  for (size_t at = offset; (at = file.find(kMarker, at + 1)) != file.npos;) {
    if (HeaderAt(file, at)) return WalEnding::kDamaged;
  }
  const std::optional<Header> header = HeaderAt(file, offset);
  const size_t end = offset + (header ? header->frame_bytes() : kFrameHeaderBytes);
  if (header && end < file.size() && !IsBlank(file.substr(end))) return WalEnding::kDamaged;
  return LacksSector(file, offset, end) ? WalEnding::kTorn : WalEnding::kDamaged;
}

}  // namespace

void SealFrame(std::span<char> frame, uint64_t file_offset) {
  const auto set = [frame](size_t at, uint64_t number) {
    NumberKey(number).copy(&frame[at], kNumberBytes);
  };
  const size_t payload_bytes = frame.size() - kFrameHeaderBytes - kFrameTrailerBytes;
  frame.front() = frame.back() = kMarker;
  set(kSizeAt, payload_bytes);
  set(kPayloadHashAt, XXH3_64bits(&frame[kFrameHeaderBytes], payload_bytes));
  set(kHeaderHashAt, HeaderHash(frame, file_offset));
}

WalEnding Unframe(std::string& file) {
  size_t offset = 0;
  size_t kept = 0;
  while (const std::optional<Header> header = HeaderAt(file, offset)) {
    if (!IsWhole(std::string_view(file).substr(offset, header->frame_bytes()), *header)) break;
    std::memmove(&file[kept], &file[offset + kFrameHeaderBytes], header->payload_bytes);
    kept += header->payload_bytes;
    offset += header->frame_bytes();
  }
  const WalEnding ending{Diagnose(file, offset), offset};
  file.resize(kept);
  return ending;
}

}  // namespace gyre::storage
