#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>

#include <absl/status/statusor.h>

#include "base/descriptor.h"
#include "gyre/v1/backup.pb.h"
#include "membership/ring.h"

namespace gyre::backup {

// Writes a backup. Until Commit there is no manifest, so nothing takes it for a finished one, and
// destroying the writer removes what it wrote.
class Writer {
 public:
  // Makes the directory if it is missing. It must be empty.
  static absl::StatusOr<std::unique_ptr<Writer>> Create(const std::filesystem::path& directory);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Each range's chunks come in order. A first chunk drops the range before it, unless that had its
  // last.
  absl::Status Add(const v1::Chunk& chunk);

  // Syncs the data and the directory, and only then writes the manifest.
  absl::Status Commit(const Ring& ring, std::chrono::system_clock::time_point taken_at,
                      NodeId salvaged_from = kNoNode);

  // Of the ranges that are whole.
  uint64_t ranges() const { return manifest_.ranges_size(); }
  uint64_t keys() const { return keys_; }
  uint64_t bytes() const { return bytes_; }

  std::filesystem::path data_file() const;

 private:
  Writer(std::filesystem::path directory, Descriptor data);

  const std::filesystem::path directory_;
  const Descriptor data_;
  bool committed_ = false;

  v1::Manifest manifest_;
  std::set<uint32_t> whole_;
  uint64_t keys_ = 0;
  uint64_t bytes_ = 0;

  v1::Manifest::Range open_;
  uint64_t next_index_ = 0;  // 0 unless a range is open.
};

}  // namespace gyre::backup
