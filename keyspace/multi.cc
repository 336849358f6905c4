#include "keyspace/multi.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "proto/operation.h"
#include "proto/outcome.h"

namespace gyre::keyspace {
namespace {

class Multi : public std::enable_shared_from_this<Multi> {
 public:
  using Indexes = std::vector<int>;

  Multi(Gateway& gateway, Operations operations, std::chrono::milliseconds timeout,
        absl::AnyInvocable<void(absl::StatusOr<Results>)> done)
      : gateway_(gateway),
        operations_(std::move(operations)),
        timeout_(timeout),
        done_(std::move(done)) {}

  void Start() {
    absl::StatusOr<std::map<RangeId, Indexes>> ranges = GroupByRange();
    if (!ranges.ok()) return done_(NotApplied(ranges.status()));
    if (ranges->empty()) return done_(Results());

    for (int index = 0; index < operations_.size(); ++index) results_.Add();
    for (auto& [range, indexes] : *ranges) Send(std::move(indexes));
  }

 private:
  absl::StatusOr<std::map<RangeId, Indexes>> GroupByRange() {
    std::map<RangeId, Indexes> ranges;
    if (operations_.empty()) return ranges;

    v1::Request whole;
    whole.mutable_operations()->Swap(&operations_);
    absl::Status valid = Validate(whole);
    whole.mutable_operations()->Swap(&operations_);
    if (!valid.ok()) return valid;

    const Ring* ring = gateway_.ring();
    for (int index = 0; index < operations_.size(); ++index) {
      const absl::StatusOr<RangeId> range =
          ring == nullptr ? RangeId{} : CheckOneRange(*ring, operations_[index]);
      if (!range.ok()) return range.status();
      ranges[*range].push_back(index);
    }
    return ranges;
  }

  // The operations are copied, since a request that stops early leaves some to be sent again.
  void Send(Indexes indexes) {
    v1::Request request;
    request.set_timeout_ms(timeout_.count());
    for (const int index : indexes) *request.add_operations() = operations_[index];
    ++in_flight_;
    gateway_.Submit(std::move(request), [self = shared_from_this(), indexes = std::move(indexes)](
                                            v1::Response&& response) mutable {
      self->OnResponse(std::move(indexes), response);
    });
  }

  void OnResponse(Indexes indexes, v1::Response& response) {
    if (response.outcome() != v1::Response::DONE || response.results().empty()) {
      for (const int index : indexes) Fail(index, response);
    } else {
      const int answered = std::min<int>(response.results_size(), indexes.size());
      for (int i = 0; i < answered; ++i) Keep(indexes[i], *response.mutable_results(i));
      indexes.erase(indexes.begin(), indexes.begin() + answered);
      std::erase_if(indexes, [this](int index) { return RefuseIfFull(index); });
      if (!indexes.empty()) Send(std::move(indexes));
    }
    if (--in_flight_ == 0) done_(std::move(results_));
  }

  void Keep(int index, v1::Result& result) {
    if (!IsWrite(operations_[index]) && RefuseIfFull(index)) return;
    result_bytes_ += result.ByteSizeLong();
    results_[index].Swap(&result);
  }

  bool RefuseIfFull(int index) {
    if (result_bytes_ < kMaxRequestBytes) return false;
    results_[index].set_code(v1::Result::TOO_LARGE);
    return true;
  }

  void Fail(int index, const v1::Response& response) {
    const bool unknown = absl::IsUnknown(StatusOf(response)) && IsWrite(operations_[index]);
    results_[index].set_code(unknown ? v1::Result::UNKNOWN : v1::Result::NOT_APPLIED);
    results_[index].set_value(response.reason());
  }

  Gateway& gateway_;
  Operations operations_;
  const std::chrono::milliseconds timeout_;
  absl::AnyInvocable<void(absl::StatusOr<Results>)> done_;

  Results results_;
  size_t result_bytes_ = 0;
  size_t in_flight_ = 0;
};

}  // namespace

void RunMulti(Gateway& gateway, Operations operations, std::chrono::milliseconds timeout,
              absl::AnyInvocable<void(absl::StatusOr<Results>)> done) {
  std::make_shared<Multi>(gateway, std::move(operations), timeout, std::move(done))->Start();
}

}  // namespace gyre::keyspace
