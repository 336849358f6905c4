// gyre export.

#include <thread>

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/transfer.h"

namespace gyre::cli {
namespace {

constexpr Duration kRetryPause = 200ms;

absl::StatusOr<std::vector<Item>> NextPage(Scanner& scanner, Duration patience) {
  const Instant end = std::chrono::steady_clock::now() + patience;
  while (true) {
    absl::StatusOr<std::vector<Item>> page = scanner.Next();
    if (!absl::IsAborted(page.status()) || std::chrono::steady_clock::now() > end) return page;
    std::this_thread::sleep_for(kRetryPause);
  }
}

// The scanner reads ahead on the client's thread while this one writes.
absl::StatusOr<uint64_t> WriteAll(Scanner scanner, Duration patience, transfer::Output& output) {
  KeyProgress progress("Exporting", !output.is_terminal());
  uint64_t keys = 0;
  while (true) {
    const absl::StatusOr<std::vector<Item>> page = NextPage(scanner, patience);
    if (!page.ok()) return page.status();
    if (page->empty()) break;
    if (absl::Status status = WriteItems(*page, output); !status.ok()) return status;
    keys += page->size();
    progress.Add(page->size());
  }
  if (absl::Status status = output.Commit(); !status.ok()) return status;
  return keys;
}

}  // namespace

Exit Export(const Common& common, const ExportOptions& options) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<std::unique_ptr<transfer::Output>> opened =
      transfer::Output::Open(options.file);
  if (!opened.ok()) return Fail(Exit::kUsage, MessageOf(opened.status()));
  transfer::Output& output = **opened;

  const std::string aftermath = output.draft().empty()
                                    ? "The output is incomplete."
                                    : fmt::format("Nothing was saved as {}.", options.file);
  OnInterrupt(Exit::kNotApplied, Stopped("interrupted", aftermath), output.draft());
  const absl::StatusOr<uint64_t> keys =
      WriteAll(client->Scan(options.prefix), PatienceOf(common), output);
  if (!keys.ok()) return Fail(Exit::kNotApplied, Stopped(MessageOf(keys.status()), aftermath));

  std::FILE* stream = output.is_standard_output() ? stderr : stdout;
  if (common.json) {
    json::PrintExported(stream, *keys);
  } else {
    Say(stream, fmt::format("Exported {}.", Count(*keys, "key")));
  }
  return Exit::kDone;
}

}  // namespace gyre::cli
