#include "base/text.h"

#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "base/units.h"

namespace gyre {

std::string Printable(std::string_view bytes) {
  constexpr size_t kShown = 128;
  return absl::CHexEscape(ToAbsl(bytes.substr(0, kShown))) + (bytes.size() > kShown ? "..." : "");
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  while (amount >= 1024) {
    amount /= 1024;
    ++unit;
  }
  return fmt::format("{:.{}f} {}", amount, amount == std::floor(amount) ? 0 : 1, kUnits[unit]);
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || stop != text.end()) return std::nullopt;
  if (text.starts_with("-0") || (text.starts_with('0') && text.size() > 1)) return std::nullopt;
  return number;
}

std::optional<long double> ParseFloat(std::string_view text) {
  constexpr size_t kLongestFloat = 5 * kKiB;
  if (text.empty() || text.size() >= kLongestFloat || absl::ascii_isspace(text.front())) {
    return std::nullopt;
  }
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const long double number = std::strtold(terminated.c_str(), &end);
  const bool lost = errno == ERANGE && (number == 0 || std::isinf(number));
  if (end != terminated.c_str() + text.size() || lost || std::isnan(number)) return std::nullopt;
  return number;
}

}  // namespace gyre
