#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <gyre/client.h>

#include "tests/cluster/harness/process.h"

namespace gyre::harness {

struct LoadOptions {
  Words endpoints;  // For one SDK client, which its callers share.
  int sdk_callers = 3;
  Words redis_doors;
  int callers_per_redis_door = 1;

  // Callers compete for this many keys. They also write keys of their own, once each, so that no
  // later write hides a lost one.
  int shared_keys = 48;
  // The least time from the start of a caller's request to the start of its next.
  Duration pace = 10ms;
};

// What became of the requests that were in flight during some time.
struct Tally {
  size_t answered = 0;
  Words failures;
  Duration longest_wait{};
};

// Callers that read, write, delete and increment through the SDK and the Redis door, one request at
// a time each, and record all that they are told. They stop by themselves after a quarter of an
// hour.
class Load {
 public:
  explicit Load(LoadOptions options);
  ~Load();

  // Between these two calls, a Redis door may fail without that counting in a Tally. Its callers
  // keep trying, and what they are told must still be linearizable.
  void Excuse(std::string_view redis_door);
  void Expect(std::string_view redis_door);

  void SetPace(Duration pace) { pace_ = pace; }

  size_t answers() const;  // So far.

  // Waits until every caller that is not excused has had some more answers.
  [[nodiscard]] bool AwaitProgress();

  // Stops the callers, reads every key that they used, and checks that the whole is linearizable.
  absl::Status Finish();

  // After Finish.
  Tally Count(Instant from = Instant::min(), Instant to = Instant::max()) const;

 private:
  class Caller;

  void Stop();
  void SetExcused(std::string_view redis_door, bool excused);

  const LoadOptions options_;
  Client client_;
  std::atomic<Duration> pace_;
  std::vector<std::unique_ptr<Caller>> callers_;
};

}  // namespace gyre::harness
