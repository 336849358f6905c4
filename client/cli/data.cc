// gyre get, put, delete and incr.

#include <array>
#include <cerrno>
#include <cstring>
#include <future>

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "proto/outcome.h"

namespace gyre::cli {
namespace {

// For commands whose only FailedPrecondition is a condition that does not hold.
Exit FailConditional(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) ? Fail(Exit::kNo, MessageOf(status)) : Fail(status);
}

absl::StatusOr<std::string> ReadValueFromInput() {
  if (IsTerminal(stdin)) Say(stderr, "Type the value, then Ctrl-D.");
  std::string value;
  std::array<char, 64 * kKiB> chunk{};
  while (const size_t size = std::fread(chunk.data(), 1, chunk.size(), stdin)) {
    if (value.size() + size > kMaxValueBytes) {
      return absl::InvalidArgumentError(
          fmt::format("the value is past the limit of {}; split it over several keys",
                      FormatBytes(kMaxValueBytes)));
    }
    value.append(chunk.data(), size);
  }
  if (std::ferror(stdin) != 0) {
    return absl::InvalidArgumentError(
        fmt::format("cannot read the value from standard input: {}", std::strerror(errno)));
  }
  return value;
}

}  // namespace

Exit Get(const Common& common, const std::string& key) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<Entry> entry = client->Get(key);
  if (absl::IsNotFound(entry.status())) {
    Say(stderr, fmt::format("not found: \"{}\"", Printable(key)));
    return Exit::kNo;
  }
  if (!entry.ok()) return Fail(entry.status());

  if (common.json) {
    json::PrintEntry(key, *entry);
  } else if (IsTerminal(stdout)) {
    Say(entry->value);
  } else {
    std::fwrite(entry->value.data(), 1, entry->value.size(), stdout);
  }
  return Exit::kDone;
}

Exit Put(const Common& common, const std::string& key, std::optional<std::string> value,
         const WriteOptions& options) {
  const absl::StatusOr<std::string> bytes = value ? *std::move(value) : ReadValueFromInput();
  if (!bytes.ok()) return Fail(NotApplied(bytes.status()));
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<Revision> revision = client->Put(key, *bytes, options);
  if (!revision.ok()) return FailConditional(revision.status());

  if (common.json) {
    json::PrintRevision(*revision);
  } else {
    Say(fmt::format("Stored at revision {}.", *revision));
  }
  return Exit::kDone;
}

Exit Delete(const Common& common, const std::vector<std::string>& keys,
            const WriteOptions& options) {
  if (options.if_revision && keys.size() > 1) {
    return Fail(Exit::kUsage, "--if-revision takes one key, as each key has its own revisions");
  }
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  std::vector<std::promise<absl::StatusOr<bool>>> promises(keys.size());
  std::vector<std::future<absl::StatusOr<bool>>> results;
  for (size_t i = 0; i < keys.size(); ++i) {
    results.push_back(promises[i].get_future());
    client->DeleteAsync(keys[i], options, [promise = std::move(promises[i])](auto result) mutable {
      promise.set_value(std::move(result));
    });
  }

  uint64_t deleted = 0;
  uint64_t absent = 0;
  Exit exit = Exit::kDone;
  for (size_t i = 0; i < keys.size(); ++i) {
    const absl::StatusOr<bool> existed = results[i].get();
    if (existed.ok()) {
      ++(*existed ? deleted : absent);
      continue;
    }
    const std::string message =
        fmt::format("\"{}\": {}", Printable(keys[i]), MessageOf(existed.status()));
    exit = std::max(exit, FailConditional({existed.status().code(), message}));
  }
  // kNotApplied would promise that nothing at all was deleted.
  if (exit == Exit::kNotApplied && deleted > 0) exit = Exit::kUnknown;

  if (common.json) {
    json::PrintDeleted(deleted);
  } else if (deleted + absent > 0) {
    Say(fmt::format("Deleted {}{}.", Count(deleted, "key"),
                    absent == 0 ? "" : fmt::format("; {} did not exist", absent)));
  }
  return exit;
}

Exit Increment(const Common& common, const std::string& key, int64_t amount) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<Counter> counter = client->Increment(key, amount);
  if (!counter.ok()) return Fail(counter.status());

  if (common.json) {
    json::PrintCounter(*counter);
  } else {
    Say(std::to_string(counter->value));
  }
  return Exit::kDone;
}

}  // namespace gyre::cli
