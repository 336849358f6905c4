#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/ledger.h"
#include "server/replication/context.h"
#include "server/replication/replica.h"
#include "server/replication/replicator.h"

namespace gyre::replication {

// Takes each request to its range's leader and brings the response back. It waits out failovers,
// and is the originator of the writes that come without one.
class Router {
 public:
  Router(Context& context, const Replicas& replicas);

  void Submit(v1::Request request, bool system_range, Done done);
  // For a request that is about to be attempted or to arrive.
  void Prefetch(RangeId range, const v1::Request& request) const;
  void OnForward(Peer& from, const v1::Forward& forward);
  void OnResponse(Peer* from, v1::Response&& response);  // Null for this node.
  // Nothing that we sent to the peer so far will be answered.
  void OnInterrupted(const Peer& peer);
  void Tick();

  // Sends what can be sent and runs the callbacks, which run nowhere else. False if nothing was
  // due.
  bool Advance();
  bool idle() const { return bytes_ == 0 && finished_.empty(); }

 private:
  struct Call {
    enum class Duty {
      kOriginate,  // Retries until the deadline.
      kDeliver,    // Looks for the leader, but leaves retrying to the write's origin.
      kRelay,      // Makes one attempt, for a peer that cannot reach the leader.
    };

    Duty duty;
    RangeId range;
    v1::Request request;
    Done done;
    Instant deadline;
    size_t bytes;
    uint64_t tag;                   // The submitter's. Each attempt has one of its own.
    const Peer* sent_to = nullptr;  // Null for this node.
    size_t attempts = 0;
  };
  using CallPtr = std::unique_ptr<Call>;

  struct Route {
    Ledger ledger;
    NodeId last_answered = kNoNode;
  };

  void Refuse(uint64_t tag, Done done, v1::Response::Outcome outcome, std::string reason);
  std::string WhyNoRoom(const v1::Request& request) const;  // Empty if there is some.
  void Admit(Call::Duty duty, RangeId range, v1::Request&& request, Done done);
  void Attempt(CallPtr call);
  std::optional<v1::Response> ReadStale(RangeId range, const v1::Request& request,
                                        Asker asker) const;
  NodeId Neighbour(RangeId range) const;
  NodeId ChooseTarget(const Call& call) const;
  Leader* LeaderHere(RangeId range) const;
  void Forward(Call& call, Peer& peer);
  void Conclude(CallPtr call, v1::Response&& response);
  void Finish(CallPtr call, v1::Response&& response);
  void GiveUp(CallPtr call, bool in_flight);
  std::string Diagnose(RangeId range) const;
  template <typename Predicate>
  std::vector<CallPtr> TakeSent(Predicate wanted);

  Context& context_;
  const Replicas& replicas_;
  std::vector<Route> routes_;  // By range.

  std::vector<CallPtr> ready_;
  std::vector<CallPtr> parked_;  // Until the next tick or leader.
  absl::flat_hash_map<uint64_t, CallPtr> sent_;
  std::vector<std::pair<Done, v1::Response>> finished_;

  uint64_t last_tag_;
  size_t bytes_ = 0;
  size_t poll_bytes_ = 0;
  Instant first_deadline_ = Instant::max();
};

}  // namespace gyre::replication
