#include "tests/checker/checker.h"

#include <algorithm>
#include <map>
#include <random>

#include <gmock/gmock.h>

#include "base/text.h"
#include "tests/checker/model.h"

namespace gyre::checker {
namespace {

using testing::HasSubstr;

Operation Answered(int64_t start, int64_t end, Kind kind, Result result) {
  return {.kind = kind,
          .key = "k",
          .start = start,
          .end = end,
          .outcome = Outcome::kAnswered,
          .result = std::move(result)};
}

Operation Put(int64_t start, int64_t end, std::string value, uint64_t revision = 0) {
  Operation put = Answered(start, end, Kind::kPut, {.revision = revision});
  put.value = std::move(value);
  return put;
}

Operation Get(int64_t start, int64_t end, std::string value, uint64_t revision = 0) {
  return Answered(start, end, Kind::kGet, {.value = std::move(value), .revision = revision});
}

Operation GetNothing(int64_t start, int64_t end) {
  return Answered(start, end, Kind::kGet, {.code = Code::kAbsent});
}

Operation Delete(int64_t start, int64_t end) { return Answered(start, end, Kind::kDelete, {}); }

Operation AddOne(int64_t start, int64_t end, int64_t sum) {
  Operation increment = Answered(start, end, Kind::kIncrement, {.number = sum});
  increment.amount = 1;
  return increment;
}

Operation With(Outcome outcome, Operation operation) {
  operation.outcome = outcome;
  return operation;
}

Operation IfAbsent(Operation operation, Code code = Code::kOk) {
  operation.if_absent = true;
  operation.result.code = code;
  return operation;
}

Operation IfRevision(uint64_t revision, Operation operation, Code code = Code::kOk) {
  operation.if_revision = revision;
  operation.result.code = code;
  return operation;
}

bool Accepted(const History& history) { return CheckLinearizable(history).ok(); }
bool Refuted(const History& history) { return absl::IsDataLoss(CheckLinearizable(history)); }

TEST(Checker, OverlappingOperationsMayTakeEitherOrder) {
  EXPECT_TRUE(Accepted({Put(1, 4, "a"), Put(2, 3, "b"), Get(5, 6, "a")}));
  EXPECT_TRUE(Accepted({Put(1, 4, "a"), Put(2, 3, "b"), Get(5, 6, "b")}));
  EXPECT_TRUE(Refuted({Put(1, 4, "a"), Put(2, 3, "b"), Get(5, 6, "b"), Get(7, 8, "a")}));
}

TEST(Checker, RejectsStaleLostAndInventedValues) {
  EXPECT_TRUE(Refuted({Put(1, 2, "a"), Put(3, 4, "b"), Get(5, 6, "a")}));
  EXPECT_TRUE(Refuted({Put(1, 2, "a"), GetNothing(3, 4)}));
  EXPECT_TRUE(Refuted({Put(1, 2, ""), GetNothing(3, 4)}));
  EXPECT_TRUE(Refuted({Put(1, 2, "a"), Get(3, 4, "b")}));
  EXPECT_TRUE(Refuted({Get(1, 2, "a"), Put(3, 4, "a")}));
  EXPECT_TRUE(Refuted({Put(1, 2, "a"), Delete(3, 4), Get(5, 6, "a")}));
  EXPECT_TRUE(Refuted({Put(1, 2, "a"), Delete(3, 6), Delete(4, 5)}));
}

TEST(Checker, AnUnknownWriteAppliesOnceAtAnyLaterTimeOrNever) {
  const Operation lost = With(Outcome::kUnknown, Put(3, 4, "a"));
  EXPECT_TRUE(Accepted({lost, GetNothing(5, 6)}));
  EXPECT_TRUE(Accepted({lost, Put(5, 6, "b"), Get(7, 8, "a")}));
  EXPECT_TRUE(Refuted({lost, Get(1, 2, "a")}));
  EXPECT_TRUE(Refuted({lost, Get(5, 6, "a"), Put(7, 8, "b"), Get(9, 10, "a")}));
}

TEST(Checker, AWriteThatWasNotAppliedIsNeverSeen) {
  EXPECT_TRUE(Refuted({With(Outcome::kNotApplied, Put(1, 2, "a")), Get(3, 4, "a")}));
}

TEST(Checker, AnIncrementCountsOnce) {
  const Operation lost = With(Outcome::kUnknown, AddOne(1, 2, 0));
  EXPECT_TRUE(Accepted({lost, AddOne(3, 4, 2), Get(5, 6, "2")}));
  EXPECT_TRUE(Refuted({lost, AddOne(3, 4, 3)}));
  EXPECT_TRUE(Refuted({AddOne(1, 4, 1), AddOne(2, 3, 1)}));
  EXPECT_TRUE(Refuted({Put(1, 2, "pears"), AddOne(3, 4, 1)}));
}

TEST(Checker, RevisionsRiseAndNameOneWrite) {
  EXPECT_TRUE(Accepted({Put(1, 2, "a"), Get(3, 4, "a", 7), Put(5, 6, "b", 9)}));
  EXPECT_TRUE(Refuted({Put(1, 2, "a", 7), Delete(3, 4), Put(5, 6, "b", 7)}));
  EXPECT_TRUE(Refuted({Put(1, 2, "a"), Get(3, 4, "a", 7), Get(5, 6, "a", 8)}));
  EXPECT_TRUE(Refuted({Put(1, 4, "a", 7), Put(2, 3, "b", 8), Get(5, 6, "a")}));
}

TEST(Checker, AConditionHasOneWinnerAndFailsOnlyWithCause) {
  const Code failed = Code::kConditionFailed;
  const Operation first = Put(1, 2, "a", 7);
  EXPECT_TRUE(Accepted({IfAbsent(Put(1, 4, "a")), IfAbsent(Put(2, 3, "b"), failed)}));
  EXPECT_TRUE(Refuted({IfAbsent(Put(1, 4, "a")), IfAbsent(Put(2, 3, "b"))}));
  EXPECT_TRUE(Refuted({IfAbsent(Put(1, 2, "a"), failed)}));
  EXPECT_TRUE(Refuted({first, IfRevision(7, Put(3, 6, "b", 8)), IfRevision(7, Put(4, 5, "c", 9))}));
  EXPECT_TRUE(Refuted({first, IfRevision(7, Put(3, 4, "b"), failed)}));
}

TEST(Checker, ExplainsAFailure) {
  const absl::Status status =
      CheckLinearizable({Put(1, 2, "old"), Put(3, 4, "new\n", 9), Get(5, 6, "old")});
  EXPECT_THAT(
      std::string(status.message()),
      HasSubstr("key \"k\" is not linearizable at\n  [5, 6] client 0: get \"k\" -> \"old\""));
  EXPECT_THAT(std::string(status.message()),
              HasSubstr(Printable("new\n") + "\" -> ok, revision 9"));
}

struct Shape {
  int operations;
  int keys;
  int overlap;  // About how many operations are under way at once.
  int unknown_one_in;
  int values;  // How many different ones are put.
  bool revisions;
  bool texts = false;  // Whether the values put are no integers.
};

// A history of a store that is correct, by running the operations on a map.
class Generator {
 public:
  Generator(uint64_t seed, Shape shape) : random_(seed), shape_(shape) {}

  History Generate() {
    History history;
    for (int instant = 1; instant <= shape_.operations; ++instant) {
      Operation& operation = history.emplace_back(Invent(instant));
      const bool unknown = Below(shape_.unknown_one_in) == 0;
      if (!unknown || Below(2) == 0) Execute(operation, instant);
      if (!shape_.revisions) operation.result.revision = 0;
      if (unknown) operation.result = {};
      operation.outcome = unknown ? Outcome::kUnknown : Outcome::kAnswered;
    }
    return history;
  }

 private:
  struct Row {
    std::string value;
    uint64_t revision = 0;  // 0 if absent.
  };

  int Below(int bound) { return static_cast<int>(random_() % bound); }

  Operation Invent(int instant) {
    Operation operation{
        .kind = static_cast<Kind>(Below(4)),
        .key = std::to_string(Below(shape_.keys)),
        .value = std::to_string(1000L * Below(shape_.values)) + (shape_.texts ? "th" : ""),
        .amount = 1,
        .start = instant - Below(shape_.overlap),
        .end = instant + Below(shape_.overlap)};
    if (operation.kind == Kind::kGet) return operation;
    const int condition = Below(8);
    operation.if_absent = condition == 0;
    if (condition == 1 && shape_.revisions) {
      operation.if_revision = rows_[operation.key].revision + Below(2);
    }
    return operation;
  }

  void Execute(Operation& operation, int instant) {
    Row& row = rows_[operation.key];
    Result& result = operation.result;
    const bool absent = row.revision == 0;
    if ((operation.if_absent && !absent) ||
        (operation.if_revision && (absent || *operation.if_revision != row.revision))) {
      result.code = Code::kConditionFailed;
    } else if (operation.kind == Kind::kPut) {
      row = {operation.value, static_cast<uint64_t>(instant)};
    } else if (operation.kind == Kind::kIncrement && !absent && !ParseInteger(row.value)) {
      result.code = Code::kNotAnInteger;
    } else if (operation.kind == Kind::kIncrement) {
      result.number = ParseInteger(row.value).value_or(0) + operation.amount;
      row = {std::to_string(result.number), static_cast<uint64_t>(instant)};
    } else if (absent) {
      result.code = Code::kAbsent;
    } else if (operation.kind == Kind::kGet) {
      result.value = row.value;
    } else {
      row = {};
    }
    result.revision = row.revision;
  }

  std::mt19937_64 random_;
  Shape shape_;
  std::map<std::string, Row> rows_;
};

// Tries every order, with none of the search's shortcuts.
bool SomeOrderFits(const std::vector<Step>& steps, const KeyState& state) {
  if (std::ranges::all_of(steps, &Step::unknown)) return true;
  for (size_t next = 0; next < steps.size(); ++next) {
    const auto must_come_first = [&](const Step& other) {
      return !other.unknown && other.operation->end < steps[next].operation->start;
    };
    const std::optional<KeyState> after = steps[next].Apply(state);
    if (!after || std::ranges::any_of(steps, must_come_first)) continue;
    std::vector<Step> rest = steps;
    rest.erase(rest.begin() + next);
    if (SomeOrderFits(rest, *after)) return true;
  }
  return false;
}

TEST(Checker, AgreesWithTryingEveryOrder) {
  std::mt19937_64 random(1);
  int refuted = 0;
  for (int seed = 0; seed < 20'000; ++seed) {
    History history =
        Generator(seed, {8, 1, 2 + seed % 4, 5, 4, seed % 3 == 0, seed % 5 < 2}).Generate();
    ASSERT_TRUE(Accepted(history)) << "seed " << seed;

    Operation& one = history[random() % history.size()];
    Operation& other = history[random() % history.size()];
    std::swap(one.start, other.start);
    std::swap(one.end, other.end);
    std::vector<const Operation*> operations;
    for (const Operation& operation : history) {
      const bool lost_read = operation.kind == Kind::kGet && operation.outcome == Outcome::kUnknown;
      if (!lost_read) operations.push_back(&operation);
    }
    const bool fits = SomeOrderFits(MakeSteps(operations), {});
    ASSERT_TRUE(fits ? Accepted(history) : Refuted(history)) << "seed " << seed << "\n"
                                                             << CheckLinearizable(history);
    refuted += fits ? 0 : 1;
  }
  EXPECT_GT(refuted, 2000);
}

TEST(Checker, CopesWithABacklogOnOneKeyThatEndsPartlyUnknown) {
  for (int seed = 0; seed < 30; ++seed) {
    History history =
        Generator(seed, {300, 1, 25, 3, 1'000'000'000, true, /*texts=*/true}).Generate();
    ASSERT_EQ(CheckLinearizable(history), absl::OkStatus()) << "seed " << seed;
  }
}

TEST(Checker, FindsOneStaleReadInALongHistoryWithUnknowns) {
  for (const bool revisions : {false, true}) {
    History history = Generator(7, {200'000, 16, 32, 2000, 1'000'000'000, revisions}).Generate();
    ASSERT_EQ(CheckLinearizable(history), absl::OkStatus());

    const auto is_read = [](const Operation& operation) {
      return operation.key == "0" && !operation.result.value.empty();
    };
    const auto early = std::ranges::find_if(history, is_read);
    const auto late = std::find_if(history.begin() + 20'000, history.end(), is_read);
    late->result = early->result;
    EXPECT_THAT(std::string(CheckLinearizable(history).message()),
                HasSubstr(" at\n  " + Describe(*late)));
  }
}

}  // namespace
}  // namespace gyre::checker
