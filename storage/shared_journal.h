#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "disk.pb.h"
#include "storage/engine.h"
#include "storage/keys.h"
#include "storage/store.h"

namespace gyre::storage {

// What the lanes of one data directory have in common: one sequence of journal rows, and the
// checkpoints that bound what a start must replay. Nothing on disk names a lane, so their number
// may differ from start to start. After Recover, any thread may call it.
class SharedJournal {
 public:
  // Only the lane that holds the range may touch this.
  struct Range {
    RangeId id{};
    RangeState state;
    Generation generation = kNoGeneration;
    BatchNumber last_row = 0;  // Where its chain of steps begins, but for the open one.
    UnixMs first_deadline = kNever;
    UnixMs first_since_sweep = kNever;  // Among the keys written since one began.

    std::string* step = nullptr;  // In the open batch, serialized.
    bool linked = false;          // That step is.
    bool moved = false;           // By that step.
    bool unsaved = false;         // It has steps that its saved state lacks.
  };

  // One lane's part in checkpoints.
  struct Duty {
    std::vector<Range*> saving;   // For the one under way.
    std::vector<Range*> unsaved;  // For the next.
    uint64_t begun = 0;           // Both count checkpoints.
    uint64_t finished = 0;
  };

  SharedJournal(const Engine& engine, const StoreOptions& options, size_t lanes)
      : engine_(engine), options_(options), lanes_(lanes) {}

  // Loads the saved states among the records, and replays the rows after them.
  absl::Status Recover(const Records& records);
  // Both as recovered.
  BatchNumber last_row() const { return last_row_; }
  std::vector<Generation> LiveGenerations() const;  // Ascending.

  // Valid as long as the journal is.
  Range& range(RangeId id);

  Generation last_generation() const { return Generation{last_generation_.load()}; }
  Generation NewGeneration() { return Generation{++last_generation_}; }
  // During recovery: keeps NewGeneration above one that was found on disk.
  void NoteGeneration(Generation generation);

  // Gives a batch that has its journal row a number, and its share of a checkpoint. The ranges that
  // it touched are then told the number, where their steps are linked.
  void Number(Batch& batch, const std::vector<Range*>& touched, Duty& duty);
  // Other lanes cannot trim the journal until this one seals a batch, even an empty one.
  bool Awaits(const Duty& duty) const { return lanes_ > 1 && duty.finished != checkpoints_; }

  // False if the row was trimmed. Row 0 always was.
  bool ReadRow(BatchNumber number, std::string& row) const;

 private:
  absl::Status Replay(BatchNumber number, const std::string& bytes,
                      const std::map<RangeId, BatchNumber>& saved_at);
  void AdvanceCheckpoint(Batch& batch, Duty& duty);
  void FinishCheckpoint(Batch& batch);

  const Engine& engine_;
  const StoreOptions options_;
  const size_t lanes_;
  std::atomic<uint64_t> last_generation_ = 0;
  std::atomic<BatchNumber> trimmed_ = 0;
  std::atomic<uint64_t> checkpoints_ = 0;  // Begun since this start.

  std::mutex mutex_;  // Guards the rest. A lane takes it once a batch.
  std::map<RangeId, Range> ranges_;
  Records replayed_;  // The states of the ranges that Recover replayed, for the first batch.
  BatchNumber last_row_ = 0;
  disk::Checkpoint checkpoint_;                       // The last one finished.
  std::optional<disk::Checkpoint::Segment> closing_;  // What the one under way will add.
  size_t lanes_saving_ = 0;
  size_t unsaved_bytes_ = 0;
};

}  // namespace gyre::storage
