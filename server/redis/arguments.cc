#include "server/redis/arguments.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <limits>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "base/units.h"

namespace gyre::redis {

absl::Status SyntaxError() { return Error("ERR syntax error"); }

absl::Status NotAnInteger() { return Error("ERR value is not an integer or out of range"); }

absl::Status WrongArity(std::string_view command) {
  return Error("ERR wrong number of arguments for '{}' command",
               absl::AsciiStrToLower(ToAbsl(command)));
}

bool IsNamed(std::string_view argument, std::string_view name) {
  return std::ranges::equal(argument, name, {}, absl::ascii_tolower, absl::ascii_tolower);
}

size_t BytesHeldBy(const Args& args) {
  size_t bytes = 0;
  for (const std::string& argument : args) bytes += sizeof(std::string) + argument.size();
  return bytes;
}

absl::Status CheckDatabase(std::string_view number) {
  const std::optional<int64_t> database = ParseInteger(number);
  if (!database.has_value()) return NotAnInteger();
  if (*database == 0) return absl::OkStatus();
  return Error("ERR DB index is out of range: other databases than 0 are not supported");
}

absl::Status ParseExpiry(std::string_view command, std::string_view time, TimeUnit unit,
                         Times allowed, v1::Expiry& expiry) {
  const std::optional<int64_t> number = ParseInteger(time);
  if (!number.has_value()) return NotAnInteger();

  // The leader sets the deadline. This clock only tells whether it could be written down.
  const int64_t now = unit.from_now ? std::chrono::system_clock::now().time_since_epoch() / 1ms : 0;
  int64_t milliseconds = 0;
  if ((allowed == Times::kPositive && *number <= 0) ||
      __builtin_mul_overflow(*number, unit.milliseconds, &milliseconds) ||
      milliseconds > std::numeric_limits<int64_t>::max() - now) {
    return Error("ERR invalid expire time in '{}' command", absl::AsciiStrToLower(ToAbsl(command)));
  }
  unit.from_now ? expiry.set_ttl_ms(milliseconds) : expiry.set_at_ms(milliseconds);
  return absl::OkStatus();
}

std::string_view NameOf(v1::Type type) { return type == v1::HASH ? "hash" : "string"; }

absl::StatusOr<uint64_t> ParseCursor(std::string_view text) {
  uint64_t cursor = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), cursor);
  if (error != std::errc() || stop != text.end()) return Error("ERR invalid cursor");
  return cursor;
}

absl::StatusOr<ScanOptions> ScanOptions::Parse(std::span<const std::string> args, bool takes_type) {
  ScanOptions options;
  std::string_view pattern = "*";
  for (; args.size() >= 2; args = args.subspan(2)) {
    if (IsNamed(args[0], "MATCH")) {
      pattern = args[1];
    } else if (IsNamed(args[0], "TYPE") && takes_type) {
      options.type = args[1];
    } else if (IsNamed(args[0], "COUNT")) {
      const std::optional<int64_t> count = ParseInteger(args[1]);
      if (!count.has_value()) return NotAnInteger();
      if (*count < 1) return SyntaxError();
      options.count = *count;
    } else {
      return SyntaxError();
    }
  }
  if (!args.empty()) return SyntaxError();

  absl::StatusOr<Glob> match = Glob::Compile(pattern);
  if (!match.ok()) return match.status();
  options.match = *std::move(match);
  return options;
}

}  // namespace gyre::redis
