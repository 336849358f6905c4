#pragma once

// What clients asked of a cluster and what they were told, through any door.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gyre::checker {

enum class Kind { kGet, kPut, kDelete, kIncrement };

enum class Outcome {
  kUnknown,     // It may take effect once, at any time after its start, or never.
  kNotApplied,  // It has no effect, and tells nothing.
  kAnswered,    // It took effect between its start and its end, with the result given.
};

enum class Code {
  kOk,
  kAbsent,  // A get or a delete found no such key.
  kConditionFailed,
  kNotAnInteger,
  kWouldOverflow,
};

struct Result {
  Code code = Code::kOk;
  std::string value;      // What a get found.
  int64_t number = 0;     // What an increment made.
  uint64_t revision = 0;  // Of the key as the operation left it. 0 if absent, or if not shown.
};

struct Operation {
  int client = 0;  // Only named in explanations.
  Kind kind = Kind::kGet;
  std::string key;
  std::string value;   // Of a put. Values that are all different make the sharpest check.
  int64_t amount = 0;  // Of an increment.
  bool if_absent = false;
  std::optional<uint64_t> if_revision;

  // On one clock, in any unit: before the request left, and after its answer came.
  int64_t start = 0;
  int64_t end = 0;
  Outcome outcome = Outcome::kUnknown;
  Result result;  // If answered.
};

// In any order. Every key starts absent.
using History = std::vector<Operation>;

// `[12, 19] client 3: put "cart" "pears" if absent -> ok, revision 7`
std::string Describe(const Operation& operation);

}  // namespace gyre::checker
