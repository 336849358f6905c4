#include "server/replication/staging.h"

#include "base/check.h"

namespace gyre::replication {

Staging::Staging(Context& context, RangeId range, Ballot ballot,
                 const v1::RangeMessage::Part& first)
    : context_(context),
      range_(range),
      from_(Decode(first.start().from())),
      whole_(first.start().whole()),
      position_{ballot, first.seq()},
      receipts_(first.start().receipts()) {
  if (whole_) context_.store.BeginCopy(range_);
}

Staging::~Staging() {
  if (whole_ && !installed_) context_.store.AbandonCopy(range_);
}

bool Staging::Add(const v1::RangeMessage::Part& part) {
  if (part.seq() != position_.seq) return false;
  if (!whole_) {
    AddChanged(part.rows());
  } else if (!part.rows().empty()) {
    context_.store.ExtendCopy(range_, part.rows());
    copied_up_to_ = part.rows().rbegin()->key();
    context_.counters.set_bytes_copied(context_.counters.bytes_copied() + part.ByteSizeLong());
  }
  return true;
}

bool Staging::Apply(const v1::Entry& entry) {
  // After a clear, starting again costs next to nothing.
  if (entry.seq() != position_.seq + 1 || entry.clear()) return false;
  position_.seq = entry.seq();
  receipts_.Apply(entry);
  if (!whole_) {
    AddChanged(entry.rows());
    return true;
  }
  // The keys above come with a later part, as they are by then.
  for (const v1::Row& row : entry.rows()) {
    if (row.key() <= copied_up_to_) context_.store.PatchCopy(range_, row);
  }
  return true;
}

void Staging::AddChanged(const storage::Rows& rows) {
  changed_.MergeFrom(rows);
  for (const v1::Row& row : rows) changed_bytes_ += row.ByteSizeLong();
}

void Staging::Install() {
  const storage::RangeState& state = context_.store.state(range_);
  GYRE_CHECK(state.position == from_ && state.promised == position_.ballot);
  installed_ = true;

  v1::ReplicationReport& counters = context_.counters;
  if (whole_) {
    context_.store.InstallCopy(range_, position_, std::move(receipts_));
    counters.set_whole_installs(counters.whole_installs() + 1);
  } else {
    context_.store.InstallChanges(range_, position_, changed_, std::move(receipts_));
    counters.set_partial_installs(counters.partial_installs() + 1);
    counters.set_keys_installed(counters.keys_installed() + changed_.size());
  }
}

}  // namespace gyre::replication
