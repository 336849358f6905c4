#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace gyre::transfer {

struct RedisUrl {
  std::string host;
  int port = 6379;
  int64_t database = 0;
  std::string user;
  std::optional<std::string> password;

  // HOST:PORT, which is all of it that may be shown.
  std::string Address() const;
};

// Whether it begins with any scheme, and so is not meant as a file's name.
bool IsUrl(std::string_view text);

// redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]. An error never quotes the text.
absl::StatusOr<RedisUrl> ParseRedisUrl(std::string_view text);

}  // namespace gyre::transfer
