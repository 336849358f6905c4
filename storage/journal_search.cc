#include "storage/journal_search.h"

#include <algorithm>
#include <queue>
#include <utility>

#include <absl/container/btree_set.h>

#include "base/check.h"

namespace gyre::storage {
namespace {

// Finding a row costs about as much as decoding this many bytes, however small the row is.
constexpr size_t kRowCost = 64;

// Each range's steps form a chain, newest first. This follows all of the chains at once, always at
// the highest row that any of them has reached.
class ChainSearch final : public JournalSearch {
 public:
  ChainSearch(Journal& journal, std::span<const Query> queries) : journal_(journal) {
    for (const Query& query : queries) {
      const size_t index = walks_.size();
      walks_.push_back({query});
      const Journal::Range& range = journal.range(query.range);
      if (range.state.position.seq <= query.after) continue;
      if (range.step != nullptr) {
        GYRE_CHECK(step_.ParseFromString(*range.step));
        Visit(index, step_);
      } else {
        next_.emplace(range.last_row, index);
      }
    }
  }

  bool Advance(size_t budget) override {
    for (size_t spent = 0; spent <= budget && !next_.empty();) spent += VisitNextRow() + kRowCost;
    return next_.empty();
  }

  std::optional<std::vector<std::string>> Take(size_t index) override {
    GYRE_CHECK(next_.empty() && index < walks_.size());
    Walk& walk = walks_[index];
    if (walk.given_up) return std::nullopt;
    const auto keys = std::exchange(walk.keys, {});
    return std::vector<std::string>(keys.begin(), keys.end());
  }

 private:
  struct Walk {
    Query query;
    absl::btree_set<std::string> keys;
    bool given_up = false;

    void GiveUp() {
      given_up = true;
      keys.clear();
    }
  };

  // Returns the bytes that it read.
  size_t VisitNextRow() {
    const BatchNumber number = next_.top().first;
    const bool found = journal_.ReadRow(number, bytes_);
    GYRE_CHECK(!found || row_.ParseFromString(bytes_));

    size_t cost = found ? bytes_.size() : 0;
    while (!next_.empty() && next_.top().first == number) {
      const size_t index = next_.top().second;
      next_.pop();
      if (!found) {
        walks_[index].GiveUp();
        continue;
      }
      const auto& ranges = row_.ranges();
      const auto at = std::find(ranges.begin(), ranges.end(), Raw(walks_[index].query.range));
      GYRE_CHECK(at != ranges.end() && step_.ParseFromString(row_.steps(at - ranges.begin())));
      Visit(index, step_);
      cost += row_.steps(at - ranges.begin()).size();
    }
    return cost;
  }

  void Visit(size_t index, const disk::Step& step) {
    Walk& walk = walks_[index];
    for (int i = 0; i < step.keys_size(); ++i) {
      if (step.key_seqs(i) <= walk.query.after) continue;
      if (!walk.query.wanted || walk.query.wanted(step.keys(i))) walk.keys.insert(step.keys(i));
    }
    if (walk.keys.size() > walk.query.most_keys) return walk.GiveUp();
    // Seqs can go down at an install, so older steps may hold higher ones. They are superseded.
    if (step.start_seq() > walk.query.after) next_.emplace(step.previous_row(), index);
  }

  const Journal& journal_;
  std::vector<Walk> walks_;
  std::priority_queue<std::pair<BatchNumber, size_t>> next_;  // The row that each walk needs.
  std::string bytes_;
  disk::JournalRow row_;
  disk::Step step_;
};

}  // namespace

std::unique_ptr<JournalSearch> StartSearch(Journal& journal,
                                           std::span<const JournalSearch::Query> queries) {
  return std::make_unique<ChainSearch>(journal, queries);
}

}  // namespace gyre::storage
