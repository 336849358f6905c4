// How a write-ahead log lies in its file: one frame for each fsync, end to end, and then zeros.
// A frame is [marker][size][hash of payload][hash of these, and of the offset][payload][marker].
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace gyre::storage {

// The unit that a disk writes whole or not at all.
inline constexpr size_t kSectorBytes = 512;

inline constexpr size_t kFrameHeaderBytes = 25;
inline constexpr size_t kFrameTrailerBytes = 1;

// Fills in the header and the trailer of a frame whose payload is in place between them.
void SealFrame(std::span<char> frame, uint64_t file_offset);

struct WalEnding {
  enum Kind {
    kClean,
    // The last frame lacks sectors, as after a power cut before its fsync returned.
    kTorn,
    // No power cut explains it, so synced data is lost.
    kDamaged,
  };

  Kind kind;
  size_t offset;  // Where the whole frames end.
};

// Replaces a file's bytes with the payloads of its whole frames, up to the first that is not.
WalEnding Unframe(std::string& file);

}  // namespace gyre::storage
