#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "base/units.h"
#include "gyre/v1/range.pb.h"
#include "membership/ids.h"
#include "storage/engine.h"
#include "storage/keys.h"
#include "storage/position.h"
#include "storage/receipts.h"
#include "storage/value.h"

namespace gyre::storage {

using Rows = google::protobuf::RepeatedPtrField<v1::Row>;

class Journal;
class SharedJournal;
class RowTable;

// What a replica keeps beside its rows. All zero for a range that this node has never held.
struct RangeState {
  Ballot promised;
  Position position;
  Seq committed = 0;
  Receipts receipts;
};

struct StoreOptions {
  // More lets a replica stay away longer and still catch up from changed keys. It costs disk.
  size_t journal_bytes = 128 * kMiB;
  // The journal written between checkpoints. More writes less, and makes a start slower.
  size_t checkpoint_bytes = 8 * kMiB;
  // Recent values, kept in memory.
  size_t cache_bytes = 64 * kMiB;
};

// A search of the journal for the keys that some ranges changed after given seqs, up to the moment
// when the search was made. It reads each journal row once at most, and only rows that it needs.
class JournalSearch {
 public:
  struct Query {
    RangeId range;
    Seq after;
    // If set, the other keys are left out.
    std::function<bool(std::string_view)> wanted = nullptr;
    size_t most_keys = std::numeric_limits<size_t>::max();
  };

  virtual ~JournalSearch() = default;

  // Reads about `budget` bytes of the journal. True once the search is complete.
  virtual bool Advance(size_t budget) = 0;

  // The answer to the query at `index`, sorted and without repeats. Nothing if the range's floor is
  // above the seq: the journal was trimmed, or the range was copied whole, since then. Nothing too
  // if there are more keys than the query takes.
  virtual std::optional<std::vector<std::string>> Take(size_t index) = 0;
};

// Everything that a node keeps on disk. It belongs to one thread, and never waits for a write.
//
// A change shows at once in all that the store returns, and joins the open batch. The caller seals
// that batch, has the engine write it, and reports back. A crash keeps a whole number of batches.
class Store {
 public:
  // Recovers the state from the last checkpoint and the journal. The engine must outlive the store.
  static absl::StatusOr<std::unique_ptr<Store>> Open(Engine& engine, StoreOptions options);
  ~Store();

  // Stores for several threads. Each range, and each record that is written, must be left to one of
  // them. The engine must write their batches in the order of their numbers.
  static absl::StatusOr<std::vector<std::unique_ptr<Store>>> OpenLanes(Engine& engine,
                                                                       StoreOptions options,
                                                                       size_t lanes);

  // Small records about the node itself, such as its id and its ring.
  std::optional<std::string> ReadRecord(std::string_view name) const;
  void WriteRecord(std::string_view name, std::string value);

  // Valid as long as the store is.
  const RangeState& state(RangeId range);

  void Promise(RangeId range, Ballot ballot);
  // Puts the position under a new ballot, at the same seq.
  void Stamp(RangeId range, Ballot ballot);
  // Raises `committed`. It reaches the disk when something else of the range does.
  void Commit(RangeId range, Seq seq);
  // Applies and journals the entry that follows the range's position. A clear raises the floor to
  // it.
  // Rows that are `likely_read`, as a leader's are, go into the cache.
  void Apply(RangeId range, const v1::Entry& entry, bool likely_read = false);
  // Moves the position up to this seq with nothing else changed, and raises the floor to it.
  void Leap(RangeId range, Seq seq);
  // Forgets the range's rows, state and staged copy in one step, and frees their space.
  void Erase(RangeId range);

  // The key's `stored` bytes, or nothing if it is absent. Valid until the next call to the store.
  std::string_view Read(RangeId range, std::string_view key);
  // Says that the key is about to be read or written. Waits for memory then overlap.
  void Prefetch(RangeId range, std::string_view key);
  // The range's rows from this key on. The cursor may outlive the store, but not the engine.
  std::unique_ptr<Cursor> Scan(RangeId range, std::string_view from);
  // The search must not outlive the store.
  std::unique_ptr<JournalSearch> SearchJournal(std::span<const JournalSearch::Query> queries);
  // The same at once, for one range. Nothing also if it takes more than `budget` bytes to tell.
  std::optional<std::vector<std::string>> SearchBriefly(RangeId range, Seq after, size_t budget);

  // No key of the range has an earlier deadline. kNever if none has any.
  UnixMs first_deadline(RangeId range);
  // That is only a bound, until a pass over all of the range's keys reports the first that it saw.
  void BeginSweep(RangeId range);
  void EndSweep(RangeId range, UnixMs first_deadline);

  // Rule 5, from changed keys: applies the rows in order and journals them at the position's seq,
  // which may be below the present one.
  void InstallChanges(RangeId range, Position position, const Rows& rows, Receipts receipts);

  // Rule 5, for a whole range. A copy is staged on disk beside the live rows, and leaves no trace
  // after a crash, AbandonCopy or another BeginCopy.
  void BeginCopy(RangeId range);
  // Present rows that ascend, all above those staged so far.
  void ExtendCopy(RangeId range, const Rows& rows);
  // Changes or deletes a key that is not above the last one given to ExtendCopy.
  void PatchCopy(RangeId range, const v1::Row& row);
  void AbandonCopy(RangeId range);
  // Replaces the range with the copy. Read and Scan must wait until the range is `readable`.
  void InstallCopy(RangeId range, Position position, Receipts receipts);
  bool readable(RangeId range) const;  // False until the batch that installs a copy is synced.

  // The open batch, if it holds anything and no other is in flight. Valid until OnSynced.
  const Batch* Seal();

  struct Durable {
    RangeId range;
    Position position;
  };
  // The sealed batch is on disk. Returns the positions that it moved, as it recorded them, without
  // ranges that have been erased since. Valid until the next Seal.
  std::span<const Durable> OnSynced();

  // All changes so far are durable once `synced_batch() >= latest_batch()`.
  BatchNumber latest_batch() const;
  BatchNumber synced_batch() const { return synced_; }
  // The two above count this store's batches. This counts those of all lanes, up to its last
  // synced.
  BatchNumber lifetime_batches() const { return lifetime_batches_; }
  // The memory that unsynced changes hold. Callers stop adding to it when it is large.
  size_t backlog_bytes() const;

  using Usage = storage::Usage;
  // Estimates, cheap enough to take every second.
  Usage usage() const { return engine_.usage(); }

 private:
  Store(Engine& engine, const StoreOptions& options, const std::shared_ptr<SharedJournal>& journal,
        Records records);

  BatchNumber open_batch() const { return synced_ + (in_flight_ ? 2 : 1); }
  bool has_changes() const;
  void WriteRows(RangeId range, const Rows& rows, bool likely_read = false);
  void NoteDeadline(RangeId range, const v1::Row& row);
  Generation StagedGeneration(RangeId range) const;

  Engine& engine_;
  std::unique_ptr<Journal> journal_;
  std::unique_ptr<RowTable> rows_;
  Records records_;
  Records unsealed_records_;

  absl::flat_hash_map<RangeId, Generation> staged_;
  absl::flat_hash_map<RangeId, BatchNumber> installing_;  // Copies, until that batch is synced.

  BatchNumber synced_;
  BatchNumber lifetime_batches_;
  bool in_flight_ = false;
  Batch sealed_;
  std::vector<Durable> moved_;  // By the sealed batch.
};

}  // namespace gyre::storage
