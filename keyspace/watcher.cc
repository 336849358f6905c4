#include "keyspace/watcher.h"

#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "proto/outcome.h"

namespace gyre::keyspace {
namespace {

// Longer makes an idle watch cheaper, and lets the polls of a dropped one linger.
constexpr Duration kShortestWait = 4s;
// By range, so that the polls of an idle watch do not all end, and delay a change, at one moment.
constexpr Duration kWaitStep = 2ms;
constexpr int kWaitSteps = 1024;

constexpr size_t kTakenBytes = 3 * kMiB;  // gRPC clients take 4 MiB unless they are told otherwise.
// A range that had this much to tell may have more.
constexpr size_t kLargePageBytes = 256 * kKiB;
constexpr size_t kCatchingUpAtOnce = 16;

absl::Status BadBookmark(const char* reason) {
  return NotApplied(absl::InvalidArgumentError(reason));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Watcher>> Watcher::Start(Gateway& gateway,
                                                        const v1::WatchRequest& request, Wake wake,
                                                        size_t max_bytes) {
  absl::StatusOr<std::vector<RangeId>> ranges =
      FindRanges(gateway, request.has_key() ? request.key() : request.prefix());
  if (!ranges.ok()) return ranges.status();
  if (request.has_key()) *ranges = {gateway.ring()->RangeOf(request.key())};

  std::shared_ptr<Watcher> watcher(new Watcher(gateway, request, std::move(wake), max_bytes));
  for (const RangeId id : *ranges) watcher->ranges_.emplace_back().id = id;
  if (request.bookmark().empty()) {
    watcher->unplaced_ = ranges->size();
    for (Range& range : watcher->ranges_) watcher->Poll(range, Pace::kWait);
  } else if (absl::Status status = watcher->Resume(request.bookmark()); !status.ok()) {
    return status;
  }
  return watcher;
}

Watcher::Watcher(Gateway& gateway, const v1::WatchRequest& request, Wake wake, size_t max_bytes)
    : gateway_(gateway),
      cluster_(gateway.ring()->cluster()),
      wake_(std::move(wake)),
      max_bytes_(max_bytes) {
  poll_.set_prefix(request.has_key() ? request.key() : request.prefix());
  poll_.set_exact(request.has_key());
}

absl::Status Watcher::Resume(const std::string& bookmark) {
  v1::Bookmark parsed;
  if (!parsed.ParseFromString(bookmark) || parsed.cluster() == 0) {
    return BadBookmark("the bookmark is malformed; give one as a watch gave it, or none");
  }
  if (ClusterId{parsed.cluster()} != cluster_) {
    return BadBookmark("the bookmark is from another cluster; watch anew, then scan");
  }
  if (parsed.first_range() != Raw(ranges_.front().id) ||
      std::cmp_not_equal(parsed.seqs_size(), ranges_.size())) {
    return BadBookmark("the bookmark is from a watch of other keys; watch anew, then scan");
  }
  for (size_t index = 0; index < ranges_.size(); ++index) {
    Range& range = ranges_[index];
    range.seq = range.taken = parsed.seqs(index);
    behind_.push_back(&range);
  }
  CatchUp();
  return absl::OkStatus();
}

Items Watcher::Take() {
  Items changes;
  for (size_t bytes = 0; !arrived_.empty();) {
    Arrival& arrival = arrived_.front();
    v1::Item& change = *arrival.page.mutable_items(arrival.taken);
    const size_t footprint = FootprintOf(change);
    bytes += footprint;
    if (bytes > kTakenBytes && !changes.empty()) break;
    arrived_bytes_ -= footprint;
    changes.Add(std::move(change));
    if (++arrival.taken < arrival.page.items_size()) continue;

    Range& range = *arrival.range;
    range.taken = --range.pages == 0 ? *range.seq : arrival.page.seq();
    arrived_.pop_front();
  }
  CatchUp();
  return changes;
}

std::string Watcher::Bookmark() const {
  GYRE_CHECK(in_place());
  v1::Bookmark bookmark;
  bookmark.set_cluster(Raw(cluster_));
  bookmark.set_first_range(Raw(ranges_.front().id));
  for (const Range& range : ranges_) bookmark.add_seqs(range.taken);
  return bookmark.SerializeAsString();
}

void Watcher::Tick() {
  if (!end_.ok()) return;
  for (Range* range : std::exchange(refused_, {})) Poll(*range, Pace::kWait);
}

void Watcher::Poll(Range& range, Pace pace) {
  const Duration wait = pace == Pace::kWait && range.seq
                            ? kShortestWait + Raw(range.id) % kWaitSteps * kWaitStep
                            : 0s;
  v1::Request request;
  request.set_timeout_ms((wait + kDefaultTimeout) / 1ms);
  v1::PollRequest& poll = *request.add_operations()->mutable_poll() = poll_;
  poll.set_range(Raw(range.id));
  poll.set_wait_ms(wait / 1ms);
  if (range.seq) poll.set_after(*range.seq);

  if (pace == Pace::kCatchUp) ++catching_up_;
  gateway_.Submit(std::move(request),
                  [weak = weak_from_this(), &range, pace](v1::Response&& response) {
                    if (const auto self = weak.lock()) self->OnResponse(range, pace, response);
                  });
}

void Watcher::OnResponse(Range& range, Pace pace, v1::Response& response) {
  if (pace == Pace::kCatchUp) --catching_up_;
  if (!end_.ok()) return;
  const bool was_in_place = in_place();
  const size_t pages_before = arrived_.size();

  absl::Status status = StatusOf(v1::Operation::kPoll, response);
  if (status.ok()) {
    OnPage(range, *response.mutable_results(0)->mutable_page());
  } else if (absl::IsAborted(status)) {
    // Not at once, since a node that is stopping or full refuses at once.
    trouble_ = std::move(status);
    refused_.push_back(&range);
  } else {
    end_ = std::move(status);
  }
  CatchUp();
  if (!end_.ok() || in_place() != was_in_place || arrived_.size() > pages_before) wake_();
}

void Watcher::OnPage(Range& range, v1::Page& page) {
  // Polls that were waiting cannot be called back, but what they bring can be asked for again.
  if (!page.items().empty() && arrived_bytes_ >= max_bytes_) return behind_.push_back(&range);

  if (!range.seq) --unplaced_;
  range.seq = page.seq();
  size_t bytes = 0;
  for (const v1::Item& change : page.items()) bytes += FootprintOf(change);
  if (bytes > 0) {
    arrived_.push_back({&range, std::move(page)});
    arrived_bytes_ += bytes;
    ++range.pages;
  }
  if (range.pages == 0) range.taken = *range.seq;

  if (bytes >= kLargePageBytes || arrived_bytes_ >= max_bytes_) {
    return behind_.push_back(&range);
  }
  Poll(range, Pace::kWait);
}

void Watcher::CatchUp() {
  while (end_.ok() && !behind_.empty() && catching_up_ < kCatchingUpAtOnce &&
         arrived_bytes_ < max_bytes_) {
    Poll(*behind_.front(), Pace::kCatchUp);
    behind_.pop_front();
  }
}

}  // namespace gyre::keyspace
