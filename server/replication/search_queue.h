#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "storage/store.h"

namespace gyre::replication {

// Questions for the journal. Those that wait together share one pass over it, which is spread over
// as many turns of the loop as it needs.
class SearchQueue {
 public:
  // Gets JournalSearch's answer. Returns the work that it did, in bytes or their equivalent.
  using Answer = absl::AnyInvocable<size_t(std::optional<std::vector<std::string>>)>;

  explicit SearchQueue(storage::Store& store) : store_(store) {}

  // The question is dropped once its owner is gone.
  void Add(storage::JournalSearch::Query query, std::weak_ptr<void> owner, Answer answer);
  // Works for about `budget` bytes.
  void Advance(size_t budget);

 private:
  struct Question {
    storage::JournalSearch::Query query;
    std::weak_ptr<void> owner;
    Answer answer;
  };

  void StartSearch();

  storage::Store& store_;
  std::vector<Question> waiting_;
  std::vector<Question> searching_;
  size_t answered_ = 0;  // Of those.
  std::unique_ptr<storage::JournalSearch> search_;
};

}  // namespace gyre::replication
