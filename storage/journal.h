#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "disk.pb.h"
#include "storage/engine.h"
#include "storage/keys.h"
#include "storage/shared_journal.h"
#include "storage/store.h"

namespace gyre::storage {

// The state of one lane's ranges, and the keys that each has changed. States live in memory, and a
// batch records its changes to them in one journal row.
class Journal {
 public:
  using Range = SharedJournal::Range;

  explicit Journal(std::shared_ptr<SharedJournal> shared) : shared_(std::move(shared)) {}

  // Valid as long as the journal is.
  Range& range(RangeId id);
  Generation NewGeneration() { return shared_->NewGeneration(); }

  // Each changes the range's state, and records that in the open batch.
  void SetPromised(Range& range, Ballot ballot);
  void SetPosition(Range& range, Position position);
  void SetGeneration(Range& range, Generation generation);
  void SetReceipts(Range& range, Receipts receipts);
  void NoteDeadline(Range& range, UnixMs deadline);
  void AddKeys(Range& range, const Rows& rows, Seq seq);
  // Moves the seq, applies the receipt and adds the keys.
  void Apply(Range& range, const v1::Entry& entry);
  // Disowns the keys journaled so far, which makes the range's present seq its floor.
  void CutChain(Range& range);

  bool has_changes() const { return !touched_.empty() || shared_->Awaits(duty_); }
  size_t backlog_bytes() const { return open_bytes_; }

  // Gives the batch its number, its journal row and its share of a checkpoint, and lists the
  // positions that it moves. The batch must stay as it is until OnSynced.
  void Seal(Batch& batch, std::vector<Store::Durable>& moved);
  void OnSynced() { in_flight_ = nullptr; }

  // False if the row was trimmed. Row 0 always was.
  bool ReadRow(BatchNumber number, std::string& row) const;

 private:
  void Touch(Range& range);
  void AppendPiece(Range& range);
  template <typename Change>
  void Amend(Range& range, Change change);

  const std::shared_ptr<SharedJournal> shared_;
  SharedJournal::Duty duty_;
  std::vector<Range*> ranges_;  // By id. Null until asked for.

  std::vector<Range*> touched_;  // By the open batch.
  disk::JournalRow row_;         // Their steps.
  size_t open_bytes_ = 0;
  disk::Step piece_;  // The next addition to a step. Kept for its allocations.
  const Batch* in_flight_ = nullptr;
};

}  // namespace gyre::storage
