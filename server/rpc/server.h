#pragma once

#include <memory>
#include <string_view>

#include "gyre/v1/gossip.pb.h"
#include "server/runtime/listener.h"
#include "server/runtime/loop.h"

namespace gyre::rpc {

// The gRPC door with all its services, and gossip's way out. For the loop's thread.
class Server {
 public:
  Server(runtime::Loop& loop, Descriptor listening, runtime::Admission admission);
  // Waits for gRPC's threads, so the poller must be closed and the node destroyed by then.
  ~Server();

  void Gossip(std::string_view address, const v1::GossipMessage& message);

  // Takes no more requests for data. Peers and operators are served to the end.
  void Close();
  // All requests for data that it took are answered.
  bool idle() const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;  // Behind a pointer, so that gRPC's headers stay in this folder.
  runtime::Listener listener_;
};

}  // namespace gyre::rpc
