// gyre import.

#include "client/cli/import.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <fmt/core.h>

#include "base/limits.h"
#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/transfer.h"
#include "client/transfer/file_reader.h"
#include "client/transfer/loader.h"

namespace gyre::cli {
namespace {

using transfer::Sink;

constexpr std::string_view kNothingImported = "Nothing was imported.";
constexpr std::string_view kSafeToRepeat = "Running the import again is safe.";

// Gives every item of a source to the sink.
using Source = absl::FunctionRef<absl::Status(Sink)>;

void SaySummary(std::FILE* stream, std::string_view verb, const ImportSummary& summary) {
  const uint64_t keys = summary.strings + summary.hashes;
  const std::string hashes = fmt::format(": {} and {} hash{}", Count(summary.strings, "string"),
                                         summary.hashes, summary.hashes == 1 ? "" : "es");
  Say(stream, fmt::format("{} {}{}.", verb, Count(keys, "key"), summary.hashes > 0 ? hashes : ""));
  if (summary.expired > 0) {
    Say(stream, fmt::format("Absent, as the deadline (in Unix milliseconds) has passed: {}.",
                            Count(summary.expired, "key")));
  }
  if (!summary.redis) return;

  const transfer::LeftBehind& left = summary.redis->left;
  for (const auto& [type, count] : left.other_types) {
    Say(stream, fmt::format("Skipped {} of type {}, which Gyre does not have.", Count(count, "key"),
                            Printable(type)));
  }
  if (left.vanished > 0) {
    Say(stream, fmt::format("Deleted or expired meanwhile: {}.", Count(left.vanished, "key")));
  }
  if (!summary.redis->other_databases.empty()) {
    Say(stream,
        fmt::format("Other databases hold keys too: {}. To import one, end the URL with /N.",
                    absl::StrJoin(summary.redis->other_databases, ", ")));
  }
}

class Importer {
 public:
  Importer(const Common& common, const ImportOptions& options)
      : common_(common), options_(options) {}

  Exit FromFile() {
    const std::string path = options_.source.value_or("-");
    const bool standard_input = path == "-";
    name_ = (standard_input ? "standard input" : path) + ": ";
    Descriptor file(standard_input ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file.valid()) {
      return Fail(Exit::kUsage, fmt::format("cannot open {}{}", name_, std::strerror(errno)));
    }

    transfer::FileOptions reading = options_.file;
    if (IsTerminal(stdin) && IsTerminal(stderr) && isatty(file.get()) == 0) reading.ask = Confirm;
    absl::StatusOr<transfer::FileReader> reader =
        transfer::FileReader::Open(std::move(file), path, reading);
    if (!reader.ok()) return FailSource(reader.status(), 0);
    for (const std::string& note : reader->notes()) Say(stderr, note);

    const auto read = [&](std::string_view label, Sink sink) {
      KeyProgress progress(label, !ShowsItems());
      return reader->Read([&](Item item) {
        progress.Add(1, reader->fraction());
        return sink(std::move(item));
      });
    };
    if (reader->rereadable()) {
      const absl::Status status = read("Checking", [](const Item&) { return absl::OkStatus(); });
      if (!status.ok()) return FailSource(status, 0);
    }
    return Run([&](Sink sink) { return read("Importing", sink); });
  }

  Exit FromRedis() {
    const transfer::FileOptions& file = options_.file;
    if (file.format || file.encoding || file.key_column || file.value_column || file.separator ||
        file.header.has_value() || file.skip_lines || !file.quotes) {
      return Fail(Exit::kUsage, "the options that describe a file do not apply to Redis");
    }
    absl::StatusOr<transfer::RedisUrl> url = transfer::ParseRedisUrl(*options_.source);
    if (!url.ok()) return Fail(Exit::kUsage, MessageOf(url.status()));
    const char* password = std::getenv("GYRE_REDIS_PASSWORD");
    if (!url->password && password != nullptr && *password != '\0') url->password = password;
    if (!url->user.empty() && !url->password) {
      return Fail(Exit::kUsage,
                  "the URL has a user but no password. Write USER:PASSWORD@ or :PASSWORD@, or set "
                  "GYRE_REDIS_PASSWORD");
    }

    const Exit exit = Run([&](Sink sink) {
      KeyProgress progress("Importing", !ShowsItems());
      const auto take = [&](Item item) {
        progress.Add(1);
        return sink(std::move(item));
      };
      absl::StatusOr<transfer::RedisReport> report =
          transfer::ReadRedis(*url, common_.timeout, take, [this] { summary_ = {}; });
      if (report.ok()) summary_.redis = *report;
      return report.status();
    });
    if (exit != Exit::kDone || summary_.redis->left.too_large == 0) return exit;
    const transfer::LeftBehind& left = summary_.redis->left;
    return Fail(Exit::kUsage,
                fmt::format("skipped {} past the limits of {} for a key and {} for what it holds, "
                            "beginning with {}",
                            Count(left.too_large, "key"), FormatBytes(kMaxKeyBytes),
                            FormatBytes(kMaxValueBytes), transfer::Quoted(left.first_too_large)));
  }

 private:
  // A progress bar would get in their way.
  bool ShowsItems() const { return options_.dry_run && IsTerminal(stdout); }

  Exit Run(Source source) {
    const Exit exit = options_.dry_run ? Print(source) : Load(source);
    if (exit != Exit::kDone) return exit;
    std::FILE* stream = options_.dry_run ? stderr : stdout;
    if (common_.json) {
      json::PrintImported(stream, summary_);
    } else {
      SaySummary(stream, options_.dry_run ? "Would import" : "Imported", summary_);
    }
    return exit;
  }

  Exit Print(Source source) {
    const absl::StatusOr<std::unique_ptr<transfer::Output>> output = transfer::Output::Open("-");
    if (!output.ok()) return Fail(output.status());
    const absl::Status status = source([&](const Item& item) {
      Tally(item);
      return WriteItems({&item, 1}, **output);
    });
    return status.ok() ? Exit::kDone : FailSource(status, 0);
  }

  Exit Load(Source source) {
    absl::StatusOr<Client> client = ConnectClient(common_);
    if (!client.ok()) return Fail(client.status());
    OnInterrupt(Exit::kUnknown, Stopped("interrupted", fmt::format("Some keys may be imported. {}",
                                                                   kSafeToRepeat)));
    transfer::Loader loader(
        [&](std::vector<Item> items) { return client->MultiPut(std::move(items)); },
        {.patience = PatienceOf(common_)});
    const absl::Status read = source([&](Item item) {
      Tally(item);
      return loader.Add(std::move(item));
    });

    // Also after a bad line, so that exactly what came before it is imported.
    const absl::Status written = loader.Finish();
    if (written.ok()) return read.ok() ? Exit::kDone : FailSource(read, loader.written());
    const std::string aftermath =
        absl::IsUnknown(written)
            ? fmt::format("Imported {} or more. {}", Count(loader.written(), "key"), kSafeToRepeat)
            : fmt::format("{} {}", kNothingImported, kSafeToRepeat);
    return Fail({written.code(), Stopped(MessageOf(written), aftermath)});
  }

  void Tally(const Item& item) {
    const bool expired =
        item.expires_at && *item.expires_at <= std::chrono::floor<std::chrono::milliseconds>(
                                                   std::chrono::system_clock::now());
    ++(expired ? summary_.expired : item.fields.empty() ? summary_.strings : summary_.hashes);
  }

  Exit FailSource(const absl::Status& status, uint64_t written) const {
    const std::string aftermath = written == 0 ? std::string(kNothingImported)
                                               : fmt::format("Imported the {} before that. {}",
                                                             Count(written, "key"), kSafeToRepeat);
    if (absl::IsInvalidArgument(status)) {
      return Fail(Exit::kUsage, Stopped(name_ + std::string(MessageOf(status)), aftermath));
    }
    return Fail(written == 0 ? Exit::kNotApplied : Exit::kUnknown,
                Stopped(MessageOf(status), aftermath));
  }

  const Common& common_;
  const ImportOptions& options_;
  std::string name_;  // Of the file, as it goes before an error.
  ImportSummary summary_;
};

}  // namespace

Exit Import(const Common& common, const ImportOptions& options) {
  if (!options.source && IsTerminal(stdin)) {
    return Fail(Exit::kUsage, "name a file or a redis:// URL, or pipe the data in");
  }
  OnInterrupt(Exit::kNotApplied, Stopped("interrupted", kNothingImported));
  Importer importer(common, options);
  return transfer::IsUrl(options.source.value_or("")) ? importer.FromRedis() : importer.FromFile();
}

}  // namespace gyre::cli
