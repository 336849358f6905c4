#pragma once

// What one key does when operations come one at a time.

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tests/checker/history.h"

namespace gyre::checker {

// A value, reduced to what the history can tell about it.
struct Content {
  enum class Form { kAbsent, kInteger, kText };

  Form form = Form::kAbsent;
  int64_t number = 0;  // The integer, or a number for the text. Texts that nobody read share 0.

  auto operator<=>(const Content&) const = default;
};

struct KeyState {
  Content content;
  uint64_t revision = 0;  // The highest that was shown so far.
  bool exact = false;     // Whether that is the present one. If not, the present one is higher.

  auto operator<=>(const KeyState&) const = default;
};

// One operation, which must outlive it.
struct Step {
  const Operation* operation;
  Content content;  // What it puts or gets.

  // As the operation has them, or as Deduce finds them.
  bool unknown;
  Code code;
  uint64_t revision;
  int64_t end;

  // Whether its answer says that it changed nothing.
  bool read_only() const;
  // Whether it fits any state, and leaves no trace of it.
  bool blind() const;
  // Whether both differ only in their times.
  bool Interchangeable(const Step& other) const;

  // The state after it, or nothing if it cannot happen here. An unknown step takes effect.
  std::optional<KeyState> Apply(KeyState state) const;
};

// For the operations of one key.
std::vector<Step> MakeSteps(std::span<const Operation* const> operations);

// A value that was read, and put only once, tells that the put applied, by when, and its revision.
void Deduce(std::span<Step> steps);

}  // namespace gyre::checker
