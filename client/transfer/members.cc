#include "client/transfer/members.h"

#include <utility>

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "base/text.h"
#include "client/transfer/text.h"

namespace gyre::transfer {
namespace {

using Source = absl::FunctionRef<absl::StatusOr<std::string_view>()>;
using Kind = Member::Kind;

// A stream as RapidJSON wants it, which also counts lines and can keep what passes. To the parser,
// a fault looks like the end of the text.
class Stream {
 public:
  using Ch = char;

  explicit Stream(Source source) : source_(source) {}

  char Peek() { return AtEnd() ? '\0' : piece_[at_]; }
  char Take() { return AtEnd() ? '\0' : piece_[at_++]; }
  size_t Tell() const { return before_ + at_; }
  // For parsing in place, which we never ask for.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*c*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

  bool AtEnd() { return at_ == piece_.size() && !Refill(); }
  const absl::Status& fault() const { return fault_; }

  uint64_t Line() {
    CatchUp();
    return lines_.line();
  }

  // The limit on a record counts from here.
  void BeginRecord() { record_start_ = Tell(); }

  // Appends to `text` all that is taken from now on, until the next call. Null keeps nothing.
  void KeepIn(std::string* text) {
    CatchUp();
    kept_ = text;
  }

 private:
  void CatchUp() {
    const std::string_view taken = piece_.substr(seen_, at_ - seen_);
    lines_.Pass(taken);
    if (kept_ != nullptr) *kept_ += taken;
    seen_ = at_;
  }

  bool Refill() {
    if (ended_) return false;
    CatchUp();
    before_ += piece_.size();
    at_ = seen_ = 0;
    const absl::StatusOr<std::string_view> next =
        Tell() - record_start_ <= kMaxRecordBytes
            ? source_()
            : absl::InvalidArgumentError(
                  fmt::format("the record is past the limit of {}", FormatBytes(kMaxRecordBytes)));
    piece_ = next.value_or("");
    if (!next.ok()) fault_ = BadLine(lines_.line(), MessageOf(next.status()));
    ended_ = piece_.empty();
    return !ended_;
  }

  Source source_;
  std::string_view piece_;
  size_t before_ = 0;  // The size of all earlier pieces.
  size_t at_ = 0;
  size_t seen_ = 0;  // By `lines_` and `kept_`.
  size_t record_start_ = 0;
  LineCounter lines_;
  std::string* kept_ = nullptr;
  bool ended_ = false;
  absl::Status fault_;
};

class Walker : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Walker> {
 public:
  Walker(Source source, Shape shape, const MemberVisitor& visitor)
      : stream_(source),
        shape_(shape),
        member_depth_(shape == Shape::kArray ? 2 : 1),
        visitor_(visitor) {}

  absl::Status Walk() {
    constexpr unsigned kFlags =
        rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseNumbersAsStringsFlag;
    rapidjson::Reader reader;
    for (bool first = true;; first = false) {
      rapidjson::SkipWhitespace(stream_);
      if (stream_.AtEnd()) return stream_.fault();
      const uint64_t line = stream_.Line();
      if (!first && shape_ != Shape::kSequence) {
        return BadLine(line,
                       "more follows the end of the JSON. If each line is a record, add --format "
                       "jsonl");
      }
      const rapidjson::ParseResult result = reader.Parse<kFlags>(stream_, *this);
      if (result.IsError()) return Explain(result.Code(), line);
    }
  }

  // RapidJSON calls these, in place of its own. False stops it.
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  bool Null() { return Scalar(Kind::kNull, "null"); }
  bool Bool(bool value) { return Scalar(Kind::kBoolean, value ? "true" : "false"); }
  bool RawNumber(const char* text, size_t size, bool /*copy*/) {
    return Scalar(Kind::kNumber, {text, size});
  }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return Scalar(Kind::kString, {text, size});
  }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    if (depth_ != member_depth_) return true;
    member_.name.assign(text, size);
    member_.line = stream_.Line();
    return !visitor_.on_name || GoOnIf(visitor_.on_name(member_.name));
  }
  bool StartObject() { return Open(Kind::kObject); }
  bool StartArray() { return Open(Kind::kArray); }
  bool EndObject(size_t /*members*/) { return Close(); }
  bool EndArray(size_t /*elements*/) { return Close(); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  bool Scalar(Kind kind, std::string_view text) {
    if (depth_ > member_depth_) return true;
    if (depth_ < member_depth_) return RefuseNonObject();
    member_.kind = kind;
    member_.text = text;
    return Deliver();
  }

  bool Open(Kind kind) {
    if (depth_ == kMaxJsonDepth) {
      return GoOnIf(BadLine(stream_.Line(),
                            fmt::format("the JSON is nested past the limit of {}", kMaxJsonDepth)));
    }
    if (depth_ == member_depth_) {
      member_.kind = kind;
      member_.text.assign(1, kind == Kind::kObject ? '{' : '[');
      stream_.KeepIn(&member_.text);
    } else if (depth_ == member_depth_ - 1) {
      if (kind != Kind::kObject) return RefuseNonObject();
      object_line_ = stream_.Line();
      stream_.BeginRecord();
    } else if (depth_ < member_depth_ && kind != Kind::kArray) {
      return GoOnIf(BadLine(stream_.Line(), "expected an array"));
    }
    ++depth_;
    return true;
  }

  bool Close() {
    if (--depth_ == member_depth_) {
      stream_.KeepIn(nullptr);
      return Deliver();
    }
    return depth_ != member_depth_ - 1 || !visitor_.on_end || GoOnIf(visitor_.on_end(object_line_));
  }

  bool Deliver() {
    if (shape_ == Shape::kOneObject) stream_.BeginRecord();
    return !visitor_.on_member || GoOnIf(visitor_.on_member(member_));
  }

  bool RefuseNonObject() {
    return GoOnIf(
        BadLine(stream_.Line(), R"(expected an object, such as {"key": "a", "value": 1})"));
  }

  bool GoOnIf(absl::Status status) {
    stopped_by_ = std::move(status);
    return stopped_by_.ok();
  }

  absl::Status Explain(rapidjson::ParseErrorCode code, uint64_t first_line) {
    if (!stream_.fault().ok()) return stream_.fault();
    if (!stopped_by_.ok()) return stopped_by_;
    std::string cause = rapidjson::GetParseError_En(code);
    cause.pop_back();  // Its full stop.
    if (stream_.AtEnd()) {
      cause = "It ends too early";
    } else if (code == rapidjson::kParseErrorStringEscapeInvalid) {
      cause = "A string has a bad escape, or a bare line break or tab";
    }
    // A line that was cut short is noticed only on the next.
    const uint64_t line = stream_.Line();
    if (shape_ == Shape::kSequence && line != first_line) {
      return BadLine(first_line, fmt::format("this is not JSON. {}, on line {}", cause, line));
    }
    return BadLine(line, fmt::format("this is not JSON. {}", cause));
  }

  Stream stream_;
  const Shape shape_;
  const int member_depth_;
  const MemberVisitor& visitor_;
  int depth_ = 0;  // The objects and arrays that are open.
  uint64_t object_line_ = 0;
  Member member_;
  absl::Status stopped_by_;
};

}  // namespace

absl::Status WalkMembers(Source next, Shape shape, const MemberVisitor& visitor) {
  return Walker(next, shape, visitor).Walk();
}

absl::Status WalkMembers(std::string_view text, Shape shape, const MemberVisitor& visitor) {
  return WalkMembers([&]() -> absl::StatusOr<std::string_view> { return std::exchange(text, ""); },
                     shape, visitor);
}

}  // namespace gyre::transfer
