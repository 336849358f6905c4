#pragma once

#include <cstddef>
#include <limits>
#include <list>
#include <string>

#include <absl/functional/any_invocable.h>

#include "base/descriptor.h"
#include "server/runtime/poller.h"

namespace gyre::runtime {

// Who may have a descriptor when they run short, so that clients cannot starve the disk or peers.
struct Admission {
  // A connection is refused once the process has this many descriptors open.
  int ceiling = std::numeric_limits<int>::max();
  // If not 0, connections wait until they send something, and past this many the oldest is closed.
  // Silent ones then cannot use up the ceiling.
  size_t lobby = 0;
};

// Accepts connections on one port. It must last for as long as the poller turns.
class Listener : Poller::Watcher {
 public:
  using Accepted = absl::AnyInvocable<void(Descriptor)>;

  // `apology` is what a refused connection is told.
  Listener(Poller& poller, Descriptor listening, Admission admission, std::string apology,
           Accepted accepted);
  ~Listener();

  // Frees the port.
  void Close();

 private:
  class Guest;

  void OnReady(bool readable) override;
  void Admit(Descriptor socket);
  void Complain();

  Poller& poller_;
  Descriptor listening_;
  const Admission admission_;
  const std::string apology_;
  Accepted accepted_;
  std::list<Guest> lobby_;  // Oldest first.
  Instant next_complaint_;
};

}  // namespace gyre::runtime
