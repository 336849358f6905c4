#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "base/descriptor.h"
#include "gyre/v1/backup.pb.h"
#include "gyre/v1/operation.pb.h"
#include "membership/ring.h"

namespace gyre::backup {

// May move from the item. An error stops the reading, and is returned unchanged.
using ItemSink = absl::FunctionRef<absl::Status(v1::Item&)>;

// A finished backup. Whatever its files hold, reading takes the memory of one block. Errors name
// the directory, and are DataLoss if it is damaged and otherwise FailedPrecondition.
class Reader {
 public:
  // Checks the manifest and the size of the data, but reads none of that.
  static absl::StatusOr<Reader> Open(const std::filesystem::path& directory);
  // The same, from the manifest's bytes and the open data file.
  static absl::StatusOr<Reader> Open(std::string name, std::string_view manifest, Descriptor data);

  const std::string& name() const { return name_; }  // Printable.
  const v1::Manifest& manifest() const { return manifest_; }
  const Ring& ring() const { return *ring_; }

  // Goes through one range, a block at a time. The reader must stay where it is meanwhile.
  class Cursor {
   public:
    // The range must be one of the reader's manifest.
    Cursor(const Reader& reader, const v1::Manifest::Range& range)
        : reader_(&reader), range_(&range) {}

    const v1::Manifest::Range& range() const { return *range_; }
    bool done() const { return bytes_ == range_->bytes(); }

    // Gives the next block's items, once that block has passed its checksum. That the blocks are
    // the right ones shows only with the last.
    absl::Status Next(ItemSink sink);

   private:
    absl::Status Damaged(std::string_view how) const;

    const Reader* reader_;
    const v1::Manifest::Range* range_;
    uint64_t bytes_ = 0;
    uint64_t keys_ = 0;
    uint64_t checksum_ = 0;
  };

  // Every item, in the order of the file. OK means that the whole backup is sound.
  absl::Status ReadAll(ItemSink sink) const;

 private:
  Reader(std::string name, v1::Manifest manifest, RingPtr ring, Descriptor data);

  std::string name_;
  v1::Manifest manifest_;
  RingPtr ring_;
  Descriptor data_;
};

}  // namespace gyre::backup
