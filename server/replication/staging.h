#pragma once

// Rule 5, the follower's side. catch_up.h is the leader's.

#include <optional>
#include <string>

#include "server/replication/context.h"

namespace gyre::replication {

// A catch-up as it arrives, kept beside the replica's state: changed keys in memory, a whole range
// on disk. Destroying it before Install leaves the replica as it was.
class Staging {
 public:
  // The parts and entries that follow must be all that the leader sent, in order.
  Staging(Context& context, RangeId range, Ballot ballot, const v1::RangeMessage::Part& first);
  ~Staging();

  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  // Both are false if they do not follow what is staged.
  bool Add(const v1::RangeMessage::Part& part);
  bool Apply(const v1::Entry& entry);

  // The changed keys take more memory than they may, and only a whole copy will do.
  bool overflowed() const { return changed_bytes_ > context_.options.queue_bytes; }

  // After the last part: replaces state and position in one step.
  void Install();

 private:
  void AddChanged(const storage::Rows& rows);

  Context& context_;
  const RangeId range_;
  const Position from_;
  const bool whole_;

  Position position_;
  storage::Receipts receipts_;
  storage::Rows changed_;
  size_t changed_bytes_ = 0;
  std::optional<std::string> copied_up_to_;
  bool installed_ = false;
};

}  // namespace gyre::replication
