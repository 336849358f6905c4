#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/units.h"
#include "client/core/dispatcher.h"

namespace gyre::sdk {

// The dispatcher's links, on one gRPC completion queue. All but Wait needs the session's lock.
class Transport final : public Network {
 public:
  struct Event {
    void* tag = nullptr;
    bool ok = false;
  };

  Transport();
  // Cancels every link, and waits for gRPC to let go of them.
  ~Transport() override;

  void Open(LinkId id, const std::string& address) override;
  void AskRoutes(LinkId id) override;
  void Close(LinkId id) override;

  // Does the network's work until there is an event to handle. One thread only.
  std::optional<Event> Wait(Instant until);
  void Handle(Event event, Dispatcher& dispatcher, Instant now);
  // Makes Wait return soon.
  void Interrupt();

  // Sends a batch on each link that has calls waiting and no write in flight. The calls that gather
  // during a write form the next batch. Releases the lock before it touches a socket.
  void FlushAndUnlock(Dispatcher& dispatcher, std::unique_lock<std::mutex>& lock, Instant now);

 private:
  struct Link;
  struct Queue;

  std::unique_ptr<Queue> queue_;
  std::map<LinkId, std::unique_ptr<Link>> links_;  // Closed ones too, until their last event.
};

}  // namespace gyre::sdk
