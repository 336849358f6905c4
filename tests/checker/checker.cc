#include "tests/checker/checker.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include "base/text.h"
#include "tests/checker/model.h"

namespace gyre::checker {
namespace {

// Dead ends in a row, without getting further, after which the search gives up.
constexpr size_t kPatience = 300'000;
// How many operations an explanation lists, of each sort.
constexpr size_t kContext = 16;

constexpr uint64_t kNoRevision = std::numeric_limits<uint64_t>::max();

using Index = uint32_t;  // Into the steps of a key, which are sorted by start.

// Where an order of some of the steps leads.
struct Prefix {
  KeyState state;
  Index started = 0;         // Steps from here on start after an open one ends, so cannot be next.
  std::vector<Index> open;   // Started and answered, but not yet in the order.
  std::vector<Index> spare;  // Likewise, but unknown. Sorted; each stands for all that are like it.
  Index covered = 0;         // Steps below this had started when the last blind write took place.
  bool wants_witness = false;  // The last step was optional, and is pointless unless it is seen.
};

// A depth-first search for an order, which places each step as late as it can. It stays narrow
// because it never branches on a read that fits, on which of two like steps to use, or on the order
// of writes that nobody saw.
class Search {
 public:
  explicit Search(std::vector<Step> steps) : steps_(std::move(steps)), likeness_(steps_.size()) {
    lowest_from_.assign(steps_.size() + 1, kNoRevision);
    for (Index index = steps_.size(); index-- > 0;) {
      lowest_from_[index] = std::min(lowest_from_[index + 1], RevisionOf(index));
    }
    std::vector<Index> sorts;
    for (Index index = 0; index < steps_.size(); ++index) {
      if (!steps_[index].unknown) continue;
      const auto like = std::ranges::find_if(
          sorts, [&](Index other) { return steps_[index].Interchangeable(steps_[other]); });
      likeness_[index] = like == sorts.end() ? sorts.emplace_back(index) : *like;
    }
  }

  absl::Status Run() {
    stuck_at_ = FindFallingRevision();
    if (stuck_at_) return absl::DataLossError(Explain("is not linearizable"));
    if (Enter(Prefix{})) return absl::OkStatus();
    while (!path_.empty()) {
      Fork& fork = path_.back();
      if (fork.moves.empty()) {
        if (++dead_ends_in_a_row_ > kPatience) {
          return absl::ResourceExhaustedError(Explain("found no order, and gave up,"));
        }
        Remember(std::move(fork.prefix));
        path_.pop_back();
        continue;
      }
      const Move move = fork.moves.back();
      fork.moves.pop_back();
      if (Enter(After(fork.prefix, move))) return absl::OkStatus();
    }
    return absl::DataLossError(Explain("is not linearizable"));
  }

 private:
  struct Move {
    Index step;
    KeyState state;
    bool hidden = false;  // It took place, unseen, just before the last blind write.
  };

  struct Fork {
    Prefix prefix;
    std::vector<Move> moves;  // Still to be tried, the most promising last.
  };

  using Situation = std::tuple<Index, KeyState, std::vector<Index>, bool>;
  struct Freedom {
    std::vector<Index> spare;
    Index covered;
  };

  const Operation& At(Index index) const { return *steps_[index].operation; }

  uint64_t RevisionOf(Index index) const {
    return steps_[index].revision != 0 ? steps_[index].revision : kNoRevision;
  }

  // The search would find this too, but would blame the write that it dares not place.
  std::optional<Index> FindFallingRevision() const {
    for (const Step& step : steps_) {
      const auto began_in_time = [&](const Step& other) {
        return other.operation->start <= step.end;
      };
      Index later = std::ranges::partition_point(steps_, began_in_time) - steps_.begin();
      if (lowest_from_[later] >= step.revision) continue;
      while (RevisionOf(later) >= step.revision) ++later;
      return later;
    }
    return std::nullopt;
  }

  // The open step that ends first.
  Index Urgent(const Prefix& prefix) const {
    return std::ranges::min(prefix.open, {}, [&](Index index) { return steps_[index].end; });
  }

  bool Hideable(Index index) const { return steps_[index].blind() && steps_[index].revision == 0; }

  // True if the prefix is a whole order.
  bool Enter(Prefix prefix) {
    TakeWhatIsForced(prefix);
    if (prefix.open.empty()) return true;
    if (const Index urgent = Urgent(prefix);
        !stuck_at_ || steps_[urgent].end > steps_[*stuck_at_].end) {
      stuck_at_ = urgent;
      dead_ends_in_a_row_ = 0;
    }
    if (KnownToFail(prefix)) return false;
    std::vector<Move> moves = MovesFrom(prefix);
    path_.push_back({std::move(prefix), std::move(moves)});
    return false;
  }

  // Places the reads that fit, which can never hurt, and starts the steps that may come next.
  void TakeWhatIsForced(Prefix& prefix) const {
    const auto fits = [&](Index index) {
      return steps_[index].read_only() && steps_[index].Apply(prefix.state) == prefix.state;
    };
    if (std::erase_if(prefix.open, fits) > 0) prefix.wants_witness = false;

    int64_t deadline =
        prefix.open.empty() ? std::numeric_limits<int64_t>::max() : steps_[Urgent(prefix)].end;
    while (prefix.started < steps_.size() && At(prefix.started).start <= deadline) {
      const Index index = prefix.started++;
      if (steps_[index].unknown) {
        const Index like = likeness_[index];
        prefix.spare.insert(std::ranges::upper_bound(prefix.spare, like), like);
      } else if (!fits(index)) {
        prefix.open.push_back(index);
        deadline = std::min(deadline, steps_[index].end);
      }
    }
  }

  std::vector<Move> MovesFrom(const Prefix& prefix) const {
    const Index urgent = Urgent(prefix);
    // No move may leave behind a revision that is still to be shown.
    uint64_t lowest = lowest_from_[prefix.started];
    for (const Index index : prefix.open) lowest = std::min(lowest, RevisionOf(index));
    const auto keeps_revisions = [&](const KeyState& state) {
      return state.revision < lowest || (state.revision == lowest && state.exact);
    };

    std::vector<Move> moves;
    const auto consider = [&](Index index) {
      if (prefix.wants_witness && steps_[index].blind()) return;
      const std::optional<KeyState> state = steps_[index].Apply(prefix.state);
      if (state && keeps_revisions(*state) && !HasMoreUrgentTwin(prefix, index))
        moves.push_back({index, *state});
    };
    for (size_t i = 0; i < prefix.spare.size(); ++i) {
      if (i == 0 || prefix.spare[i] != prefix.spare[i - 1]) consider(prefix.spare[i]);
    }
    for (const Index index : prefix.open) {
      if (index != urgent) consider(index);
    }
    if (moves.size() > 1) {
      std::ranges::stable_partition(
          moves, [&](const Move& move) { return !steps_[urgent].Apply(move.state); });
    }
    if (urgent < prefix.covered && Hideable(urgent) && !prefix.wants_witness) {
      moves.push_back({urgent, prefix.state, true});
    }
    consider(urgent);
    return moves;
  }

  bool HasMoreUrgentTwin(const Prefix& prefix, Index index) const {
    const Step& step = steps_[index];
    return !step.blind() && std::ranges::any_of(prefix.open, [&](Index other) {
      return std::pair(steps_[other].end, other) < std::pair(step.end, index) &&
             step.Interchangeable(steps_[other]);
    });
  }

  Prefix After(Prefix prefix, const Move& move) const {
    const Step& step = steps_[move.step];
    prefix.wants_witness = step.unknown || (Hideable(move.step) && move.step != Urgent(prefix));
    prefix.state = move.state;
    if (step.blind() && !move.hidden) prefix.covered = prefix.started;
    std::vector<Index>& from = step.unknown ? prefix.spare : prefix.open;
    from.erase(std::ranges::find(from, move.step));
    return prefix;
  }

  void Remember(Prefix failed) {
    failures_[{failed.started, failed.state, std::move(failed.open), failed.wants_witness}]
        .push_back({std::move(failed.spare), failed.covered});
  }

  // Whether the search has failed from the same situation, with at least as much freedom.
  bool KnownToFail(const Prefix& prefix) const {
    const auto found =
        failures_.find({prefix.started, prefix.state, prefix.open, prefix.wants_witness});
    if (found == failures_.end()) return false;
    const auto hideable_below = [&](Index covered) {
      return std::ranges::count_if(prefix.open,
                                   [&](Index index) { return index < covered && Hideable(index); });
    };
    return std::ranges::any_of(found->second, [&](const Freedom& failed) {
      return hideable_below(failed.covered) >= hideable_below(prefix.covered) &&
             std::ranges::includes(failed.spare, prefix.spare);
    });
  }

  std::string Explain(std::string_view verdict) const {
    const Operation& stuck = At(*stuck_at_);
    std::string text =
        fmt::format("key \"{}\" {} at\n  {}\n", Printable(stuck.key), verdict, Describe(stuck));
    const auto list = [&](std::string_view title, auto belongs) {
      std::vector<Index> chosen;
      for (Index index = 0; index < steps_.size() && At(index).start <= steps_[*stuck_at_].end;
           ++index) {
        if (index != *stuck_at_ && belongs(steps_[index])) chosen.push_back(index);
      }
      if (chosen.empty()) return;
      const size_t shown = std::min(chosen.size(), kContext);
      text += fmt::format("{} (the last {} of {}):\n", title, shown, chosen.size());
      for (const Index index : std::span(chosen).last(shown)) {
        text += fmt::format("  {}\n", Describe(At(index)));
      }
    };
    const auto ended_before = [&](const Step& step) { return step.operation->end < stuck.start; };
    list("Before it", [&](const Step& step) { return !step.unknown && ended_before(step); });
    list("During it", [&](const Step& step) { return !step.unknown && !ended_before(step); });
    list("Unknown", [](const Step& step) { return step.unknown; });
    return text;
  }

  const std::vector<Step> steps_;
  std::vector<Index> likeness_;        // For an unknown step, the first one that is like it.
  std::vector<uint64_t> lowest_from_;  // The lowest revision that the steps from there on show.
  std::vector<Fork> path_;
  std::map<Situation, std::vector<Freedom>> failures_;
  std::optional<Index> stuck_at_;  // The latest answer that any order got as far as.
  size_t dead_ends_in_a_row_ = 0;
};

bool Matters(const Operation& operation) {
  if (operation.outcome == Outcome::kUnknown) return operation.kind != Kind::kGet;
  return operation.outcome == Outcome::kAnswered;
}

}  // namespace

absl::Status CheckLinearizable(const History& history) {
  std::map<std::string_view, std::vector<const Operation*>> by_key;
  for (const Operation& operation : history) {
    if (operation.outcome == Outcome::kAnswered && operation.end < operation.start) {
      return absl::InvalidArgumentError("ends before it starts: " + Describe(operation));
    }
    if (Matters(operation)) by_key[operation.key].push_back(&operation);
  }
  for (auto& [key, operations] : by_key) {
    std::ranges::stable_sort(operations, {}, &Operation::start);
    std::vector<Step> steps = MakeSteps(operations);
    Deduce(steps);
    if (absl::Status status = Search(std::move(steps)).Run(); !status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace gyre::checker
