#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <fmt/core.h>

#include "base/units.h"
#include "tests/sim/harness/random.h"

namespace gyre::sim {

// How often each thing worth counting happened.
using Tally = std::map<std::string, uint64_t, std::less<>>;

// GYRE_SEED, or 1: the seed of every scenario, and the first that the swarm tries.
uint64_t FirstSeed();
// GYRE_SEEDS, or `usual`: how many the swarm tries.
uint64_t SeedCount(uint64_t usual);

// Time and chance for one run. All that happens is an event on one queue, so a seed replays
// exactly.
class World {
 public:
  // Until it is destroyed, a crash of the test program prints how to replay the seed.
  explicit World(uint64_t seed);
  ~World();

  World(const World&) = delete;
  World& operator=(const World&) = delete;

  Random& random() { return random_; }
  Duration now() const { return now_; }  // Since the run began.
  std::chrono::system_clock::time_point time_of_day() const {
    return std::chrono::sys_days(std::chrono::year(2030) / 1 / 1) + now_;
  }

  // Events that are due at the same time run in the order of these calls.
  void After(Duration delay, absl::AnyInvocable<void()> event);
  // Runs the next event, or else moves the time to `limit` and returns false.
  bool Step(Duration limit);

  // Prints a line if GYRE_TRACE is set.
  template <typename... Args>
  void Trace(fmt::format_string<Args...> format, Args&&... args) const {
    if (tracing_) Print(fmt::format(format, std::forward<Args>(args)...));
  }
  bool tracing() const { return tracing_; }

  void Count(std::string_view what, uint64_t times = 1);
  uint64_t count(std::string_view what) const;
  const Tally& tally() const { return tally_; }

  // Fails the running test, and says how to replay it. Only the first failure is reported.
  void Fail(std::string_view why);
  bool failed() const { return failed_; }

  // Sums up the time of every event so far.
  uint64_t fingerprint() const { return fingerprint_; }

 private:
  struct Event {
    Duration time;
    uint64_t order;
    size_t slot;  // In `actions_`, which spares the heap from moving them.

    bool operator>(const Event& other) const {
      return time != other.time ? time > other.time : order > other.order;
    }
  };

  void Print(std::string_view line) const;

  Random random_;
  const bool tracing_;
  const std::string replay_advice_;

  Duration now_{};
  std::vector<Event> events_;  // A heap.
  std::vector<absl::AnyInvocable<void()>> actions_;
  std::vector<size_t> free_slots_;
  uint64_t last_order_ = 0;

  uint64_t fingerprint_ = 0;
  Tally tally_;
  bool failed_ = false;
};

}  // namespace gyre::sim
