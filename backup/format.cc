#include "backup/format.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include <fmt/core.h>
#include <xxhash.h>

#include "base/text.h"

namespace gyre::backup {
namespace {

constexpr int64_t kFormatVersion = 1;
constexpr std::string_view kFormatPrefix = "gyre backup format ";

static_assert(std::endian::native == std::endian::little);

template <typename Number>
void AppendNumber(Number number, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

template <typename Number>
std::optional<Number> TakeNumber(std::string_view& bytes) {
  Number number = 0;
  if (bytes.size() < sizeof(number)) return std::nullopt;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&number), sizeof(number)));
  return number;
}

std::optional<std::string_view> TakeSized(std::string_view& bytes) {
  const std::optional<uint32_t> size = TakeNumber<uint32_t>(bytes);
  if (!size || *size > bytes.size()) return std::nullopt;
  const std::string_view taken = bytes.substr(0, *size);
  bytes.remove_prefix(*size);
  return taken;
}

}  // namespace

uint64_t Checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t Chain(uint64_t checksum, uint64_t next) {
  return XXH3_64bits_withSeed(&next, sizeof(next), checksum);
}

std::string SealManifest(std::string_view serialized) {
  std::string file = fmt::format("{}{}\n", kFormatPrefix, kFormatVersion);
  AppendNumber(Checksum(serialized), file);
  file += serialized;
  return file;
}

absl::StatusOr<v1::Manifest> UnsealManifest(std::string_view file) {
  const size_t line_end = file.find('\n');
  std::optional<int64_t> version;
  if (file.starts_with(kFormatPrefix) && line_end != std::string_view::npos) {
    version = ParseInteger(file.substr(0, line_end).substr(kFormatPrefix.size()));
  }
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(fmt::format(
        "has format {}, and this gyre reads only format {}. Restore it with a newer gyre", *version,
        kFormatVersion));
  }
  if (version != kFormatVersion) return absl::DataLossError("its MANIFEST is not Gyre's");

  file.remove_prefix(line_end + 1);
  const std::optional<uint64_t> checksum = TakeNumber<uint64_t>(file);
  if (checksum != Checksum(file)) return absl::DataLossError("its MANIFEST fails its checksum");
  v1::Manifest manifest;
  if (!manifest.ParseFromArray(file.data(), static_cast<int>(file.size()))) {
    return absl::DataLossError("its MANIFEST is malformed");
  }
  return manifest;
}

std::string BlockHeader::Encode() const {
  std::string bytes;
  AppendNumber(length, bytes);
  AppendNumber(checksum, bytes);
  return bytes;
}

BlockHeader BlockHeader::Decode(std::string_view bytes) {
  return {.length = TakeNumber<uint32_t>(bytes).value(),
          .checksum = TakeNumber<uint64_t>(bytes).value()};
}

void AppendRow(std::string_view key, std::string_view stored, std::string& rows) {
  for (const std::string_view part : {key, stored}) {
    AppendNumber(static_cast<uint32_t>(part.size()), rows);
    rows += part;
  }
}

bool TakeRow(std::string_view& rows, v1::Item& item) {
  const std::optional<std::string_view> key = TakeSized(rows);
  const std::optional<std::string_view> stored = TakeSized(rows);
  v1::Value value;
  if (!key || !stored || !value.ParseFromArray(stored->data(), static_cast<int>(stored->size()))) {
    return false;
  }
  if (key->size() > kMaxKeyBytes || value.data().size() > kMaxValueBytes) return false;
  if (value.revision() == 0 || value.deadline() < 0 || !v1::Type_IsValid(value.type()))
    return false;

  item.Clear();
  item.set_key(key->data(), key->size());
  item.set_type(value.type());
  item.set_revision(value.revision());
  item.set_expires_at_ms(value.deadline());
  if (value.type() == v1::STRING) {
    item.mutable_value()->swap(*value.mutable_data());
    return true;
  }
  v1::Hash hash;
  if (!hash.ParseFromString(value.data()) || hash.fields().empty()) return false;
  item.mutable_fields()->Swap(hash.mutable_fields());
  return std::all_of(item.fields().begin(), item.fields().end(),
                     [](const v1::Field& field) { return field.has_value(); });
}

}  // namespace gyre::backup
