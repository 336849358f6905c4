#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "gyre/v1/gossip.pb.h"
#include "server/rpc/completion_queue.h"
#include "server/runtime/poller.h"

namespace gyre::rpc {

// Sends gossip as gRPC calls that nobody waits for. For the loop's thread.
class GossipSender {
 public:
  GossipSender(runtime::Poller& poller, CompletionQueue& queue);

  // Drops the message if too many are already on their way to that address.
  void Send(std::string_view address, const v1::GossipMessage& message);

 private:
  struct Destination;
  struct Call;

  std::shared_ptr<Destination> DestinationAt(std::string_view address);

  runtime::Poller& poller_;
  CompletionQueue& queue_;
  std::map<std::string, std::shared_ptr<Destination>, std::less<>> destinations_;
};

}  // namespace gyre::rpc
