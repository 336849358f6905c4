// gyre restore.

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "backup/plan.h"
#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/overview.h"
#include "client/cli/transfer.h"
#include "client/operations.h"
#include "client/transfer/loader.h"

namespace gyre::cli {
namespace {

using Backups = std::span<const backup::Reader>;

constexpr std::string_view kNothingRestored = "Nothing was restored.";
constexpr std::string_view kUnfinished =
    "The restore is unfinished. Keep clients away, and run the same command again.";
constexpr size_t kMostRangesShown = 16;

Exit Refuse(Exit exit, const absl::Status& cause) {
  return Fail(exit, Stopped(MessageOf(cause), kNothingRestored));
}

absl::Status Check(Backups backups) {
  uint64_t total = 0;
  for (const backup::Reader& each : backups) {
    for (const v1::Manifest::Range& range : each.manifest().ranges()) total += range.keys();
  }
  KeyProgress progress("Checking");
  uint64_t keys = 0;
  absl::Status status;
  for (auto each = backups.begin(); status.ok() && each != backups.end(); ++each) {
    status = each->ReadAll([&](const v1::Item&) {
      progress.Add(1, 1.0 * ++keys / std::max<uint64_t>(total, 1));
      return absl::OkStatus();
    });
  }
  return status;
}

// The cluster to restore into.
class Target {
 public:
  Target(const Common& common, Client client, const backup::Plan& plan)
      : common_(common), client_(std::move(client)), admin_(common), plan_(plan) {}

  // It must be empty, or hold an unfinished restore of the same plan.
  absl::Status Examine() {
    const absl::StatusOr<std::vector<Item>> first =
        client_.Scan("", {.limit = 1, .keys_only = true}).Next();
    if (!first.ok() || first->empty()) return first.status();

    const absl::StatusOr<uint64_t> unfinished = admin_.GetRestoreNote();
    if (!unfinished.ok()) return unfinished.status();
    resuming_ = *unfinished == plan_.id;
    if (resuming_) return absl::OkStatus();
    return absl::FailedPreconditionError(fmt::format(
        "the cluster is not empty: it holds {}. Restore into a new cluster, or first delete every "
        "key with: gyre delete --prefix '' --everything",
        *unfinished != 0 ? "an unfinished restore of another backup"
                         : fmt::format("the key \"{}\"", Printable(first->front().key))));
  }

  // The note comes last, so a restore that finds it knows that every range has leapt.
  absl::Status Prepare(Backups backups) {
    if (resuming_) return absl::OkStatus();
    const absl::StatusOr<Overview> overview = Overview::Of(admin_.GetStatus());
    if (!overview.ok()) return overview.status();
    const absl::Status status = admin_.Leap(
        overview->ring(), backup::SeqToLeapTo(backups, std::chrono::system_clock::now()));
    return status.ok() ? admin_.SetRestoreNote(plan_.id) : status;
  }

  // Returns how many keys had expired.
  absl::StatusOr<uint64_t> Load() {
    if (resuming_) Say(stderr, "An earlier restore of this backup is unfinished. Starting over.");
    transfer::Loader loader(
        [&](std::vector<Item> items) { return client_.MultiPut(std::move(items)); },
        {.patience = PatienceOf(common_)});
    KeyProgress progress("Restoring");
    const int64_t now = std::chrono::system_clock::now().time_since_epoch() / 1ms;
    uint64_t keys = 0;
    uint64_t expired = 0;
    absl::Status status = backup::ReadInTurns(plan_, [&](v1::Item& item) {
      progress.Add(1, 1.0 * ++keys / plan_.keys);
      if (item.expires_at_ms() != 0 && item.expires_at_ms() <= now) ++expired;
      return loader.Add(sdk::ItemIn(item));
    });
    status.Update(loader.Finish());
    if (status.ok()) status = admin_.SetRestoreNote(0);
    if (!status.ok()) return status;
    return expired;
  }

 private:
  const Common& common_;
  Client client_;
  Admin admin_;
  const backup::Plan& plan_;
  bool resuming_ = false;
};

void SayRanges(std::string_view verdict, std::span<const uint32_t> ranges, size_t of,
               std::string_view why) {
  if (ranges.empty()) return;
  const size_t shown = std::min(ranges.size(), kMostRangesShown);
  SayVerdict(false, fmt::format("{}: {} of {} ranges, {}: {}{}.", verdict, ranges.size(), of, why,
                                fmt::join(ranges.first(shown), ", "),
                                shown < ranges.size() ? " and more, which --json lists" : ""));
}

Exit Report(const Common& common, const backup::Plan& plan, std::optional<uint64_t> expired) {
  if (common.json) {
    json::PrintRestore(plan, expired);
    return Exit::kDone;
  }
  Say(expired ? fmt::format("Restored {}.", Count(plan.keys - *expired, "key"))
              : fmt::format("Every checksum holds. Would restore {}.", Count(plan.keys, "key")));
  if (expired > 0U)
    Say(fmt::format("Absent, as the deadline has passed: {}.", Count(*expired, "key")));
  SayRanges("Missing", plan.missing, plan.range_count, "which no backup holds");
  SayRanges("May lack writes", plan.doubtful, plan.range_count,
            "of whose replicas too few were salvaged");
  if (!plan.unsalvaged.empty()) {
    Say(fmt::format("The other replicas were on {}.", JoinNames(plan.unsalvaged, ", ")));
  }
  return Exit::kDone;
}

}  // namespace

Exit Restore(const Common& common, const std::vector<std::string>& directories, bool dry_run) {
  OnInterrupt(Exit::kNotApplied, Stopped("interrupted", kNothingRestored));
  std::vector<backup::Reader> backups;
  for (const std::string& directory : directories) {
    absl::StatusOr<backup::Reader> opened = backup::Reader::Open(directory);
    if (!opened.ok()) return Refuse(Exit::kUsage, opened.status());
    backups.push_back(*std::move(opened));
  }
  const absl::StatusOr<backup::Plan> plan = backup::MakePlan(backups);
  if (!plan.ok()) return Refuse(Exit::kUsage, plan.status());

  // A cluster that will not do should not cost the operator a reading of the whole backup.
  std::optional<Target> target;
  if (!dry_run) {
    absl::StatusOr<Client> client = ConnectClient(common);
    if (!client.ok()) return Fail(client.status());
    const absl::Status fit = target.emplace(common, *std::move(client), *plan).Examine();
    if (!fit.ok()) return Refuse(Exit::kNotApplied, fit);
  }
  if (const absl::Status sound = Check(backups); !sound.ok()) return Refuse(Exit::kUsage, sound);
  if (dry_run) return Report(common, *plan, std::nullopt);

  const absl::Status prepared = target->Prepare(backups);
  if (!prepared.ok()) return Refuse(Exit::kNotApplied, prepared);
  OnInterrupt(Exit::kUnknown, Stopped("interrupted", kUnfinished));
  const absl::StatusOr<uint64_t> expired = target->Load();
  if (!expired.ok()) return Fail(Exit::kUnknown, Stopped(MessageOf(expired.status()), kUnfinished));
  return Report(common, *plan, *expired);
}

}  // namespace gyre::cli
