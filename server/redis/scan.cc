#include "server/redis/scan.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/limits.h"
#include "proto/outcome.h"
#include "server/redis/execute.h"

namespace gyre::redis {
namespace {

// A range of up to this many keys comes whole, whatever the count, so its cursor needs no handle.
constexpr uint64_t kSmallRange = 100;
// The pages of one round are held at once, and this bounds them.
constexpr size_t kMostRangesAtOnce = 64;
constexpr size_t kPageBytes = 256 * kKiB;
// A call ends once it has looked at this much, whatever the count.
constexpr size_t kCallBytes = 16 * kMiB;

class Scanner : public std::enable_shared_from_this<Scanner> {
 public:
  Scanner(keyspace::Gateway& gateway, Scan scan,
          absl::AnyInvocable<void(absl::StatusOr<Scanned>)> done)
      : gateway_(gateway), scan_(std::move(scan)), done_(std::move(done)) {}

  void Advance() {
    if (next_ < scan_.ranges.size() && WantsMore()) return StartRound();
    if (next_ < scan_.ranges.size()) scanned_.next = scan_.ranges[next_];
    scanned_.from = std::move(scan_.from);
    done_(std::move(scanned_));
  }

 private:
  bool MustFinishRange() const { return scan_.place_lost && next_ == 0; }
  bool WantsMore() const {
    return seen_bytes_ < kCallBytes && (seen_ < scan_.options.count || MustFinishRange());
  }
  uint64_t KeysWanted() const {
    if (MustFinishRange()) return kMaxRequestKeys;
    return std::min<uint64_t>(scan_.options.count - seen_, kMaxRequestKeys);
  }

  // As many ranges as should hold the keys that are wanted, going by those so far.
  size_t RoundWidth() const {
    if (next_ == 0 || !scan_.from.empty()) return 1;
    const size_t likely = KeysWanted() * next_ / std::max<uint64_t>(seen_, 1) + 1;
    return std::min({likely, kMostRangesAtOnce, scan_.ranges.size() - next_});
  }

  void StartRound() {
    in_flight_ = RoundWidth();
    round_.assign(in_flight_, {});
    for (size_t index = 0; index < round_.size(); ++index) {
      v1::Request request;
      v1::ListRequest& list = *request.add_operations()->mutable_list();
      list.mutable_span()->set_range(Raw(scan_.ranges[next_ + index]));
      list.mutable_span()->set_prefix(scan_.options.match.prefix());
      list.mutable_span()->set_from(scan_.from);
      list.set_detail(v1::ListRequest::KEYS);
      list.set_max_keys(std::max(KeysWanted(), kSmallRange));
      list.set_max_bytes(kPageBytes);
      gateway_.Submit(std::move(request), [self = shared_from_this(), index](v1::Response&& page) {
        self->round_[index] = std::move(page);
        if (--self->in_flight_ == 0) self->EndRound();
      });
    }
  }

  // A cursor is one place, so pages count only up to the first that leaves its range unfinished.
  void EndRound() {
    for (v1::Response& response : round_) {
      const absl::Status status = StatusOf(v1::Operation::kList, response);
      if (!status.ok()) return done_(Translate(status));
      v1::Page& page = *response.mutable_results(0)->mutable_page();
      for (v1::Item& item : *page.mutable_items()) Consider(item);
      scan_.from = page.resume_at();
      if (page.has_resume_at()) break;
      ++next_;
      if (!WantsMore()) break;
    }
    Advance();
  }

  void Consider(v1::Item& item) {
    ++seen_;
    seen_bytes_ += sizeof(std::string) + item.key().size();
    const ScanOptions& options = scan_.options;
    if (options.type.has_value() && !IsNamed(*options.type, NameOf(item.type()))) return;
    if (options.match.Matches(item.key())) scanned_.keys.push_back(std::move(*item.mutable_key()));
  }

  keyspace::Gateway& gateway_;
  Scan scan_;
  absl::AnyInvocable<void(absl::StatusOr<Scanned>)> done_;

  size_t next_ = 0;  // Among the ranges.
  uint64_t seen_ = 0;
  size_t seen_bytes_ = 0;
  std::vector<v1::Response> round_;
  size_t in_flight_ = 0;
  Scanned scanned_;
};

}  // namespace

void RunScan(keyspace::Gateway& gateway, Scan scan,
             absl::AnyInvocable<void(absl::StatusOr<Scanned>)> done) {
  std::make_shared<Scanner>(gateway, std::move(scan), std::move(done))->Advance();
}

}  // namespace gyre::redis
