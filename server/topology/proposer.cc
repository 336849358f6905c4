#include "server/topology/proposer.h"

#include <utility>

namespace gyre::topology {
namespace {

constexpr size_t kMaxProposals = 16;

// Enough for gossip to suspect a node that was killed just before the command.
constexpr Duration kPatience = 2s;
constexpr Duration kRetryInterval = 250ms;

// Whether the ring shows what the request asks for, as when the request is a repeat.
bool TookEffect(const v1::ChangeRequest& request, uint64_t planned_from, const Ring& ring) {
  const v1::ChangeRecord& change = ring.proto().change();
  if (!request.has_cancel()) return change.id() == request.id();
  return change.cancelled() && change.epoch() <= planned_from && planned_from < Raw(ring.epoch());
}

v1::Plan Recall(const v1::ChangeRequest& request, const v1::ChangeRecord& change) {
  v1::Plan plan;
  plan.set_epoch(request.has_cancel() ? request.if_epoch() : change.epoch() - 1);
  plan.set_description((request.has_cancel() ? "cancel " : "") + change.description());
  if (!request.has_cancel()) plan.set_bytes_to_copy(change.bytes_to_copy());
  return plan;
}

}  // namespace

Proposer::Proposer(SystemRange& system_range, absl::AnyInvocable<View()> look, RunAside run_aside,
                   uint64_t random_seed)
    : system_range_(system_range),
      look_(std::move(look)),
      run_aside_(std::move(run_aside)),
      random_(random_seed) {}

void Proposer::Propose(v1::ChangeRequest request, Done done) {
  if (proposals_.size() >= kMaxProposals) {
    return done(absl::AbortedError("too many changes are being asked for at once. Try again"));
  }
  if (request.id() == 0) request.set_id(random_() | 1);
  Attempt(proposals_.insert(
      proposals_.end(),
      {.request = std::move(request), .done = std::move(done), .patience = now_ + kPatience}));
}

void Proposer::Tick(Instant now) {
  now_ = now;
  for (auto next = proposals_.begin(); next != proposals_.end();) {
    const auto proposal = next++;
    if (proposal->retry_at && now >= *proposal->retry_at) {
      Attempt(proposal);
    } else if (proposal->planned.valid() &&
               proposal->planned.wait_for(0s) == std::future_status::ready) {
      OnPlanned(proposal, proposal->planned.get());
    }
  }
}

void Proposer::Attempt(Handle proposal) {
  proposal->retry_at.reset();
  system_range_.Read({}, [this, proposal](const absl::StatusOr<SystemRange::Reading>& read) {
    if (!read.ok()) return Fail(proposal, read.status());
    OnRead(proposal, *read);
  });
}

void Proposer::OnRead(Handle proposal, const SystemRange::Reading& read) {
  const v1::ChangeRequest& request = proposal->request;
  if (TookEffect(request, request.if_epoch(), *read.ring)) {
    return Finish(proposal, Recall(request, read.ring->proto().change()));
  }

  View view = look_();
  view.ring = read.ring;
  std::packaged_task<absl::StatusOr<PlannedChange>()> planning(
      [view = std::move(view), request] { return PlanChange(view, request); });
  proposal->read = read;
  proposal->planned = planning.get_future();
  run_aside_(std::move(planning));
}

void Proposer::OnPlanned(Handle proposal, absl::StatusOr<PlannedChange> change) {
  if (!change.ok()) return Fail(proposal, change.status());
  if (proposal->request.dry_run()) return Finish(proposal, std::move(change->plan));

  system_range_.Succeed(proposal->read, *change->ring,
                        [this, proposal, plan = change->plan](absl::Status written) mutable {
                          if (absl::IsAborted(written)) return Fail(proposal, written);
                          Confirm(proposal, std::move(plan), std::move(written));
                        });
}

// Reads once more, which sets the new ring going, and may settle an unknown outcome.
void Proposer::Confirm(Handle proposal, v1::Plan plan, absl::Status written) {
  system_range_.Read({}, [this, proposal, plan = std::move(plan), written = std::move(written)](
                             const absl::StatusOr<SystemRange::Reading>& read) mutable {
    if (written.ok() || (read.ok() && TookEffect(proposal->request, plan.epoch(), *read->ring))) {
      return Finish(proposal, std::move(plan));
    }
    Finish(proposal, absl::UnknownError("the nodes that decide the ring stopped answering. See "
                                        "whether the change began with: gyre status"));
  });
}

void Proposer::Fail(Handle proposal, const absl::Status& refusal) {
  const bool about_liveness = absl::IsUnavailable(refusal);
  if ((about_liveness || absl::IsAborted(refusal)) && now_ < proposal->patience) {
    proposal->retry_at = now_ + kRetryInterval;
    return;
  }
  Finish(proposal, about_liveness ? absl::FailedPreconditionError(refusal.message()) : refusal);
}

void Proposer::Finish(Handle proposal, absl::StatusOr<v1::Plan> result) {
  Done done = std::move(proposal->done);
  proposals_.erase(proposal);
  done(std::move(result));
}

}  // namespace gyre::topology
