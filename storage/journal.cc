#include "storage/journal.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace gyre::storage {
namespace {

// Larger messages give their memory back instead of keeping it for the next batch.
constexpr size_t kLargestKeptStep = 4 * kKiB;
constexpr size_t kLargestKeptRow = 256 * kKiB;

// Clear would keep the memory.
template <typename Message>
void Release(Message& message) {
  Message().Swap(&message);
}

}  // namespace

Journal::Range& Journal::range(RangeId id) {
  if (Raw(id) >= ranges_.size()) ranges_.resize(Raw(id) + 1);
  Range*& slot = ranges_[Raw(id)];
  if (slot == nullptr) slot = &shared_->range(id);
  return *slot;
}

// For the rarer changes, which replace what the open step may say already.
template <typename Change>
void Journal::Amend(Range& range, Change change) {
  Touch(range);
  AppendPiece(range);
  disk::Step step;
  GYRE_CHECK(step.ParseFromString(*range.step));
  change(step);
  open_bytes_ -= range.step->size();
  GYRE_CHECK(step.SerializeToString(range.step));
  open_bytes_ += range.step->size();
}

void Journal::SetPromised(Range& range, Ballot ballot) {
  Amend(range, [&](disk::Step& step) { Encode(ballot, step.mutable_promised()); });
  range.state.promised = ballot;
}

void Journal::SetPosition(Range& range, Position position) {
  Amend(range, [&](disk::Step& step) { Encode(position.ballot, step.mutable_ballot()); });
  if (position.seq != range.state.position.seq) range.linked = true;
  range.state.position = position;
  range.moved = true;
}

void Journal::SetGeneration(Range& range, Generation generation) {
  Amend(range, [&](disk::Step& step) { step.set_generation(Raw(generation)); });
  range.generation = generation;
}

void Journal::SetReceipts(Range& range, Receipts receipts) {
  Amend(range, [&](disk::Step& step) {
    *step.mutable_receipts() = receipts.Encode();
    step.clear_entries();
  });
  range.state.receipts = std::move(receipts);
}

void Journal::NoteDeadline(Range& range, UnixMs deadline) {
  range.first_since_sweep = std::min(range.first_since_sweep, deadline);
  if (deadline >= range.first_deadline) return;
  Touch(range);
  piece_.set_first_deadline(deadline);
  AppendPiece(range);
  range.first_deadline = deadline;
}

void Journal::AddKeys(Range& range, const Rows& rows, Seq seq) {
  Touch(range);
  for (const v1::Row& row : rows) {
    piece_.add_keys(row.key());
    piece_.add_key_seqs(seq);
    range.linked = true;
  }
  AppendPiece(range);
}

void Journal::Apply(Range& range, const v1::Entry& entry) {
  v1::Entry& recorded = *piece_.add_entries();
  recorded.set_evicted(entry.evicted());
  if (entry.has_receipt()) *recorded.mutable_receipt() = entry.receipt();
  AddKeys(range, entry.rows(), entry.seq());

  range.state.receipts.Apply(entry);
  range.state.position.seq = entry.seq();
  range.linked = range.moved = true;
}

void Journal::CutChain(Range& range) {
  Amend(range, [&](disk::Step& step) {
    step.clear_keys();
    step.clear_key_seqs();
    step.set_start_seq(range.state.position.seq);
    step.set_previous_row(0);
  });
  range.linked = true;
}

// Opens the range's step if need be. AppendPiece must follow.
void Journal::Touch(Range& range) {
  if (range.step != nullptr) return;
  touched_.push_back(&range);
  row_.add_ranges(Raw(range.id));
  range.step = row_.add_steps();
  piece_.set_start_seq(range.state.position.seq);
  piece_.set_previous_row(range.last_row);
}

// Serialized messages merge when they are joined. So a write costs one small append, where a
// message for each range would be many allocations, all cold by the time of the next write.
void Journal::AppendPiece(Range& range) {
  const size_t before = range.step->size();
  GYRE_CHECK(piece_.AppendToString(range.step));
  const size_t added = range.step->size() - before;
  open_bytes_ += added;
  piece_.Clear();
  if (added > kLargestKeptStep) Release(piece_);
}

void Journal::Seal(Batch& batch, std::vector<Store::Durable>& moved) {
  bool has_large_step = false;
  for (Range* range : touched_) {
    const Position position = range->state.position;
    piece_.set_seq(position.seq);
    piece_.set_committed(range->state.committed);
    piece_.set_linked(range->linked);
    AppendPiece(*range);
    if (std::exchange(range->step, nullptr)->size() > kLargestKeptStep) has_large_step = true;
    if (std::exchange(range->moved, false)) moved.push_back({range->id, position});
  }

  row_.set_last_generation(Raw(shared_->last_generation()));
  GYRE_CHECK(row_.SerializeToString(&batch.journal_row));
  row_.Clear();
  if (has_large_step || batch.journal_row.size() > kLargestKeptRow) Release(row_);

  shared_->Number(batch, touched_, duty_);
  touched_.clear();
  open_bytes_ = 0;
  in_flight_ = &batch;
}

bool Journal::ReadRow(BatchNumber number, std::string& row) const {
  if (in_flight_ == nullptr || in_flight_->number != number) return shared_->ReadRow(number, row);
  row = in_flight_->journal_row;
  return true;
}

}  // namespace gyre::storage
