#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "base/descriptor.h"

namespace gyre::transfer {

// A file or a pipe as UTF-8 text, a piece at a time, without its byte-order mark. Every error is
// InvalidArgument.
class Input {
 public:
  // Reads from where the descriptor stands. The text is UTF-8 unless `encoding` or a byte-order
  // mark says otherwise. Waits for the head, which is `head_lines` lines, or 1 MiB if that is less.
  static absl::StatusOr<Input> Open(Descriptor file, const std::optional<std::string>& encoding,
                                    uint64_t head_lines);

  // The same however a pipe delivers it. Next returns this text too.
  const std::string& head() const { return head_; }

  // Valid until the next call, and empty at the end. All text before a fault comes before its
  // error, so the caller knows the line.
  absl::StatusOr<std::string_view> Next();

  bool rereadable() const { return size_.has_value(); }
  absl::Status Rewind();

  // How much has been read, if that can be known.
  std::optional<double> fraction() const;

 private:
  struct CloseConverter {
    void operator()(void* converter) const;
  };

  explicit Input(Descriptor file);

  absl::Status Begin();
  absl::Status ReadHead(uint64_t lines);
  void ReadBytes();
  void Decode();
  void ReadText();

  Descriptor file_;
  uint64_t start_ = 0;
  std::optional<uint64_t> size_;  // Of a regular file, from `start_`.
  std::string encoding_;
  std::unique_ptr<void, CloseConverter> converter_;
  std::string head_;

  uint64_t bytes_read_ = 0;
  std::string bytes_;  // Not yet decoded.
  std::string text_;   // Not yet returned.
  std::string piece_;  // Returned last.
  bool at_start_ = true;
  bool ended_ = false;
  absl::Status fault_;  // What ended it, if not the end of the file.
};

}  // namespace gyre::transfer
