#include "storage/journal.h"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "base/check.h"
#include "base/text.h"

namespace gyre::storage {
namespace {

constexpr std::string_view kCheckpointRecord = "checkpoint";
constexpr std::string_view kRangeRecordPrefix = "range/";

// A checkpoint is spread over about this many batches, so that none of them takes long.
constexpr size_t kCheckpointSlices = 64;
// Larger messages give their memory back instead of keeping it for the next batch.
constexpr size_t kLargestKeptStep = 4 * kKiB;
constexpr size_t kLargestKeptRow = 256 * kKiB;

constexpr int64_t kLastRange = std::numeric_limits<std::underlying_type_t<RangeId>>::max();

absl::Status Unreadable(std::string_view what) {
  return absl::DataLossError(fmt::format("the data directory is damaged: {} cannot be decoded. {}",
                                         what, kReplaceNodeAdvice));
}

// Clear would keep the memory.
template <typename Message>
void Release(Message& message) {
  Message().Swap(&message);
}

}  // namespace

absl::Status Journal::Recover(const Records& records) {
  std::vector<BatchNumber> saved_at;  // By range.
  for (const auto& [name, bytes] : records) {
    if (name == kCheckpointRecord && !checkpoint_.ParseFromString(bytes)) {
      return Unreadable("its checkpoint");
    }
    if (!name.starts_with(kRangeRecordPrefix)) continue;

    const int64_t id = ParseInteger(name.substr(kRangeRecordPrefix.size())).value_or(-1);
    disk::SavedRange saved;
    if (id < 0 || id > kLastRange || !saved.ParseFromString(bytes)) {
      return Unreadable("the record " + Printable(name));
    }
    Range& loaded = range(static_cast<RangeId>(id));
    loaded.state = {Decode(saved.promised()), Decode(saved.position()), saved.committed(),
                    Receipts(saved.receipts())};
    loaded.generation = Generation{saved.generation()};
    loaded.last_row = saved.last_row();
    saved_at.resize(ranges_.size());
    saved_at[id] = saved.batch();
  }

  last_generation_ = checkpoint_.last_generation();
  last_row_ = checkpoint_.batch();
  for (std::string bytes; engine_.ReadJournal(last_row_ + 1, bytes);) {
    if (absl::Status status = Replay(++last_row_, bytes, saved_at); !status.ok()) return status;
    unsaved_bytes_ += bytes.size();
  }
  Release(row_);
  return absl::OkStatus();
}

absl::Status Journal::Replay(BatchNumber number, const std::string& bytes,
                             const std::vector<BatchNumber>& saved_at) {
  const auto unreadable = [number] { return Unreadable(fmt::format("journal row {}", number)); };
  if (!row_.ParseFromString(bytes) || row_.ranges_size() != row_.steps_size()) return unreadable();
  NoteGeneration(Generation{row_.last_generation()});

  disk::Step step;
  for (int i = 0; i < row_.ranges_size(); ++i) {
    const uint32_t id = row_.ranges(i);
    if (id < saved_at.size() && number <= saved_at[id]) continue;
    if (id > kLastRange || !step.ParseFromString(row_.steps(i))) return unreadable();

    Range& replayed = range(static_cast<RangeId>(id));
    RangeState& state = replayed.state;
    state.position.seq = step.seq();
    state.committed = step.committed();
    if (step.has_promised()) state.promised = Decode(step.promised());
    if (step.has_ballot()) state.position.ballot = Decode(step.ballot());
    if (step.has_receipts()) state.receipts = Receipts(step.receipts());
    for (const v1::Entry& entry : step.entries()) state.receipts.Apply(entry);
    if (step.has_generation()) replayed.generation = Generation{step.generation()};
    if (step.linked()) replayed.last_row = number;
    MarkUnsaved(replayed);
  }
  return absl::OkStatus();
}

Journal::Range& Journal::range(RangeId id) {
  if (Raw(id) >= ranges_.size()) ranges_.resize(Raw(id) + 1);
  std::unique_ptr<Range>& slot = ranges_[Raw(id)];
  if (slot == nullptr) slot = std::make_unique<Range>(Range{.id = id});
  return *slot;
}

std::vector<Generation> Journal::LiveGenerations() const {
  std::vector<Generation> live;
  for (const std::unique_ptr<Range>& each : ranges_) {
    if (each != nullptr && each->generation != kNoGeneration) live.push_back(each->generation);
  }
  std::ranges::sort(live);
  return live;
}

void Journal::NoteGeneration(Generation generation) {
  last_generation_ = std::max(last_generation_, Raw(generation));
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

void Journal::MarkUnsaved(Range& range) {
  if (!std::exchange(range.unsaved, true)) unsaved_.push_back(&range);
}

void Journal::Seal(Batch& batch, std::vector<Store::Durable>& moved) {
  batch.number = ++last_row_;
  bool has_large_step = false;
  for (Range* range : touched_) {
    const Position position = range->state.position;
    piece_.set_seq(position.seq);
    piece_.set_committed(range->state.committed);
    piece_.set_linked(range->linked);
    AppendPiece(*range);
    if (std::exchange(range->step, nullptr)->size() > kLargestKeptStep) has_large_step = true;

    if (std::exchange(range->linked, false)) range->last_row = batch.number;
    if (std::exchange(range->moved, false)) moved.push_back({range->id, position});
    MarkUnsaved(*range);
  }
  touched_.clear();
  open_bytes_ = 0;

  row_.set_last_generation(last_generation_);
  GYRE_CHECK(row_.SerializeToString(&batch.journal_row));
  row_.Clear();
  if (has_large_step || batch.journal_row.size() > kLargestKeptRow) Release(row_);

  unsaved_bytes_ += batch.journal_row.size();
  AdvanceCheckpoint(batch);
  batch.journal_start = checkpoint_.trimmed() + 1;
  in_flight_ = &batch;
}

void Journal::AdvanceCheckpoint(Batch& batch) {
  if (!closing_) {
    if (unsaved_bytes_ < options_.checkpoint_bytes) return;
    closing_.emplace();
    closing_->set_last_row(batch.number);
    closing_->set_bytes(std::exchange(unsaved_bytes_, 0));
    saving_.swap(unsaved_);
  }

  // Saving at least as much as the batch journals means that a checkpoint cannot fall behind.
  const size_t budget = options_.checkpoint_bytes / kCheckpointSlices + batch.journal_row.size();
  for (size_t saved = 0; saved <= budget && !saving_.empty(); saving_.pop_back()) {
    saved += Save(*saving_.back(), batch);
  }
  if (saving_.empty()) FinishCheckpoint(batch);
}

size_t Journal::Save(Range& range, Batch& batch) {
  disk::SavedRange saved;
  saved.set_batch(batch.number);
  Encode(range.state.promised, saved.mutable_promised());
  Encode(range.state.position, saved.mutable_position());
  saved.set_committed(range.state.committed);
  *saved.mutable_receipts() = range.state.receipts.Encode();
  saved.set_generation(Raw(range.generation));
  saved.set_last_row(range.last_row);
  range.unsaved = false;

  std::string& record = batch.records[fmt::format("{}{}", kRangeRecordPrefix, Raw(range.id))];
  record = saved.SerializeAsString();
  return record.size();
}

// Only whole segments are trimmed, so trimming never passes the checkpoint.
void Journal::FinishCheckpoint(Batch& batch) {
  checkpoint_.set_batch(closing_->last_row());
  checkpoint_.set_last_generation(last_generation_);
  auto& segments = *checkpoint_.mutable_segments();
  segments.Add(std::move(*closing_));
  closing_.reset();

  size_t bytes = 0;
  for (const disk::Checkpoint::Segment& segment : segments) bytes += segment.bytes();
  while (bytes > options_.journal_bytes) {
    bytes -= segments[0].bytes();
    checkpoint_.set_trimmed(segments[0].last_row());
    segments.DeleteSubrange(0, 1);
  }
  batch.records[std::string(kCheckpointRecord)] = checkpoint_.SerializeAsString();
}

bool Journal::ReadRow(BatchNumber number, std::string& row) const {
  if (number <= checkpoint_.trimmed()) return false;
  if (in_flight_ == nullptr || in_flight_->number != number) {
    return engine_.ReadJournal(number, row);
  }
  row = in_flight_->journal_row;
  return true;
}

}  // namespace gyre::storage
