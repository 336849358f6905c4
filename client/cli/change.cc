// gyre init, and the commands that change the ring: plan, ask, start, watch.

#include <algorithm>
#include <deque>
#include <random>
#include <thread>

#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/overview.h"
#include "client/cli/review.h"
#include "proto/outcome.h"

namespace gyre::cli {
namespace {

constexpr Duration kPollInterval = 100ms;
// For a node that has just started to appear in gossip.
constexpr Duration kGossipWait = 5s;
// How long watching goes on while no node answers.
constexpr Duration kContactWait = 15s;

Instant Now() { return std::chrono::steady_clock::now(); }

Exit Refused(const absl::Status& status) {
  return Fail(absl::IsUnknown(status) ? status : NotApplied(status));
}

std::string HeadlineOf(const v1::Plan& plan) {
  std::vector<std::string> gainers;
  for (const v1::Plan::Node& node : plan.nodes()) {
    if (node.share_after() > node.share_before()) gainers.push_back(node.name());
  }
  const std::string description = Printable(plan.description());
  if (plan.epoch() == 0)
    return fmt::format("Plan: found a cluster of {}.", JoinNames(gainers, ", "));
  if (plan.copies() == 0) return fmt::format("Plan: {}. Nothing needs copying.", description);
  return fmt::format("Plan: {}, copying {} ({}). Reads and writes continue throughout.",
                     description, Count(plan.copies(), "range"), FormatBytes(plan.bytes_to_copy()));
}

void ShowPlan(const Common& common, const v1::Plan& plan) {
  if (common.json) json::PrintPlan(plan);
  std::FILE* out = Narration(common);
  Say(out, HeadlineOf(plan) + '\n');
  Table table({"NODE", "SHARE", "DATA"}, 1);
  for (const v1::Plan::Node& node : plan.nodes()) {
    table.Add(
        {Printable(node.name()),
         fmt::format("{} -> {:>5}", Percent(node.share_before()), Percent(node.share_after())),
         fmt::format("{} -> {:>9}", FormatBytes(node.bytes_before()),
                     FormatBytes(node.bytes_after()))});
  }
  table.Print(out);
  Say(out, "");
  for (const std::string& warning : plan.warnings()) Say(out, "Warning: " + warning);
}

// Shows the plan. Returns how the command ends, unless the plan is to be carried out.
std::optional<Exit> Review(const Common& common, const ChangeOptions& options,
                           const absl::StatusOr<v1::Plan>& plan) {
  if (!plan.ok()) return Refused(plan.status());
  ShowPlan(common, *plan);
  return AskToProceed(common, options);
}

// Words a change's progress. Rates are those of the last few seconds.
class Meter {
 public:
  void Show(const v1::ClusterStatus& status) {
    const v1::ChangeProgress& progress = status.change();
    const double fraction = 1.0 * progress.ranges_copied() / std::max(progress.ranges(), 1U);
    std::string detail = fmt::format("{}/{} ranges  {}", progress.ranges_copied(),
                                     progress.ranges(), FormatBytes(progress.bytes_copied()));
    const bool copying = status.ring().phase() == v1::Ring::COPYING;
    const std::optional<std::string> pace = Pace(progress);
    if (copying && pace) detail += *pace;
    if (const auto down = MembersDown(status); !pace && !down.empty()) {
      detail += fmt::format("  down: {}", JoinNames(down, ", "));
    }
    bar_.Show(copying ? "Copying" : "Switching", copying ? fraction : 1, detail);
  }

 private:
  struct Sample {
    Instant time;
    v1::ChangeProgress progress;
  };

  // Nothing while nothing moves.
  std::optional<std::string> Pace(const v1::ChangeProgress& progress) {
    constexpr Duration kWindow = 5s;
    const Instant now = Now();
    samples_.push_back({now, progress});
    while (samples_.front().time < now - kWindow) samples_.pop_front();
    const v1::ChangeProgress& before = samples_.front().progress;
    const std::chrono::duration<double> span = now - samples_.front().time;

    // Either may fall, when a node restarts.
    const double bytes = 1.0 * progress.bytes_copied() - before.bytes_copied();
    const double ranges = 1.0 * progress.ranges_copied() - before.ranges_copied();
    if (bytes <= 0 && ranges <= 0) return std::nullopt;
    std::string text = fmt::format(
        "  {}/s", FormatBytes(static_cast<uint64_t>(std::max(bytes, 0.0) / span.count())));
    if (ranges > 0) {
      const auto left = span * (1.0 * progress.ranges() - progress.ranges_copied()) / ranges;
      text += fmt::format("  {} left", FormatDuration(std::chrono::duration_cast<Duration>(left)));
    }
    return text;
  }

  ProgressBar bar_;
  std::deque<Sample> samples_;
};

// Polls until `finished`, showing the progress of any change meanwhile.
template <typename Predicate>
absl::StatusOr<v1::ClusterStatus> Watch(Admin& admin, Predicate finished) {
  Meter meter;
  for (Instant heard = Now();; std::this_thread::sleep_for(kPollInterval)) {
    absl::StatusOr<v1::ClusterStatus> status = admin.GetStatus();
    if (status.ok()) {
      if (finished(*status)) return status;
      if (status->has_change()) meter.Show(*status);
      heard = Now();
    } else if (Now() > heard + kContactWait) {
      return OutcomeUnknown(fmt::format(
          "it started, and goes on without this command, but now {}\nTo see how it ended, run: "
          "gyre status",
          MessageOf(status.status())));
    }
  }
}

absl::StatusOr<v1::Plan> PlanChange(Admin& admin, v1::ChangeRequest request) {
  request.set_dry_run(true);
  const bool admits = request.has_join() || request.has_replace();
  for (const Instant deadline = Now() + kGossipWait;; std::this_thread::sleep_for(kPollInterval)) {
    absl::StatusOr<v1::Plan> plan = admin.Change(request);
    if (!admits || !absl::IsNotFound(plan.status()) || Now() >= deadline) return plan;
  }
}

}  // namespace

Exit Init(const Common& common, const ChangeOptions& options) {
  Admin admin(common);
  v1::InitRequest request;
  request.set_dry_run(true);
  if (const std::optional<Exit> exit = Review(common, options, admin.Init(request))) return *exit;

  const absl::StatusOr<v1::Plan> plan = admin.Init({});
  if (!plan.ok()) return Refused(plan.status());
  if (!options.detach) {
    const absl::StatusOr<v1::ClusterStatus> end = Watch(admin, Serves);
    if (!end.ok()) return Fail(end.status());
    admin.LetSettle();
  }
  Say(Narration(common),
      fmt::format("Founded a cluster of {}.", Count(plan->nodes_size(), "node")));
  return Exit::kDone;
}

Exit Change(const Common& common, const ChangeOptions& options, v1::ChangeRequest request) {
  Admin admin(common);
  const absl::StatusOr<v1::Plan> plan = PlanChange(admin, request);
  if (const std::optional<Exit> exit = Review(common, options, plan)) return *exit;

  std::random_device device;
  request.set_id(std::uniform_int_distribution<uint64_t>(1)(device));
  request.set_if_epoch(plan->epoch());
  const absl::StatusOr<v1::Plan> started = admin.Change(request);
  if (!started.ok()) return Refused(started.status());

  std::FILE* out = Narration(common);
  if (options.detach) {
    Say(out, "Started. To follow it, run: gyre status");
    return Exit::kDone;
  }
  if (!request.has_cancel()) {
    Say(out, "Started. Ctrl-C only stops watching; to turn back, run: gyre cancel");
  }
  const Instant start = Now();
  bool cancelled = false;
  const absl::StatusOr<v1::ClusterStatus> end = Watch(admin, [&](const v1::ClusterStatus& status) {
    if (status.ring().epoch() <= plan->epoch()) return false;  // This node has yet to hear of it.
    const v1::ChangeRecord& record = status.ring().change();
    const bool ours = record.id() == request.id();
    if (ours) cancelled = record.cancelled();
    const bool followed = !ours && record.epoch() > plan->epoch();
    return followed || !status.has_change();
  });
  if (!end.ok()) return Fail(end.status());
  if (cancelled && !request.has_cancel()) {
    return Fail(Exit::kNo, fmt::format("{} was cancelled, and the ring is as it was before",
                                       Printable(plan->description())));
  }
  admin.LetSettle();
  Say(out, fmt::format("Done in {}: {}. Epoch {}.", FormatDuration(Now() - start),
                       Printable(plan->description()), end->ring().epoch()));
  return Exit::kDone;
}

}  // namespace gyre::cli
