#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include "gyre/v1/range.pb.h"
#include "server/data/evaluate.h"
#include "storage/value.h"

namespace gyre::data {

using storage::Value;

// A range as one request's operations leave it, so far. Their effects collect in an entry.
class Draft {
 public:
  // A lone operation on one key has nobody to show its row to, and needs no `index`.
  Draft(const Subject& subject, v1::Entry& entry, bool index)
      : subject_(subject), entry_(entry), indexed_(index) {}

  const Clock& clock() const { return subject_.clock; }

  // An expired key reads as absent, and Finish deletes it. Valid until the next call.
  Value Read(std::string_view key);
  // The same, and tells the result the revision. Nothing if the key holds another type than the one
  // given, or if the condition fails: the result then says which.
  std::optional<Value> Read(std::string_view key, std::optional<v1::Type> type,
                            const v1::Condition& condition, v1::Result& result);
  bool Holds(const v1::Condition& condition, std::string_view key, const Value& value);

  // The deadline that the expiry gives to a key that has `present`. Negative if it has come.
  storage::UnixMs DeadlineOf(const v1::Expiry& expiry, storage::UnixMs present) const;

  // Gives the value a new revision, and tells the result. A negative deadline deletes the key, and
  // a value past the limit is TOO_LARGE.
  void Write(const std::string& key, Value value, v1::Result& result);
  void Delete(const std::string& key, v1::Result& result);

  // The keys and values that are written and returned, which bound the entry and the response.
  size_t bytes() const { return written_bytes_ + returned_bytes_; }
  size_t returned_bytes() const { return returned_bytes_; }
  void CountReturned(size_t bytes) { returned_bytes_ += bytes; }
  // About how many bytes were read, searched or taken apart. Rolling back does not lower it.
  size_t work() const { return work_; }
  bool too_large() const;

  struct Savepoint {
    int rows = 0;
    size_t overwritten = 0;
    size_t written_bytes = 0;
    size_t returned_bytes = 0;
  };
  Savepoint Save();
  void RollBackTo(const Savepoint& savepoint);

  void Finish();

 private:
  bool UnchangedSince(Seq seq, std::string_view key, const Value& value);
  void SetRow(const std::string& key, std::string stored);

  const Subject subject_;
  v1::Entry& entry_;
  const bool indexed_;

  absl::flat_hash_map<std::string_view, int> index_;  // Of the entry's rows.
  absl::btree_set<std::string, std::less<>> expired_;
  size_t written_bytes_ = 0;
  size_t returned_bytes_ = 0;
  size_t work_ = 0;
  std::map<Seq, std::optional<std::vector<std::string>>> changed_after_;

  int saved_rows_ = 0;  // The rows below this are older than the latest savepoint.
  std::vector<std::pair<int, std::string>> overwritten_;
};

// The value in a row that this node has stored or is about to.
Value Decoded(std::string_view stored);

}  // namespace gyre::data
