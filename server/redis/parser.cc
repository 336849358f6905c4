#include "server/redis/parser.h"

#include <charconv>
#include <cstdint>
#include <limits>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "base/limits.h"
#include "base/text.h"
#include "server/redis/arguments.h"
#include "server/redis/table.h"

namespace gyre::redis {
namespace {

constexpr size_t kMaxLineBytes = 64 * kKiB;
// A value for every key or field, and a few more.
constexpr size_t kMaxArguments = 2 * kMaxRequestKeys + 2;
// No client sends more than Redis takes, so a longer argument is not worth skipping.
constexpr size_t kMaxSkippedBytes = 512 * kMiB;

// The number in a line such as "$5\r".
std::optional<int64_t> NumberIn(std::string_view line) {
  if (!line.ends_with('\r')) return std::nullopt;
  return ParseInteger(line.substr(1, line.size() - 2));
}

char TakeChar(std::string_view& text) {
  const char first = text.front();
  text.remove_prefix(1);
  return first;
}

// What follows a backslash between double quotes.
char TakeEscape(std::string_view& text) {
  if (text.size() >= 3 && text[0] == 'x' && absl::ascii_isxdigit(text[1]) &&
      absl::ascii_isxdigit(text[2])) {
    uint8_t byte = 0;
    std::from_chars(&text[1], &text[1] + 2, byte, 16);
    text.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const char letter = TakeChar(text);
  const size_t known = std::string_view("nrtba").find(letter);
  return known == std::string_view::npos ? letter : "\n\r\t\b\a"[known];
}

// False unless the quote is closed, and that ends the word.
bool TakeQuoted(std::string_view& text, char quote, std::string& word) {
  while (!text.empty()) {
    const char next = TakeChar(text);
    if (next == quote) return text.empty() || absl::ascii_isspace(text.front());
    const bool escape = next == '\\' && !text.empty() && (quote == '"' || text.front() == quote);
    word += escape ? TakeEscape(text) : next;
  }
  return false;
}

bool SplitWords(std::string_view text, Args& words) {
  bool in_word = false;
  while (!text.empty()) {
    const char next = TakeChar(text);
    if (absl::ascii_isspace(next)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (next != '"' && next != '\'') {
      words.back() += next;
    } else if (!TakeQuoted(text, next, words.back())) {
      return false;
    }
  }
  return true;
}

// A web page can make a browser send a request whose body is Redis commands.
bool LooksLikeHttp(const Args& words) {
  if (IsNamed(words[0], "POST") || IsNamed(words[0], "Host:")) return true;
  return words.size() == 3 && (words[1].starts_with('/') || words[1] == "*") &&
         words[2].starts_with("HTTP/");
}

}  // namespace

Parser::Event Parser::Parse(std::string_view& input) {
  Event event = Event::kNone;
  while (event == Event::kNone && !input.empty()) event = Step(input);
  return event;
}

Parser::Event Parser::Step(std::string_view& input) {
  if (expect_ == Expect::kBytes) {
    TakeBytes(input);
    return Event::kNone;
  }
  if (expect_ != Expect::kCommand && expect_ != Expect::kLength) return TakeTerminator(input);

  const size_t length = std::min(input.find('\n'), input.size());
  if (line_.size() + length > kMaxLineBytes) return Break("too big inline request");
  std::string_view line = input.substr(0, length);
  if (length == input.size()) {
    line_ += std::exchange(input, {});
    return Event::kNone;
  }
  input.remove_prefix(length + 1);

  std::string joined;
  if (!line_.empty()) line = joined = std::exchange(line_, {}).append(line);
  if (expect_ == Expect::kLength) return OnLength(line);
  args_.clear();
  return line.starts_with('*') ? OnCount(line) : OnInline(line);
}

Parser::Event Parser::OnInline(std::string_view line) {
  if (!SplitWords(line, args_)) return Break("unbalanced quotes in request");
  if (args_.empty()) return Event::kNone;
  if (LooksLikeHttp(args_)) return Break("this port speaks the Redis protocol, not HTTP");
  return Event::kCommand;
}

Parser::Event Parser::OnCount(std::string_view line) {
  const std::optional<int64_t> count = NumberIn(line);
  if (!count.has_value() || *count > std::numeric_limits<int32_t>::max()) {
    return Break("invalid multibulk length");
  }
  if (*count <= 0) return Event::kNone;

  expect_ = Expect::kLength;
  args_left_ = *count;
  command_bytes_ = 0;
  skipping_ = false;
  return args_left_ <= kMaxArguments ? Event::kNone : Refuse(CheckRequestSize(0, args_left_ - 1));
}

Parser::Event Parser::OnLength(std::string_view line) {
  if (!line.starts_with('$')) {
    return Break(fmt::format("expected '$', got '{}'", Printable(line.substr(0, 1))));
  }
  const std::optional<int64_t> length = NumberIn(line);
  if (!length.has_value() || *length < 0) return Break("invalid bulk length");

  expect_ = Expect::kBytes;
  bytes_left_ = *length;
  if (bytes_left_ > kMaxSkippedBytes) return Break(MessageOf(CheckValueSize(bytes_left_)));
  if (skipping_) return Event::kNone;

  // The name is no part of the request.
  if (!args_.empty()) command_bytes_ += bytes_left_;
  if (command_bytes_ + bytes_left_ > kMaxKeyBytes || args_left_ > kMaxRequestKeys) {
    if (const absl::Status limit = CheckNextArgument(); !limit.ok()) return Refuse(limit);
  }
  args_.emplace_back().reserve(bytes_left_);
  return Event::kNone;
}

absl::Status Parser::CheckNextArgument() const {
  const Command* command = args_.empty() ? nullptr : CommandNamedBy(args_);
  const Keys keys = command == nullptr ? kNone : command->keys;
  absl::Status limit =
      keys.Include(args_.size()) ? CheckKeySize(bytes_left_) : CheckValueSize(bytes_left_);
  limit.Update(CheckRequestSize(command_bytes_, keys.CountAmong(args_.size() + args_left_)));
  return limit;
}

void Parser::TakeBytes(std::string_view& input) {
  const std::string_view bytes = input.substr(0, bytes_left_);
  if (!skipping_) args_.back() += bytes;
  input.remove_prefix(bytes.size());
  bytes_left_ -= bytes.size();
  if (bytes_left_ == 0) expect_ = Expect::kCarriageReturn;
}

Parser::Event Parser::TakeTerminator(std::string_view& input) {
  const bool last = expect_ == Expect::kLineFeed;
  if (TakeChar(input) != (last ? '\n' : '\r')) return Break("invalid CRLF in request");
  if (!last) {
    expect_ = Expect::kLineFeed;
    return Event::kNone;
  }
  expect_ = --args_left_ > 0 ? Expect::kLength : Expect::kCommand;
  return args_left_ > 0 || skipping_ ? Event::kNone : Event::kCommand;
}

Parser::Event Parser::Refuse(const absl::Status& limit) {
  skipping_ = true;
  args_.clear();
  error_ = fmt::format("ERR {}", MessageOf(limit));
  return Event::kRefused;
}

Parser::Event Parser::Break(std::string_view problem) {
  error_ = fmt::format("ERR Protocol error: {}", problem);
  return Event::kBroken;
}

}  // namespace gyre::redis
