#include "client/transfer/redis_url.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include "base/text.h"

namespace gyre::transfer {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string PercentDecoded(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && i + 2 < text.size() && absl::ascii_isxdigit(text[i + 1]) &&
        absl::ascii_isxdigit(text[i + 2])) {
      bytes += absl::HexStringToBytes(ToAbsl(text.substr(i + 1, 2)));
      i += 2;
    } else {
      bytes += text[i];
    }
  }
  return bytes;
}

// Cuts off the last `mark` and returns what follows it.
std::optional<std::string_view> CutSuffix(std::string_view& text, char mark) {
  const size_t at = text.rfind(mark);
  if (at == kNone) return std::nullopt;
  const std::string_view suffix = text.substr(at + 1);
  text = text.substr(0, at);
  return suffix;
}

}  // namespace

std::string RedisUrl::Address() const {
  const std::string shown = Printable(host);
  return host.find(':') == kNone ? fmt::format("{}:{}", shown, port)
                                 : fmt::format("[{}]:{}", shown, port);
}

bool IsUrl(std::string_view text) {
  const size_t end = text.find("://");
  const auto in_scheme = [](char c) { return absl::ascii_isalnum(c) || c == '+' || c == '-'; };
  if (end != kNone && std::all_of(text.begin(), text.begin() + end, in_scheme)) return true;
  // A mistyped one must not be shown as a file's name, with its password.
  return absl::StartsWithIgnoreCase(ToAbsl(text), "redis") && text.find(':') != kNone &&
         text.rfind('@') != kNone;
}

absl::StatusOr<RedisUrl> ParseRedisUrl(std::string_view text) {
  constexpr std::string_view kScheme = "redis://";
  if (!absl::StartsWithIgnoreCase(ToAbsl(text), ToAbsl(kScheme))) {
    return absl::InvalidArgumentError(
        "only a redis:// URL can be imported. Reach a server that needs TLS through a tunnel, and "
        "pipe anything else into: gyre import -");
  }
  text.remove_prefix(kScheme.size());

  RedisUrl url;
  if (const std::optional<std::string_view> place = CutSuffix(text, '@')) {
    const size_t colon = text.find(':');
    url.user = PercentDecoded(text.substr(0, colon));
    if (colon != kNone) url.password = PercentDecoded(text.substr(colon + 1));
    text = *place;
  }
  const std::string_view database = CutSuffix(text, '/').value_or("");
  url.database = database.empty() ? 0 : ParseInteger(database).value_or(-1);
  const std::optional<std::string_view> digits =
      text.ends_with(']') ? std::nullopt : CutSuffix(text, ':');
  const int64_t port = digits ? ParseInteger(*digits).value_or(0) : url.port;
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  url.host = bracketed ? text.substr(1, text.size() - 2) : text;

  if (url.host.empty() || url.host.find_first_of(bracketed ? "/?# " : "/?# :[]") != kNone ||
      port < 1 || port > 65535 || url.database < 0) {
    return absl::InvalidArgumentError(
        "the URL is malformed. Write redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]");
  }
  url.port = static_cast<int>(port);
  return url;
}

}  // namespace gyre::transfer
