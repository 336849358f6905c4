// gyre get, put, delete, incr, expire and ttl.

#include <array>
#include <cerrno>
#include <cstring>

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/rows.h"
#include "proto/outcome.h"

namespace gyre::cli {
namespace {

bool IsConditional(const WriteOptions& options) {
  return options.if_absent || options.if_present || options.if_revision || options.if_value;
}

// A key that is absent, and a condition that does not hold, are the answer no.
Exit FailOn(const std::string& key, const absl::Status& status, const WriteOptions& options = {}) {
  if (absl::IsNotFound(status)) {
    Say(stderr, fmt::format("not found: \"{}\"", Printable(key)));
    return Exit::kNo;
  }
  const bool no = absl::IsFailedPrecondition(status) && IsConditional(options);
  return no ? Fail(Exit::kNo, MessageOf(status)) : Fail(status);
}

// A key of either type, or those of its fields that have these names.
absl::StatusOr<Item> Read(Client& client, const std::string& key,
                          const std::vector<std::string>& names, const ReadOptions& options) {
  if (names.empty()) {
    absl::StatusOr<Entry> entry = client.Get(key, options);
    if (entry.ok())
      return Item{key, std::move(entry->value), {}, entry->expires_at, entry->revision};
    if (!absl::IsFailedPrecondition(entry.status())) return entry.status();
  }
  absl::StatusOr<Hash> hash = client.GetFields(key, names, options);
  if (!hash.ok()) return hash.status();
  return Item{key, {}, std::move(hash->fields), hash->expires_at, hash->revision};
}

// Whether each key, or the field in it, existed.
absl::StatusOr<std::vector<absl::StatusOr<bool>>> Remove(Client& client,
                                                         const std::vector<std::string>& keys,
                                                         const Field& field,
                                                         const WriteOptions& options) {
  if (!field && !IsConditional(options)) return client.MultiDelete(keys);
  std::vector<absl::StatusOr<bool>> outcomes;
  for (const std::string& key : keys) {
    if (!field) {
      outcomes.push_back(client.Delete(key, options));
    } else if (const absl::StatusOr<uint64_t> count = client.DeleteFields(key, {*field});
               count.ok()) {
      outcomes.emplace_back(*count > 0);
    } else {
      outcomes.emplace_back(count.status());
    }
  }
  return outcomes;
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

void PrintTtl(const Common& common, std::optional<std::chrono::milliseconds> ttl) {
  if (common.json) return json::PrintTtl(ttl);
  Say(ttl ? fmt::format("Expires in {}.", FormatDuration(*ttl)) : "Never expires.");
}

}  // namespace

Exit Get(const Common& common, const std::string& key, const Field& field, bool stale) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<Item> item = Read(
      *client, key, field ? std::vector{*field} : std::vector<std::string>(), {.stale = stale});
  if (!item.ok()) return FailOn(key, item.status());
  if (field && item->fields.empty()) {
    Say(stderr,
        fmt::format("not found: field \"{}\" of \"{}\"", Printable(*field), Printable(key)));
    return Exit::kNo;
  }

  const std::string& value = field ? item->fields.front().second : item->value;
  if (common.json) {
    json::PrintItem(*item);
  } else if (!field && !item->fields.empty()) {
    Rows rows;
    for (const auto& [name, contents] : item->fields) rows.Add({name, contents});
    rows.Print();
  } else if (IsTerminal(stdout)) {
    Say(value);
  } else {
    Write(stdout, value);
  }
  return Exit::kDone;
}

Exit Put(const Common& common, const std::string& key, const Field& field,
         std::optional<std::string> value, const WriteOptions& options) {
  const absl::StatusOr<std::string> bytes = value ? *std::move(value) : ReadValueFromInput();
  if (!bytes.ok()) return Fail(NotApplied(bytes.status()));
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<Revision> revision =
      field ? client->PutFields(key, {{*field, *bytes}}, options)
            : client->Put(key, *bytes, options);
  if (!revision.ok()) return FailOn(key, revision.status(), options);

  if (common.json) {
    json::PrintRevision(*revision);
  } else {
    Say(fmt::format("Stored at revision {}.", *revision));
  }
  return Exit::kDone;
}

Exit Delete(const Common& common, const std::vector<std::string>& keys, const Field& field,
            const WriteOptions& options) {
  if (options.if_revision && keys.size() > 1) {
    return Fail(Exit::kUsage, "--if-revision takes one key, as each key has its own revisions");
  }
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const auto outcomes = Remove(*client, keys, field, options);
  if (!outcomes.ok()) return Fail(outcomes.status());

  uint64_t deleted = 0;
  uint64_t absent = 0;
  Exit exit = Exit::kDone;
  for (size_t i = 0; i < keys.size(); ++i) {
    const absl::StatusOr<bool>& existed = (*outcomes)[i];
    if (existed.ok()) {
      ++(*existed ? deleted : absent);
      continue;
    }
    const std::string message =
        fmt::format("\"{}\": {}", Printable(keys[i]), MessageOf(existed.status()));
    exit = std::max(exit, FailOn(keys[i], {existed.status().code(), message}, options));
  }
  // kNotApplied would promise that nothing at all was deleted.
  if (exit == Exit::kNotApplied && deleted > 0) exit = Exit::kUnknown;

  if (common.json) {
    json::PrintDeleted(deleted);
  } else if (deleted + absent > 0) {
    Say(fmt::format("Deleted {}{}.", Count(deleted, field ? "field" : "key"),
                    absent == 0 ? "" : fmt::format("; {} did not exist", absent)));
  }
  return exit;
}

Exit Increment(const Common& common, const std::string& key, const Field& field, int64_t amount) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<Counter> counter =
      field ? client->IncrementField(key, *field, amount) : client->Increment(key, amount);
  if (!counter.ok()) return Fail(counter.status());

  if (common.json) {
    json::PrintCounter(*counter);
  } else {
    Say(std::to_string(counter->value));
  }
  return Exit::kDone;
}

Exit Expire(const Common& common, const std::string& key,
            std::optional<std::chrono::milliseconds> ttl) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::Status status = ttl ? client->Expire(key, *ttl) : client->Persist(key).status();
  if (!status.ok()) return FailOn(key, status);
  PrintTtl(common, ttl);
  return Exit::kDone;
}

Exit ShowTtl(const Common& common, const std::string& key) {
  absl::StatusOr<Client> client = ConnectClient(common);
  if (!client.ok()) return Fail(client.status());
  const absl::StatusOr<KeyInfo> info = client->Inspect(key);
  if (!info.ok()) return FailOn(key, info.status());
  PrintTtl(common, info->ttl);
  return Exit::kDone;
}

}  // namespace gyre::cli
