#pragma once

// How arguments become values. For main.cc alone, since CLI11 is slow to compile.

#include <charconv>
#include <chrono>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>
#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/text.h"

namespace gyre::cli {

// CLI11 reads "++", "%%" and "[a,b]" as syntax, may drop "", and heeds "--" only in places, but any
// text is a good key. So such an argument goes through it behind a byte that none can contain.
inline constexpr char kShield = '\0';

// In reverse, as CLI11 wants them.
inline std::vector<std::string> Shielded(std::span<char*> arguments) {
  std::vector<std::string> shielded;
  bool literal = false;
  for (const std::string argument : arguments) {
    if (argument == "--" && !std::exchange(literal, true)) continue;
    const bool special = literal || argument.empty() || argument == "++" || argument == "%%" ||
                         argument.starts_with('[');
    shielded.push_back(special ? kShield + argument : argument);
  }
  return {shielded.rbegin(), shielded.rend()};
}

inline std::string Unshielded(std::string argument) {
  std::erase(argument, kShield);
  return argument;
}

// Numbers are parsed here because CLI11 reads "010" as octal, and clamps what does not fit.
template <typename T>
T ParseNumber(const std::string& name, const std::string& text, T least, T most) {
  T number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc() && stop == end && number >= least && number <= most) return number;
  throw CLI::ValidationError(
      name, fmt::format("\"{}\" is not {} from {} to {}", Printable(text),
                        std::integral<T> ? "an integer" : "a number", least, most));
}

using Setter = std::function<void(const std::string&)>;

inline CLI::Option* Add(CLI::App* command, const std::string& name, const std::string& help,
                        Setter set) {
  return command->add_option_function<std::string>(
      name, [set = std::move(set)](const std::string& text) { set(Unshielded(text)); }, help);
}

CLI::Option* AddText(CLI::App* command, const std::string& name, const std::string& help,
                     auto& to) {
  return Add(command, name, help, [&to](const std::string& text) { to = text; });
}

template <typename T>
CLI::Option* AddNumber(CLI::App* command, const std::string& name, const std::string& help,
                       auto& to, T least, T most = std::numeric_limits<T>::max()) {
  const auto set = [=, &to](const std::string& text) { to = ParseNumber(name, text, least, most); };
  return Add(command, name, help, set)->type_name("N");
}

inline std::chrono::milliseconds ParseDuration(const std::string& name, const std::string& text) {
  absl::Duration duration;
  if (absl::ParseDuration(text, &duration) && duration >= absl::Milliseconds(1) &&
      duration <= absl::Hours(1'000'000)) {
    return absl::ToChronoMilliseconds(duration);
  }
  throw CLI::ValidationError(
      name, fmt::format("\"{}\" is not a duration such as 500ms, 30s or 2m", Printable(text)));
}

CLI::Option* AddDuration(CLI::App* command, const std::string& name, const std::string& help,
                         auto& to) {
  const auto set = [name, &to](const std::string& text) { to = ParseDuration(name, text); };
  return Add(command, name, help, set)->type_name("TIME");
}

}  // namespace gyre::cli
