#include "client/transfer/text.h"

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include "base/text.h"

namespace gyre::transfer {
namespace {

bool IsAscii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), absl::ascii_isascii);
}

std::wstring InCapitals(std::string_view text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  std::wstring capitals;
  while (!text.empty()) {
    wchar_t c = static_cast<unsigned char>(text.front());
    std::mbstate_t state{};
    const size_t length = std::mbrtowc(&c, text.data(), text.size(), &state);
    capitals += static_cast<wchar_t>(std::towupper(c));
    text.remove_prefix(length == 0 || length > text.size() ? 1 : length);
  }
  uselocale(before);
  return capitals;
}

}  // namespace

void LineCounter::Pass(std::string_view text) {
  uint64_t line = line_;
  char last = last_;
  for (const char c : text) {
    if (c == '\r' || (c == '\n' && last != '\r')) ++line;
    last = c;
  }
  line_ = line;
  last_ = last;
}

std::string_view FirstLine(std::string_view text) {
  return text.substr(0, std::find_if(text.begin(), text.end(), IsLineEnd) - text.begin() + 1);
}

absl::Status BadLine(uint64_t line, std::string_view cause) {
  return absl::InvalidArgumentError(fmt::format("line {}: {}", line, cause));
}

std::string_view Trimmed(std::string_view text) {
  return FromAbsl(absl::StripAsciiWhitespace(ToAbsl(text)));
}

bool SameName(std::string_view a, std::string_view b) {
  a = Trimmed(a);
  b = Trimmed(b);
  if (IsAscii(a) || IsAscii(b)) return absl::EqualsIgnoreCase(ToAbsl(a), ToAbsl(b));
  return InCapitals(a) == InCapitals(b);
}

std::string Quoted(std::string_view text) { return fmt::format("\"{}\"", Printable(text)); }

}  // namespace gyre::transfer
