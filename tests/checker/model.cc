#include "tests/checker/model.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "base/text.h"

namespace gyre::checker {
namespace {

using Form = Content::Form;

bool Present(const KeyState& state) { return state.content.form != Form::kAbsent; }

// Takes the revision as the key's present one, if it can be.
bool Observe(uint64_t revision, KeyState& state) {
  if (!Present(state)) return false;
  if (state.exact ? revision != state.revision : revision <= state.revision) return false;
  state.revision = revision;
  state.exact = true;
  return true;
}

bool ConditionMayHold(const Operation& operation, KeyState& state) {
  if (operation.if_absent) return !Present(state);
  return !operation.if_revision || Observe(*operation.if_revision, state);
}

bool ConditionMayFail(const Operation& operation, const KeyState& state) {
  if (operation.if_absent) return Present(state);
  return operation.if_revision && !(state.exact && state.revision == *operation.if_revision);
}

// What the step does once its condition holds. `content` changes only with kOk.
Code Evaluate(const Step& step, Content& content) {
  switch (step.operation->kind) {
    case Kind::kGet:
      return content.form == Form::kAbsent ? Code::kAbsent : Code::kOk;
    case Kind::kPut:
      content = step.content;
      return Code::kOk;
    case Kind::kDelete:
      if (content.form == Form::kAbsent) return Code::kAbsent;
      content = {};
      return Code::kOk;
    case Kind::kIncrement:
      break;
  }
  if (content.form == Form::kText) return Code::kNotAnInteger;
  int64_t sum = 0;
  if (__builtin_add_overflow(content.number, step.operation->amount, &sum)) {
    return Code::kWouldOverflow;
  }
  content = {Form::kInteger, sum};
  return Code::kOk;
}

bool FoundValue(const Operation& operation) {
  return operation.kind == Kind::kGet && operation.result.code == Code::kOk;
}

}  // namespace

bool Step::read_only() const {
  return !unknown && (operation->kind == Kind::kGet || code != Code::kOk);
}

bool Step::blind() const {
  if (operation->if_absent || operation->if_revision || read_only()) return false;
  return operation->kind == Kind::kPut || (operation->kind == Kind::kDelete && unknown);
}

bool Step::Interchangeable(const Step& other) const {
  const auto effect = [](const Step& step) {
    const Operation& op = *step.operation;
    return std::tie(op.kind, step.content, op.amount, op.if_absent, op.if_revision, step.unknown,
                    step.code, step.revision, op.result.number);
  };
  return effect(*this) == effect(other);
}

std::optional<KeyState> Step::Apply(KeyState state) const {
  if (code == Code::kConditionFailed) {
    if (revision != 0 && !Observe(revision, state)) return std::nullopt;
    return ConditionMayFail(*operation, state) ? std::optional(state) : std::nullopt;
  }
  if (!ConditionMayHold(*operation, state)) return std::nullopt;
  if (Evaluate(*this, state.content) != code && !blind()) return std::nullopt;
  if (!read_only()) state.exact = false;
  if (unknown) return state;

  if (FoundValue(*operation) && state.content != content) return std::nullopt;
  const bool summed = operation->kind == Kind::kIncrement && code == Code::kOk;
  if (summed && state.content.number != operation->result.number) return std::nullopt;
  if (revision != 0 && !Observe(revision, state)) return std::nullopt;
  return state;
}

std::vector<Step> MakeSteps(std::span<const Operation* const> operations) {
  bool counter = false;
  std::unordered_map<std::string_view, int64_t> texts_read;
  for (const Operation* operation : operations) {
    counter |= operation->kind == Kind::kIncrement;
    if (FoundValue(*operation)) texts_read.emplace(operation->result.value, texts_read.size() + 1);
  }

  const auto content_of = [&](std::string_view value) -> Content {
    if (const auto integer = ParseInteger(value); integer && counter) {
      return {Form::kInteger, *integer};
    }
    const auto found = texts_read.find(value);
    return {Form::kText, found == texts_read.end() ? 0 : found->second};
  };

  std::vector<Step> steps;
  steps.reserve(operations.size());
  for (const Operation* operation : operations) {
    const bool unknown = operation->outcome == Outcome::kUnknown;
    Step& step = steps.emplace_back(Step{.operation = operation,
                                         .unknown = unknown,
                                         .code = unknown ? Code::kOk : operation->result.code,
                                         .revision = unknown ? 0 : operation->result.revision,
                                         .end = operation->end});
    if (operation->kind == Kind::kPut) step.content = content_of(operation->value);
    if (FoundValue(*operation)) step.content = content_of(operation->result.value);
  }
  return steps;
}

void Deduce(std::span<Step> steps) {
  std::map<Content, Step*> writers;  // Null where there are several.
  for (Step& step : steps) {
    if (step.operation->kind != Kind::kPut || step.read_only()) continue;
    const auto [writer, is_first] = writers.emplace(step.content, &step);
    if (!is_first) writer->second = nullptr;
  }
  for (const Step& read : steps) {
    // An increment may have made an integer.
    if (!FoundValue(*read.operation) || read.unknown || read.content.form != Form::kText) continue;
    Step* put = writers[read.content];
    if (put == nullptr || put->operation->outcome != Outcome::kUnknown) continue;
    const int64_t end = std::max(put->operation->start, read.end);
    put->end = put->unknown ? end : std::min(put->end, end);
    put->unknown = false;
    if (put->revision == 0) put->revision = read.revision;
  }
}

}  // namespace gyre::checker
