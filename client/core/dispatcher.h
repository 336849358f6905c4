#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>
#include <absl/status/status.h>

#include "base/ledger.h"
#include "base/units.h"
#include "client/core/router.h"
#include "gyre/v1/kv.pb.h"
#include "keyspace/gateway.h"

namespace gyre::sdk {

// A call that has ended, and whom to tell.
struct Completion {
  keyspace::Done done;
  v1::Response response;  // For all attempts, as from a Gateway.
};

// Carries each request through its attempts to one outcome, by its deadline. It owns no thread,
// socket or clock: its caller reports what the network did, and asks for a batch when a link can
// take one.
class Dispatcher {
 public:
  // Calls of one party are not cut into several batches. The default is none.
  enum class Party : uint64_t {};

  // `client` is random, and never 0.
  Dispatcher(uint64_t client, const std::vector<std::string>& endpoints, Network& network);

  const Router& router() const { return router_; }
  // Without polls, which only wait.
  size_t calls_in_flight() const { return calls_.size() - polls_; }
  size_t bytes_in_flight() const { return bytes_in_flight_; }
  // With polls, and with the calls whose completions have not been taken.
  size_t calls_untold() const { return calls_.size() + completions_.size(); }
  bool has_completions() const { return !completions_.empty(); }

  // Needs a ring, and a request that passes Validate.
  void Submit(v1::Request request, Instant deadline, keyspace::Done done, Instant now,
              Party party = {});
  // Completes a call that is not to be sent.
  void Refuse(keyspace::Done done, v1::Response::Outcome outcome, std::string reason);
  // False if no call waits for this link. What goes into the batch counts as sent.
  bool FillBatch(LinkId link, v1::RequestBatch& batch, Instant now);

  void OnRoutes(LinkId link, const v1::Routes& routes, Instant now);
  // May move from the batch's results.
  void OnResponses(LinkId link, v1::ResponseBatch& batch, Instant now);
  // The dial failed, or the stream or a question for routes did.
  void OnLinkDown(LinkId link, const absl::Status& cause, Instant now);

  Instant next_tick() const;
  void Tick(Instant now);

  std::vector<Completion> TakeCompletions() { return std::exchange(completions_, {}); }

 private:
  enum class CallId : uint64_t {};  // Ascending by age.

  struct Call {
    CallId id{};
    v1::Request request;
    keyspace::Done done;
    Party party{};
    bool stale = false;
    bool poll = false;
    size_t bytes = 0;
    RangeId range{};
    Instant deadline;
    Duration margin{};  // How long before the deadline a node is asked to give up.

    uint64_t number = 0;  // In the range's ledger. 0 for a read.
    uint64_t mark = 0;
    bool maybe_applied = false;  // By an attempt before the present one.
    int attempts = 0;
    std::string reason;  // Why the last one failed.

    LinkId link = kNoLink;  // None while it rests, or has nowhere to go.
    uint64_t tag = 0;       // Of the attempt in flight, or 0.
    Instant rests_until;
  };

  // The calls that wait on one link.
  struct Lane {
    absl::btree_set<CallId> queued;
    absl::btree_map<uint64_t, CallId> sent;  // By tag.
    size_t polls_sent = 0;
    Instant busy_since;
    std::optional<Instant> gathers_until;  // For a moment after each batch.

    // A node pays for each message. While it has plenty to do, a few more calls can wait for
    // company.
    bool gathering() const {
      return gathers_until && queued.size() < (sent.size() - polls_sent) / 4;
    }
    bool idle() const { return queued.empty() && sent.empty(); }
  };

  using Timers = absl::btree_set<std::pair<Instant, CallId>>;

  void Route(Call& call, Instant now);
  void RouteStranded(Instant now);
  void Attempt(Call& call, v1::Request& request, Instant now);
  void OnResponse(Call& call, v1::Response& response, Instant now);
  void Retry(Call& call, Instant now);
  Duration PauseFor(const Call& call) const;
  void Expire(Call& call);
  void GiveUp(Call& call);
  void Finish(Call& call, v1::Response&& response);
  void LeaveLane(Call& call);

  const uint64_t client_;
  Router router_;
  std::vector<Ledger> ledgers_;  // By range.

  absl::node_hash_map<CallId, Call> calls_;
  size_t polls_ = 0;
  size_t bytes_in_flight_ = 0;
  Timers deadlines_;

  // Every call is in exactly one of these three.
  std::map<LinkId, Lane> lanes_;
  Timers resting_;
  absl::btree_set<CallId> stranded_;

  std::vector<Completion> completions_;
  uint64_t calls_submitted_ = 0;
  uint64_t attempts_sent_ = 0;
  Instant next_upkeep_;
};

}  // namespace gyre::sdk
