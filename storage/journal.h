#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "disk.pb.h"
#include "storage/engine.h"
#include "storage/keys.h"
#include "storage/store.h"

namespace gyre::storage {

// The state of every range, and the keys that each has changed. States live in memory. A batch
// records its changes to them in one journal row, and checkpoints bound what a start must replay.
class Journal {
 public:
  struct Range {
    RangeId id{};
    RangeState state;
    Generation generation = kNoGeneration;
    BatchNumber last_row = 0;  // Where its chain of steps begins, but for the open one.

    std::string* step = nullptr;  // In the open batch, serialized.
    bool linked = false;          // That step is.
    bool moved = false;           // By that step.
    bool unsaved = false;         // It has steps that its saved state lacks.
  };

  Journal(const Engine& engine, const StoreOptions& options) : engine_(engine), options_(options) {}

  // Loads the saved states among the records, and replays the rows after them.
  absl::Status Recover(const Records& records);

  // Valid as long as the journal is.
  Range& range(RangeId id);
  std::vector<Generation> LiveGenerations() const;  // Ascending.

  Generation last_generation() const { return Generation{last_generation_}; }
  Generation NewGeneration() { return Generation{++last_generation_}; }
  // Keeps NewGeneration above one that was found on disk.
  void NoteGeneration(Generation generation);

  // Each changes the range's state, and records that in the open batch.
  void SetPromised(Range& range, Ballot ballot);
  void SetPosition(Range& range, Position position);
  void SetGeneration(Range& range, Generation generation);
  void SetReceipts(Range& range, Receipts receipts);
  void AddKeys(Range& range, const Rows& rows, Seq seq);
  // Moves the seq, applies the receipt and adds the keys.
  void Apply(Range& range, const v1::Entry& entry);
  // Disowns the keys journaled so far, which makes the range's present seq its floor.
  void CutChain(Range& range);

  bool has_changes() const { return !touched_.empty(); }
  size_t backlog_bytes() const { return open_bytes_; }

  // Gives the batch its number, its journal row and its share of a checkpoint, and lists the
  // positions that it moves. The batch must stay as it is until OnSynced.
  void Seal(Batch& batch, std::vector<Store::Durable>& moved);
  void OnSynced() { in_flight_ = nullptr; }

  BatchNumber last_row() const { return last_row_; }
  // False if the row was trimmed. Row 0 always was.
  bool ReadRow(BatchNumber number, std::string& row) const;

 private:
  absl::Status Replay(BatchNumber number, const std::string& bytes,
                      const std::vector<BatchNumber>& saved_at);
  void Touch(Range& range);
  void AppendPiece(Range& range);
  template <typename Change>
  void Amend(Range& range, Change change);
  void MarkUnsaved(Range& range);
  void AdvanceCheckpoint(Batch& batch);
  size_t Save(Range& range, Batch& batch);
  void FinishCheckpoint(Batch& batch);

  const Engine& engine_;
  const StoreOptions options_;
  std::vector<std::unique_ptr<Range>> ranges_;  // By id. Null until asked for.
  uint64_t last_generation_ = 0;

  std::vector<Range*> touched_;  // By the open batch.
  disk::JournalRow row_;         // Their steps.
  size_t open_bytes_ = 0;
  disk::Step piece_;  // The next addition to a step. Kept for its allocations.
  BatchNumber last_row_ = 0;
  const Batch* in_flight_ = nullptr;

  disk::Checkpoint checkpoint_;  // The last one finished.
  // The segment that the checkpoint under way will add, and the ranges that it has yet to save.
  std::optional<disk::Checkpoint::Segment> closing_;
  std::vector<Range*> saving_;
  // What is left for the next checkpoint.
  std::vector<Range*> unsaved_;
  size_t unsaved_bytes_ = 0;
};

}  // namespace gyre::storage
