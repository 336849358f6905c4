#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>

#include "server/replication/context.h"

namespace gyre::replication {

// Answers the polls of one range's watchers, for one leader.
//
// It keeps the last few seconds of entries, the tail, so that a watcher that keeps up sees every
// change. What lies before the tail comes from the journal, as each changed key's present state.
// Either way an answer is complete up to its seq and has no later change, so that seq is all that a
// watcher needs to go on, also with another leader.
class Feed {
 public:
  // Gives the answer once all that the range holds now is committed.
  using AnswerLater = absl::AnyInvocable<void(Asker, v1::Response&&)>;

  Feed(Context& context, RangeId range, AnswerLater answer_later);
  ~Feed();

  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  // Needs `request.after()`. False, with nothing done, if too many polls are waiting.
  bool Poll(const v1::PollRequest& request, Asker asker);

  // For a watcher that is about to poll.
  void KeepAlive() { polled_at_ = context_.now; }

  void OnEntry(const v1::Entry& entry);  // For each, in order.
  void OnCommitted();
  // A few times a second. False once nobody has watched for a while.
  bool Review();

 private:
  struct Waiter {
    v1::PollRequest request;  // Its `after` rises as changes pass that it does not want.
    Asker asker;
    Instant until;
    bool searching = false;

    bool Wants(std::string_view key) const;
  };
  using WaiterPtr = std::shared_ptr<Waiter>;

  struct Change {
    storage::Rows rows;
    size_t bytes;
    Instant at;
  };

  // Each is true if it has answered.
  bool Serve(const WaiterPtr& waiter);
  bool Expire(const Waiter& waiter);

  size_t OnSearched(const Waiter& waiter, Seq searched,
                    std::optional<std::vector<std::string>> keys);
  std::vector<std::string> ChangedBeforeTail(std::vector<std::string> keys) const;
  void AddTail(const Waiter& waiter, v1::Page& page) const;
  void Answer(const Waiter& waiter, v1::Page&& page);
  void Forget(absl::FunctionRef<bool(const WaiterPtr&)> done);
  void DropOldest();

  Context& context_;
  const RangeId range_;
  const storage::RangeState& state_;
  AnswerLater answer_later_;

  std::vector<WaiterPtr> waiters_;
  Instant polled_at_;

  Seq tail_start_;  // The tail has every entry after this one.
  std::deque<Change> tail_;
};

}  // namespace gyre::replication
