// gyre scan, and delete --prefix.

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/review.h"
#include "client/cli/rows.h"

namespace gyre::cli {

Exit Scan(const Common& common, const std::string& prefix, const ScanOptions& options) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  Scanner scanner = client->Scan(prefix, options);
  std::optional<std::string> last;
  while (std::ferror(stdout) == 0) {
    absl::StatusOr<std::vector<Item>> page = scanner.Next();
    if (!page.ok()) {
      if (last)
        Say(stderr, fmt::format("The scan stopped after \"{}\". See --after.", Printable(*last)));
      return Fail(page.status());
    }
    if (page->empty()) break;

    Rows rows;
    for (const Item& item : *page) {
      if (common.json && options.keys_only) {
        json::PrintKey(item.key);
      } else if (common.json) {
        json::PrintItem(item);
      } else if (options.keys_only) {
        rows.Add({item.key});
      } else {
        rows.Add({item.key}, item);
      }
    }
    rows.Print();
    last = std::move(page->back().key);
  }
  return Exit::kDone;
}

Exit DeletePrefix(const Common& common, const std::string& prefix, bool everything,
                  const ChangeOptions& options) {
  // An unset variable in a script must not empty the cluster.
  if (prefix.empty() && !everything) {
    return Fail(Exit::kUsage,
                "an empty prefix would delete every key. Add --everything if that is meant.");
  }
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<uint64_t> count = client->CountPrefix(prefix);
  if (!count.ok()) return Fail(count.status());

  Say(Narration(common),
      fmt::format("Plan: delete {}, {}.", Count(*count, "key"),
                  prefix.empty() ? "all that there are"
                                 : fmt::format("all that start with \"{}\"", Printable(prefix))));
  if (common.json && options.dry_run) json::PrintWouldDelete(*count);
  if (const std::optional<Exit> exit = AskToProceed(common, options)) return *exit;

  const absl::StatusOr<uint64_t> deleted = client->DeletePrefix(prefix, {.everything = everything});
  if (!deleted.ok()) return Fail(deleted.status());
  if (common.json) {
    json::PrintDeleted(*deleted);
  } else {
    Say(fmt::format("Deleted {}.", Count(*deleted, "key")));
  }
  return Exit::kDone;
}

}  // namespace gyre::cli
