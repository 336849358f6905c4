#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <sys/types.h>

#include "base/descriptor.h"

namespace gyre::transfer {

// Where an export goes. A regular file gets its name only once it is whole and on disk, so whatever
// had that name stays until then. A pipe or a device is written directly.
class Output {
 public:
  // "-" is standard output. InvalidArgument if the path cannot be written.
  static absl::StatusOr<std::unique_ptr<Output>> Open(const std::string& path);

  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  // Removes the draft, unless it was committed.
  ~Output();

  absl::Status Write(std::string_view bytes);
  absl::Status Commit();

  bool is_standard_output() const { return is_standard_output_; }
  bool is_terminal() const { return isatty(file_.get()) == 1; }
  // The file that is being written in the meantime. Empty if there is none.
  const std::filesystem::path& draft() const { return draft_; }

 private:
  Output() = default;

  bool OpenDraft(const std::string& path, mode_t mode);
  std::string CannotWrite() const;

  std::string shown_;
  Descriptor file_;
  bool is_standard_output_ = false;
  std::filesystem::path target_;
  std::filesystem::path draft_;
};

}  // namespace gyre::transfer
