// The bytes of a backup, format 1. Numbers are little-endian.
//
//   MANIFEST  "gyre backup format 1\n", the XXH3 of the rest in 8 bytes, and a v1::Manifest
//   DATA      blocks, range after range
//   a block   the length of its rows in 4 bytes, their XXH3 in 8, and the rows
//   a row     a key and a serialized v1::Value, each behind its length in 4 bytes
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "base/limits.h"
#include "gyre/v1/backup.pb.h"
#include "gyre/v1/operation.pb.h"
#include "membership/ids.h"

namespace gyre::backup {

inline constexpr const char* kManifestFile = "MANIFEST";
inline constexpr const char* kDataFile = "DATA";

// A block ends with the row that reaches this size. A restore goes round the ranges block by block,
// so less spreads its writes over more leaders, and makes its disk seek more.
inline constexpr size_t kBlockBytes = 256 * kKiB;
inline constexpr size_t kMaxBlockBytes = kBlockBytes + kMaxKeyBytes + kMaxValueBytes + kKiB;
inline constexpr size_t kMaxManifestBytes = 16 * kMiB;

// No leap goes further, which leaves room for every revision to be exact as a double.
inline constexpr uint64_t kHighestLeap = uint64_t{3} << 51;

uint64_t Checksum(std::string_view bytes);
// Adds a number to a checksum of numbers, which starts at 0.
uint64_t Chain(uint64_t checksum, uint64_t next);

// The whole file, around a serialized v1::Manifest.
std::string SealManifest(std::string_view serialized);
// What is inside. An error is FailedPrecondition for a newer format, and otherwise DataLoss. Its
// message is a part of a sentence about the backup.
absl::StatusOr<v1::Manifest> UnsealManifest(std::string_view file);

struct BlockHeader {
  static constexpr size_t kBytes = 12;

  std::string Encode() const;
  static BlockHeader Decode(std::string_view bytes);  // At least kBytes of them.

  uint32_t length = 0;
  uint64_t checksum = 0;
};

void AppendRow(std::string_view key, std::string_view stored, std::string& rows);
// Takes the first row off. False if it is malformed, or a cluster could not hold it.
bool TakeRow(std::string_view& rows, v1::Item& item);

// Cuts a snapshot of a range into chunks: at least one. An error stops it, and is returned.
template <typename Cursor>
absl::Status Pack(RangeId range, const v1::Position& position, Cursor& rows,
                  absl::FunctionRef<absl::Status(const v1::Chunk&)> take) {
  v1::Chunk chunk;
  chunk.set_range(Raw(range));
  for (;; chunk.set_index(chunk.index() + 1)) {
    chunk.clear_rows();
    uint64_t keys = 0;
    for (; rows.Valid() && chunk.rows().size() < kBlockBytes; rows.Next(), ++keys) {
      AppendRow(rows.key(), rows.value(), *chunk.mutable_rows());
    }
    chunk.set_keys(keys);
    chunk.set_checksum(Checksum(chunk.rows()));
    if (!rows.Valid()) break;
    if (absl::Status status = take(chunk); !status.ok()) return status;
  }
  *chunk.mutable_position() = position;
  return take(chunk);
}

}  // namespace gyre::backup
