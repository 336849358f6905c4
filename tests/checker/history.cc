#include "tests/checker/history.h"

#include <fmt/core.h>

#include "base/text.h"

namespace gyre::checker {
namespace {

std::string DescribeRequest(const Operation& operation) {
  const std::string key = Printable(operation.key);
  switch (operation.kind) {
    case Kind::kGet:
      return fmt::format("get \"{}\"", key);
    case Kind::kPut:
      return fmt::format("put \"{}\" \"{}\"", key, Printable(operation.value));
    case Kind::kDelete:
      return fmt::format("delete \"{}\"", key);
    case Kind::kIncrement:
      return fmt::format("increment \"{}\" by {}", key, operation.amount);
  }
  return {};
}

std::string DescribeAnswer(const Operation& operation) {
  if (operation.outcome == Outcome::kUnknown) return "outcome unknown";
  if (operation.outcome == Outcome::kNotApplied) return "not applied";
  const Result& result = operation.result;
  switch (result.code) {
    case Code::kAbsent:
      return "absent";
    case Code::kConditionFailed:
      return "condition failed";
    case Code::kNotAnInteger:
      return "not an integer";
    case Code::kWouldOverflow:
      return "would overflow";
    case Code::kOk:
      break;
  }
  if (operation.kind == Kind::kGet) return fmt::format("\"{}\"", Printable(result.value));
  return operation.kind == Kind::kIncrement ? std::to_string(result.number) : "ok";
}

}  // namespace

std::string Describe(const Operation& operation) {
  std::string text = fmt::format("[{}, {}] client {}: {}", operation.start, operation.end,
                                 operation.client, DescribeRequest(operation));
  if (operation.if_absent) text += " if absent";
  if (operation.if_revision) text += fmt::format(" if revision {}", *operation.if_revision);
  text += " -> " + DescribeAnswer(operation);
  if (operation.result.revision != 0) {
    text += fmt::format(", revision {}", operation.result.revision);
  }
  return text;
}

}  // namespace gyre::checker
