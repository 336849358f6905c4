// Reading the kinds of argument that several commands take, and refusing them in Redis's words.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>
#include <fmt/core.h>

#include "server/redis/command.h"
#include "server/redis/glob.h"

namespace gyre::redis {

template <typename... Parts>
absl::Status Error(fmt::format_string<Parts...> text, Parts&&... parts) {
  return absl::InvalidArgumentError(fmt::format(text, std::forward<Parts>(parts)...));
}

absl::Status SyntaxError();
absl::Status NotAnInteger();
absl::Status WrongArity(std::string_view command);

bool IsNamed(std::string_view argument, std::string_view name);  // In any case.

size_t BytesHeldBy(const Args& args);

// OK for database 0, which is the only one.
absl::Status CheckDatabase(std::string_view number);

struct TimeUnit {
  int64_t milliseconds;
  bool from_now;
};
inline constexpr TimeUnit kSeconds = {1000, true};
inline constexpr TimeUnit kMilliseconds = {1, true};
inline constexpr TimeUnit kUnixSeconds = {1000, false};
inline constexpr TimeUnit kUnixMilliseconds = {1, false};

enum class Times { kAny, kPositive };
absl::Status ParseExpiry(std::string_view command, std::string_view time, TimeUnit unit,
                         Times allowed, v1::Expiry& expiry);

std::string_view NameOf(v1::Type type);

absl::StatusOr<uint64_t> ParseCursor(std::string_view text);

// What follows the cursor of SCAN or HSCAN.
struct ScanOptions {
  static absl::StatusOr<ScanOptions> Parse(std::span<const std::string> args, bool takes_type);

  Glob match;
  uint64_t count = 10;
  std::optional<std::string> type;
};

}  // namespace gyre::redis
