#include "keyspace/walk.h"

#include <memory>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"
#include "proto/outcome.h"

namespace gyre::keyspace {
namespace {

// More hides a network's delay, and holds up other clients for longer.
constexpr size_t kListsInFlight = 16;
constexpr size_t kClearsInFlight = 4;

class Walker : public std::enable_shared_from_this<Walker> {
 public:
  Walker(Gateway& gateway, Walk walk, absl::AnyInvocable<void(absl::StatusOr<uint64_t>)> done)
      : gateway_(gateway), walk_(std::move(walk)), done_(std::move(done)) {}

  void Advance() {
    const size_t most = walk_.operation.has_clear() ? kClearsInFlight : kListsInFlight;
    while (status_.ok() && in_flight_ < most && started_ < walk_.ranges.size()) {
      Send(walk_.ranges[started_++], {});
    }
    if (in_flight_ > 0) return;
    if (status_.ok()) return done_(count_);
    if (!may_have_cleared_ || absl::IsUnknown(status_)) return done_(status_);
    done_(OutcomeUnknown(
        fmt::format("some ranges were cleared, and the rest were {}", MessageOf(status_))));
  }

 private:
  void Send(RangeId range, std::string from) {
    v1::Request request;
    request.set_timeout_ms(walk_.timeout.count());
    v1::Operation& operation = *request.add_operations() = walk_.operation;
    v1::Span& span = operation.has_clear() ? *operation.mutable_clear()->mutable_span()
                                           : *operation.mutable_list()->mutable_span();
    span.set_range(Raw(range));
    span.set_from(std::move(from));
    ++in_flight_;
    gateway_.Submit(std::move(request), [self = shared_from_this(), range](v1::Response&& page) {
      self->OnResponse(range, page);
    });
  }

  void OnResponse(RangeId range, v1::Response& response) {
    --in_flight_;
    const absl::Status status = StatusOf(walk_.operation.kind_case(), response);
    may_have_cleared_ |= walk_.operation.has_clear() && (status.ok() || absl::IsUnknown(status));
    status_.Update(status);
    if (status_.ok()) OnPage(range, *response.mutable_results(0)->mutable_page());
    Advance();
  }

  void OnPage(RangeId range, v1::Page& page) {
    count_ += page.count();
    if (walk_.on_page != nullptr) status_ = walk_.on_page(page);
    if (status_.ok() && page.has_resume_at()) Send(range, page.resume_at());
  }

  Gateway& gateway_;
  Walk walk_;
  absl::AnyInvocable<void(absl::StatusOr<uint64_t>)> done_;

  size_t started_ = 0;
  size_t in_flight_ = 0;
  uint64_t count_ = 0;
  bool may_have_cleared_ = false;
  absl::Status status_;
};

}  // namespace

std::vector<RangeId> RangesOf(const Ring& ring, std::string_view prefix) {
  if (TagOf(prefix).has_value()) return {ring.RangeOf(prefix)};
  std::vector<RangeId> ranges(ring.range_count());
  for (size_t index = 0; index < ranges.size(); ++index)
    ranges[index] = static_cast<RangeId>(index);
  return ranges;
}

void RunWalk(Gateway& gateway, Walk walk, absl::AnyInvocable<void(absl::StatusOr<uint64_t>)> done) {
  std::make_shared<Walker>(gateway, std::move(walk), std::move(done))->Advance();
}

}  // namespace gyre::keyspace
