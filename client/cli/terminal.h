#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "base/units.h"

namespace gyre::cli {

enum class Exit {
  kDone = 0,
  kNo = 1,  // Not found, condition failed, unhealthy, replicas differ, unsafe to stop.
  kUsage = 2,
  kNotApplied = 3,
  kUnknown = 4,
};

bool IsTerminal(std::FILE* stream);

// Writes the bytes as they are, at once.
void Write(std::FILE* stream, std::string_view bytes);

// Keeps UTF-8 text, tabs and newlines, and writes as \xNN whatever a terminal could obey or hide.
std::string Escaped(std::string_view bytes);

// Writes the escaped line and a newline, at once.
void Say(std::FILE* stream, std::string_view line);
inline void Say(std::string_view line) { Say(stdout, line); }

// The same, with the line's first word or words, up to a colon, in green or red on a terminal.
void SayVerdict(bool good, std::string_view line);

// Reports the error. The first form chooses kUnknown for Unknown, and otherwise kNotApplied.
Exit Fail(const absl::Status& status);
Exit Fail(Exit exit, std::string_view message);

// Asks on the terminal. Anything but yes is no.
bool Confirm(std::string_view question);

// "1 node", "2 nodes".
std::string Count(uint64_t count, std::string_view noun);
// "33.3%".
std::string Percent(double fraction);
// "12s", "1m22s", "3h05m".
std::string FormatDuration(Duration duration);

// Aligned columns on a terminal, and tab-separated ones elsewhere. Cells must be printable ASCII.
class Table {
 public:
  // Columns after the first `left_aligned` are aligned to the right.
  Table(std::vector<std::string> header, size_t left_aligned);

  void Add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  void Print(std::FILE* stream) const;

 private:
  std::vector<std::vector<std::string>> rows_;
  size_t left_aligned_;
};

// A bar on standard error, redrawn in place and erased at the end. Without a terminal, a plain line
// every few seconds, so that a log shows life.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  // Where the total is unknown, there is only the text.
  void Show(std::string_view label, std::optional<double> fraction, std::string_view detail);
  void Erase();

 private:
  Instant next_line_;
  bool drawn_ = false;
};

}  // namespace gyre::cli
