#pragma once

#include <memory>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "server/runtime/address.h"
#include "server/runtime/poller.h"

namespace gyre::runtime {

// Looks up host names without blocking the poller's thread. Each look-up has a thread of its own,
// so a name that hangs delays no other; callers bound how many they start.
class Resolver {
 public:
  using Found = absl::AnyInvocable<void(std::vector<Endpoint>)>;

  explicit Resolver(Poller& poller);
  // Does not wait: a look-up cannot be interrupted.
  ~Resolver();

  // The poller's thread runs `found`, with no endpoints if the look-up failed.
  void LookUp(Address address, Found found);

 private:
  struct Mailbox;

  std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace gyre::runtime
