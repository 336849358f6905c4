#pragma once

#include <array>
#include <mutex>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <sys/epoll.h>

#include "base/descriptor.h"
#include "base/units.h"

namespace gyre::runtime {

// What one thread waits for: descriptors, tasks from other threads, and a steady tick. Only Post
// may be called from elsewhere.
class Poller {
 public:
  using Task = absl::AnyInvocable<void()>;

  class Watcher {
   public:
    // Called in every turn while the descriptor is ready, or has failed. It may be a false alarm.
    virtual void OnReady(bool readable) = 0;

   protected:
    ~Watcher() = default;
  };

  struct Interest {
    bool read = false;
    bool write = false;
  };

  explicit Poller(Duration tick_interval);

  // Free unless the interest changes. It must be set to none before the descriptor is closed.
  void Watch(int descriptor, Watcher* watcher, Interest interest);

  // Runs the task at every tick, for as long as the poller turns. Missed ticks are not made up, so
  // a timeout that is counted in ticks does not run out while this process is frozen.
  void OnTick(Task task);
  // Runs the task in every turn, after any tick and before all else.
  void OnTurn(Task task) { turn_starters_.push_back(std::move(task)); }

  // For any thread. Tasks run in order.
  void Post(Task task);
  // Destroys the tasks that wait, and from now on those that are posted.
  void Close();

  // Runs the task at the end of this turn, so that many events can share one system call.
  void Defer(Task task) { deferred_.push_back(std::move(task)); }
  // After Poll: keeps the next turn from sleeping.
  void StayAwake() { stay_awake_ = true; }

  // The first half of a turn: sleeps until something is ready, and runs all that is.
  void Poll();
  // The second half.
  void RunDeferred();

  Instant now() const { return now_; }  // When this turn began.

 private:
  struct Watched {
    Watcher* watcher = nullptr;
    uint32_t events = 0;
  };

  int Sleep();

  const Duration tick_interval_;
  Descriptor epoll_;
  Descriptor doorbell_;
  std::vector<Watched> watched_;  // By descriptor.
  std::array<epoll_event, 256> ready_{};
  std::vector<Task> tickers_;
  std::vector<Task> turn_starters_;
  std::vector<Task> deferred_;
  std::vector<Task> running_;
  Instant now_;
  Instant next_tick_;
  bool stay_awake_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::vector<Task> posted_;
  bool asleep_ = false;
  bool closed_ = false;
};

}  // namespace gyre::runtime
