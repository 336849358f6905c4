// Walks the members of JSON objects, without ever holding a whole document.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace gyre::transfer {

inline constexpr int kMaxJsonDepth = 128;

struct Member {
  enum class Kind { kString, kNumber, kBoolean, kNull, kObject, kArray };

  std::string name;
  Kind kind = Kind::kNull;
  std::string text;  // A string's contents. Anything else exactly as it is written.
  uint64_t line = 0;
};

// Where the objects are.
enum class Shape {
  kOneObject,  // It may be of any size.
  kSequence,   // One after another, usually one on each line.
  kArray,
};

// Each may be null.
struct MemberVisitor {
  std::function<absl::Status(std::string_view)> on_name;  // Before its value is read.
  std::function<absl::Status(Member&)> on_member;
  // At the end of each object, with the line on which it began.
  std::function<absl::Status(uint64_t line)> on_end;
};

// `next` returns the text in pieces, as Input::Next does. A fault in it is InvalidArgument, and
// names its line. An error of the visitor's ends the walk, and is returned unchanged.
absl::Status WalkMembers(absl::FunctionRef<absl::StatusOr<std::string_view>()> next, Shape shape,
                         const MemberVisitor& visitor);
absl::Status WalkMembers(std::string_view text, Shape shape, const MemberVisitor& visitor);

}  // namespace gyre::transfer
