#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <optional>
#include <random>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "base/units.h"
#include "gyre/v1/admin.pb.h"
#include "server/topology/changes.h"
#include "server/topology/system_range.h"
#include "server/topology/view.h"

namespace gyre::topology {

// Starts changes from any node: reads the ring, plans the next, and writes it on condition that
// nobody else was quicker. From there on the Driver has it.
class Proposer {
 public:
  using Done = absl::AnyInvocable<void(absl::StatusOr<v1::Plan>)>;
  using RunAside = std::function<void(absl::AnyInvocable<void()>)>;

  Proposer(SystemRange& system_range, absl::AnyInvocable<View()> look, RunAside run_aside,
           uint64_t random_seed);

  // As the Admin service describes Change. Needs a ring.
  void Propose(v1::ChangeRequest request, Done done);
  void Tick(Instant now);

 private:
  struct Proposal {
    v1::ChangeRequest request;
    Done done;
    Instant patience;  // Until then, a refusal that may pass is tried again.
    std::optional<Instant> retry_at;
    SystemRange::Reading read;
    std::future<absl::StatusOr<PlannedChange>> planned;  // Valid while it is being planned.
  };
  using Handle = std::list<Proposal>::iterator;

  void Attempt(Handle proposal);
  void OnRead(Handle proposal, const SystemRange::Reading& read);
  void OnPlanned(Handle proposal, absl::StatusOr<PlannedChange> change);
  void Confirm(Handle proposal, v1::Plan plan, absl::Status written);
  void Fail(Handle proposal, const absl::Status& refusal);
  void Finish(Handle proposal, absl::StatusOr<v1::Plan> result);

  SystemRange& system_range_;
  absl::AnyInvocable<View()> look_;
  RunAside run_aside_;
  std::mt19937_64 random_;
  Instant now_;
  std::list<Proposal> proposals_;
};

}  // namespace gyre::topology
