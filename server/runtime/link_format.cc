#include "server/runtime/link_format.h"

#include <bit>
#include <cstdint>
#include <cstring>

#include <fmt/core.h>
#include <xxhash.h>

#include "base/limits.h"
#include "base/text.h"

namespace gyre::runtime {
namespace {

constexpr std::string_view kMagic = "GYRELNK";
constexpr char kVersion = 1;

struct Header {
  uint32_t length;
  uint32_t length_hash;
  uint64_t frame_hash;
};
static_assert(sizeof(Header) == 16 && std::endian::native == std::endian::little);

uint32_t HashOfLength(uint32_t length) { return XXH3_64bits(&length, sizeof(length)); }

absl::StatusOr<bool> TakeGreeting(ByteQueue& input) {
  const std::string_view bytes = input.view();
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    return absl::InvalidArgumentError(
        "it is not a Gyre node; this port is for replication, and clients have others");
  }
  if (bytes.size() <= kMagic.size()) return false;
  if (const uint8_t version = bytes[kMagic.size()]; version != kVersion) {
    return absl::InvalidArgumentError(
        fmt::format("it speaks version {} of the link, and this node {}; upgrade the older one",
                    version, int{kVersion}));
  }
  input.Consume(kMagic.size() + 1);
  return true;
}

}  // namespace

bool FrameWriter::Append(const v1::Frame& frame, ByteQueue& output) {
  const size_t length = frame.ByteSizeLong();
  if (length > kMaxMessageBytes) return false;
  if (!std::exchange(greeted_, true)) {
    output.Append(kMagic);
    output.Append({&kVersion, 1});
  }

  char* const room = output.Reserve(sizeof(Header) + length).data();
  char* const body = room + sizeof(Header);
  frame.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(body));
  const Header header = {.length = static_cast<uint32_t>(length),
                         .length_hash = HashOfLength(length),
                         .frame_hash = XXH3_64bits(body, length)};
  std::memcpy(room, &header, sizeof(header));
  output.Commit(sizeof(header) + length);
  return true;
}

absl::StatusOr<bool> FrameReader::Take(ByteQueue& input, v1::Frame& frame) {
  if (!greeted_) {
    absl::StatusOr<bool> greeted = TakeGreeting(input);
    if (!greeted.value_or(false)) return greeted;
    greeted_ = true;
  }

  Header header{};
  if (input.size() < sizeof(header)) return false;
  std::memcpy(&header, input.view().data(), sizeof(header));
  if (header.length > kMaxMessageBytes) {
    return absl::InvalidArgumentError(fmt::format("a frame claims {} bytes, past the limit of {}",
                                                  header.length, FormatBytes(kMaxMessageBytes)));
  }
  if (header.length_hash != HashOfLength(header.length)) {
    return absl::DataLossError("a frame's length fails its checksum");
  }

  const std::string_view body = input.view().substr(sizeof(header), header.length);
  if (body.size() < header.length) return false;
  if (header.frame_hash != XXH3_64bits(body.data(), body.size())) {
    return absl::DataLossError("a frame fails its checksum");
  }
  if (!frame.ParseFromArray(body.data(), body.size())) {
    return absl::InvalidArgumentError("a frame is malformed");
  }
  input.Consume(sizeof(header) + body.size());
  return true;
}

}  // namespace gyre::runtime
