#include "base/text.h"

#include <array>
#include <charconv>
#include <cmath>

#include <absl/strings/escaping.h>
#include <fmt/core.h>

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

}  // namespace gyre
