#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "keyspace/gateway.h"
#include "keyspace/prefix.h"

namespace gyre::keyspace {

// The committed changes to a key or a prefix, each key's in revision order, from a poll that waits
// at each range. It rides out failovers, moves and outages for as long as they take.
//
// It stops polling while the consumer is `max_bytes` behind, and then gets each changed key's
// latest state. It may be dropped at any time; its last polls then end unheard.
class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  using Wake = absl::AnyInvocable<void()>;

  // `wake` runs when the watch is in place, has changes or has ended, and never inside a call to
  // the watcher. InvalidArgument if the bookmark is malformed, or from another cluster.
  static absl::StatusOr<std::shared_ptr<Watcher>> Start(Gateway& gateway,
                                                        const v1::WatchRequest& request, Wake wake,
                                                        size_t max_bytes = 16 * kMiB);

  // Every change from now on will be seen. Bookmark needs this.
  bool in_place() const { return unplaced_ == 0; }
  // Why a range last refused to be polled. OK if none has.
  const absl::Status& trouble() const { return trouble_; }
  // Not OK once the watch has ended, and all its changes were taken. OutOfRange if it fell too far
  // behind.
  absl::Status status() const { return arrived_.empty() ? end_ : absl::OkStatus(); }

  // The oldest changes, if there are any. Past 3 MiB only if it is one.
  Items Take();
  // Covers what Take has given, and no more.
  std::string Bookmark() const;

  // Polls again where it was refused. Call it a few times a second.
  void Tick();

 private:
  struct Range {
    RangeId id{};
    std::optional<uint64_t> seq;  // Changes up to this one have arrived.
    uint64_t taken = 0;           // And up to this one, were taken.
    size_t pages = 0;             // In `arrived_`.
  };

  struct Arrival {
    Range* range;
    v1::Page page;
    int taken = 0;  // Of its items.
  };

  enum class Pace { kWait, kCatchUp };

  Watcher(Gateway& gateway, const v1::WatchRequest& request, Wake wake, size_t max_bytes);

  absl::Status Resume(const std::string& bookmark);
  void Poll(Range& range, Pace pace);
  void OnResponse(Range& range, Pace pace, v1::Response& response);
  void OnPage(Range& range, v1::Page& page);
  void CatchUp();

  Gateway& gateway_;
  const ClusterId cluster_;
  v1::PollRequest poll_;
  Wake wake_;
  const size_t max_bytes_;

  // Until the watch ends, each has a poll in flight or is in one of the two lists.
  std::vector<Range> ranges_;
  std::deque<Range*> behind_;  // May have much to tell, so only a few are asked at once.
  std::vector<Range*> refused_;
  size_t catching_up_ = 0;
  size_t unplaced_ = 0;

  std::deque<Arrival> arrived_;
  size_t arrived_bytes_ = 0;
  absl::Status trouble_;
  absl::Status end_;
};

}  // namespace gyre::keyspace
