#pragma once

// What `gyre import`, `export`, `backup` and `restore` share.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/transfer/output.h"
#include "gyre/types.h"

namespace gyre::cli {

// How long each goes on trying while the cluster serves nothing.
inline Duration PatienceOf(const Common& common) { return 6 * common.timeout; }

// An error message: why it stopped, and on a line of its own, what that leaves behind.
std::string Stopped(std::string_view cause, std::string_view aftermath);

// From now on Ctrl-C, SIGTERM and SIGHUP remove the draft, if any, print the error and exit. A pipe
// that closes, or a file that outgrows its limit, fails a write instead of ending the process.
void OnInterrupt(Exit exit, std::string_view error, const std::string& draft = "");

// Counts keys, and shows the count on a terminal.
class KeyProgress {
 public:
  explicit KeyProgress(std::string_view label, bool visible = true);

  void Add(uint64_t keys, std::optional<double> fraction = std::nullopt);

 private:
  const std::string_view label_;
  const bool visible_;
  const Instant start_;
  Instant next_;
  uint64_t keys_ = 0;
  ProgressBar bar_;
};

// As JSON Lines, which are escaped if a terminal shows them.
absl::Status WriteItems(std::span<const Item> items, transfer::Output& output);

}  // namespace gyre::cli
