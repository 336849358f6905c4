#pragma once

#include "base/descriptor.h"
#include "server/runtime/listener.h"
#include "server/runtime/poller.h"

// What gyred arranges with the operating system.
namespace gyre::runtime {

// How the process's descriptors are shared. The less a node could do without a kind of connection,
// the later that kind is refused.
struct DescriptorBudget {
  Admission redis;
  Admission grpc_and_http;
  Admission link;
  int table_files = 0;
};

// Raises the limit on descriptors as far as it goes, and shares it out.
DescriptorBudget ClaimDescriptors();

// Hears SIGTERM and SIGINT on the poller's thread. Make it before any other thread, as they inherit
// the mask that keeps these signals from ending the process.
class StopSignals : Poller::Watcher {
 public:
  explicit StopSignals(Poller& poller);

  bool received() const { return received_; }

 private:
  void OnReady(bool readable) override;

  Descriptor signals_;
  bool received_ = false;
};

}  // namespace gyre::runtime
