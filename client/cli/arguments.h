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
#include "client/transfer/options.h"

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

inline transfer::Format ParseFormat(const std::string& text) {
  if (text == "csv") return transfer::Format::kCsv;
  if (text == "tsv") return transfer::Format::kTsv;
  if (text == "jsonl") return transfer::Format::kJsonLines;
  if (text == "json") return transfer::Format::kJson;
  throw CLI::ValidationError("--format",
                             fmt::format("\"{}\" is not csv, tsv, jsonl or json", Printable(text)));
}

inline char ParseSeparator(const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() == 1 && text.find_first_of("\"\r\n") == std::string::npos) return text[0];
  throw CLI::ValidationError(
      "--separator",
      fmt::format("\"{}\" is not tab, or one ASCII character other than a quote", Printable(text)));
}

inline void AddFileOptions(CLI::App* command, transfer::FileOptions& file) {
  AddText(command, "--key-column", "A name, or a number from 1; default the first", file.key_column)
      ->type_name("C");
  AddText(command, "--value-column", "Default all others, as a hash if there are several",
          file.value_column)
      ->type_name("C");
  CLI::Option* header = command->add_flag_callback(
      "--header", [&] { file.header = true; }, "The first row names the columns");
  command->add_flag_callback(
             "--no-header", [&] { file.header = false; }, "The first row is data")
      ->excludes(header);
  Add(command, "--format", "csv, tsv, jsonl or json; default from the name and the text",
      [&](const std::string& text) { file.format = ParseFormat(text); })
      ->type_name("F");
  Add(command, "--separator", "One character, or tab; default from the text",
      [&](const std::string& text) { file.separator = ParseSeparator(text); })
      ->type_name("S");
  AddNumber<uint64_t>(command, "--skip-lines", "The table begins after these", file.skip_lines, 0,
                      10'000);
  command->add_flag_callback(
      "--no-quotes", [&] { file.quotes = false; }, "A quote is a character like any other");
  AddText(command, "--encoding", "Such as windows-1252; default UTF-8", file.encoding)
      ->type_name("E");
}

}  // namespace gyre::cli
