#pragma once

#include <cstddef>

#include <absl/status/statusor.h>

#include "gyre/v1/link.pb.h"
#include "server/runtime/byte_queue.h"

// The bytes of the replication link. Each direction starts with "GYRELNK" and a version byte.
// Frames follow, each behind three little-endian numbers:
//
//   4 bytes  the frame's length
//   4 bytes  the low half of the XXH3 of that length, so that a damaged one is not waited for
//   8 bytes  the XXH3 of the frame
namespace gyre::runtime {

class FrameWriter {
 public:
  // False, and adds nothing, if the frame is larger than kMaxMessageBytes.
  bool Append(const v1::Frame& frame, ByteQueue& output);

 private:
  bool greeted_ = false;
};

class FrameReader {
 public:
  // Takes the first frame off the input. False if it has not all arrived. After an error the rest
  // of the input means nothing.
  absl::StatusOr<bool> Take(ByteQueue& input, v1::Frame& frame);

 private:
  bool greeted_ = false;
};

}  // namespace gyre::runtime
