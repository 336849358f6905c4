#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "gyre/v1/kv.pb.h"
#include "server/replication/replicator.h"
#include "server/runtime/poller.h"

namespace gyre::runtime {

// Takes the requests that arrive on one loop to the loops of their ranges, and brings the responses
// back. What a turn has for another loop crosses over in one piece.
class Courier {
 public:
  Courier(Poller& poller, replication::Replicator& replicator, uint32_t lane)
      : poller_(poller), replicator_(replicator), lane_(lane) {}

  // The couriers of all lanes, in order, this one included. Before any loop turns.
  void Connect(std::span<Courier* const> all);

  // As Replicator::Submit, for any key. `done` runs on this loop.
  void Submit(v1::Request&& request, replication::Done&& done);

  // Once no loop turns: drops what has not crossed over.
  void DropMail() { outgoing_.clear(); }

  // For threads other than the loops: runs `visit` on each loop in turn, and waits for it.
  // Unavailable if the process ends first.
  absl::Status VisitAll(absl::FunctionRef<void(replication::Replicator&)> visit);

 private:
  struct Mail {
    std::vector<std::pair<v1::Request, replication::Done>> requests;
    std::vector<std::pair<v1::Response, replication::Done>> responses;
  };

  uint32_t LaneOf(const v1::Request& request) const;
  Mail& MailFor(uint32_t lane);
  void SendMail();
  void Receive(uint32_t from, Mail& mail);

  Poller& poller_;
  replication::Replicator& replicator_;
  const uint32_t lane_;
  std::vector<Courier*> all_;
  std::vector<Mail> outgoing_;  // By lane. The doors bound how much they submit.
  bool sending_ = false;
};

}  // namespace gyre::runtime
