#include "storage/shared_journal.h"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"

namespace gyre::storage {
namespace {

constexpr std::string_view kCheckpointRecord = "checkpoint";
constexpr std::string_view kRangeRecordPrefix = "range/";

// A checkpoint is spread over about this many batches, so that none of them takes long.
constexpr size_t kCheckpointSlices = 64;

constexpr int64_t kLastRange = std::numeric_limits<std::underlying_type_t<RangeId>>::max();

absl::Status Unreadable(std::string_view what) {
  return absl::DataLossError(fmt::format("the data directory is damaged: {} cannot be decoded. {}",
                                         what, kReplaceNodeAdvice));
}

// Adds the range's state as of that batch to the records, and returns its size.
size_t Save(SharedJournal::Range& range, BatchNumber batch, Records& records) {
  disk::SavedRange saved;
  saved.set_batch(batch);
  Encode(range.state.promised, saved.mutable_promised());
  Encode(range.state.position, saved.mutable_position());
  saved.set_committed(range.state.committed);
  *saved.mutable_receipts() = range.state.receipts.Encode();
  saved.set_generation(Raw(range.generation));
  saved.set_last_row(range.last_row);
  if (range.first_deadline != kNever) saved.set_first_deadline(range.first_deadline);
  range.unsaved = false;

  std::string& record = records[fmt::format("{}{}", kRangeRecordPrefix, Raw(range.id))];
  record = saved.SerializeAsString();
  return record.size();
}

}  // namespace

absl::Status SharedJournal::Recover(const Records& records) {
  std::map<RangeId, BatchNumber> saved_at;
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
    if (saved.has_first_deadline()) loaded.first_deadline = saved.first_deadline();
    saved_at[loaded.id] = saved.batch();
  }

  last_generation_ = checkpoint_.last_generation();
  trimmed_ = checkpoint_.trimmed();
  last_row_ = checkpoint_.batch();
  for (std::string bytes; engine_.ReadJournal(last_row_ + 1, bytes);) {
    if (absl::Status status = Replay(++last_row_, bytes, saved_at); !status.ok()) return status;
    unsaved_bytes_ += bytes.size();
  }

  // No lane owns these yet, so none would save them before their rows are trimmed.
  for (auto& [id, each] : ranges_) {
    if (each.unsaved) Save(each, last_row_, replayed_);
  }
  return absl::OkStatus();
}

absl::Status SharedJournal::Replay(BatchNumber number, const std::string& bytes,
                                   const std::map<RangeId, BatchNumber>& saved_at) {
  const auto unreadable = [number] { return Unreadable(fmt::format("journal row {}", number)); };
  disk::JournalRow row;
  if (!row.ParseFromString(bytes) || row.ranges_size() != row.steps_size()) return unreadable();
  NoteGeneration(Generation{row.last_generation()});

  disk::Step step;
  for (int i = 0; i < row.ranges_size(); ++i) {
    if (row.ranges(i) > kLastRange) return unreadable();
    Range& replayed = range(static_cast<RangeId>(row.ranges(i)));
    const auto saved = saved_at.find(replayed.id);
    if (saved != saved_at.end() && number <= saved->second) continue;
    if (!step.ParseFromString(row.steps(i))) return unreadable();

    RangeState& state = replayed.state;
    state.position.seq = step.seq();
    state.committed = step.committed();
    if (step.has_promised()) state.promised = Decode(step.promised());
    if (step.has_ballot()) state.position.ballot = Decode(step.ballot());
    if (step.has_receipts()) state.receipts = Receipts(step.receipts());
    for (const v1::Entry& entry : step.entries()) state.receipts.Apply(entry);
    if (step.has_generation()) replayed.generation = Generation{step.generation()};
    if (step.has_first_deadline()) replayed.first_deadline = step.first_deadline();
    if (step.linked()) replayed.last_row = number;
    replayed.unsaved = true;
  }
  return absl::OkStatus();
}

std::vector<Generation> SharedJournal::LiveGenerations() const {
  std::vector<Generation> live;
  for (const auto& [id, each] : ranges_) {
    if (each.generation != kNoGeneration) live.push_back(each.generation);
  }
  std::ranges::sort(live);
  return live;
}

SharedJournal::Range& SharedJournal::range(RangeId id) {
  const std::scoped_lock lock(mutex_);
  const auto [found, added] = ranges_.try_emplace(id);
  if (added) found->second.id = id;
  return found->second;
}

void SharedJournal::NoteGeneration(Generation generation) {
  last_generation_ = std::max(last_generation_.load(), Raw(generation));
}

void SharedJournal::Number(Batch& batch, const std::vector<Range*>& touched, Duty& duty) {
  const std::scoped_lock lock(mutex_);
  batch.number = ++last_row_;
  for (Range* range : touched) {
    if (std::exchange(range->linked, false)) range->last_row = batch.number;
    if (!std::exchange(range->unsaved, true)) duty.unsaved.push_back(range);
  }
  batch.records.merge(replayed_);
  unsaved_bytes_ += batch.journal_row.size();
  AdvanceCheckpoint(batch, duty);
  batch.journal_start = checkpoint_.trimmed() + 1;
}

void SharedJournal::AdvanceCheckpoint(Batch& batch, Duty& duty) {
  if (!closing_ && unsaved_bytes_ >= options_.checkpoint_bytes) {
    closing_.emplace();
    closing_->set_last_row(batch.number);
    closing_->set_bytes(std::exchange(unsaved_bytes_, 0));
    lanes_saving_ = lanes_;
    ++checkpoints_;
  }
  if (duty.finished == checkpoints_) return;
  if (std::exchange(duty.begun, checkpoints_) != checkpoints_) duty.saving.swap(duty.unsaved);

  // Saving at least as much as the batch journals means that a checkpoint cannot fall behind.
  const size_t budget = options_.checkpoint_bytes / kCheckpointSlices + batch.journal_row.size();
  for (size_t saved = 0; saved <= budget && !duty.saving.empty(); duty.saving.pop_back()) {
    saved += Save(*duty.saving.back(), batch.number, batch.records);
  }
  if (!duty.saving.empty()) return;
  duty.finished = checkpoints_;
  if (--lanes_saving_ == 0) FinishCheckpoint(batch);
}

// Only whole segments are trimmed, so trimming never passes the checkpoint.
void SharedJournal::FinishCheckpoint(Batch& batch) {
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
  trimmed_ = checkpoint_.trimmed();
  batch.records[std::string(kCheckpointRecord)] = checkpoint_.SerializeAsString();
}

bool SharedJournal::ReadRow(BatchNumber number, std::string& row) const {
  return number > trimmed_ && engine_.ReadJournal(number, row);
}

}  // namespace gyre::storage
