#include "client/cli/terminal.h"

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <cwctype>
#include <iostream>

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

namespace gyre::cli {
namespace {

constexpr Duration kPlainProgressInterval = 5s;

// These reorder the text around them.
bool IsBidiControl(wchar_t c) {
  return (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

// The length of the character in front, if it is harmless, or 0.
size_t HarmlessPrefix(std::string_view bytes) {
  if (bytes.front() == '\n' || bytes.front() == '\t') return 1;
  wchar_t c = 0;
  std::mbstate_t state{};
  const size_t length = std::mbrtowc(&c, bytes.data(), bytes.size(), &state);
  return length <= bytes.size() && std::iswprint(c) != 0 && !IsBidiControl(c) ? length : 0;
}

std::string Coloured(std::FILE* stream, bool good, std::string_view line) {
  std::string text = Escaped(line);
  if (!IsTerminal(stream) || std::getenv("NO_COLOR") != nullptr) return text;
  text.insert(std::min(text.find(':'), text.size()), "\033[0m");
  return (good ? "\033[1;32m" : "\033[1;31m") + text;
}

size_t WidthOfStandardError() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

bool IsTerminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

void Write(std::FILE* stream, std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), stream);
  std::fflush(stream);
}

std::string Escaped(std::string_view bytes) {
  // Without this locale, only ASCII passes.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  std::string text;
  while (!bytes.empty()) {
    const size_t length = HarmlessPrefix(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes.front()));
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  uselocale(before);
  return text;
}

void Say(std::FILE* stream, std::string_view line) { Write(stream, Escaped(line) + '\n'); }

void SayVerdict(bool good, std::string_view line) {
  Write(stdout, Coloured(stdout, good, line) + '\n');
}

Exit Fail(const absl::Status& status) {
  return Fail(absl::IsUnknown(status) ? Exit::kUnknown : Exit::kNotApplied, MessageOf(status));
}

Exit Fail(Exit exit, std::string_view message) {
  std::string text = fmt::format("error: {}", message);
  // The remedy, which is the second sentence, gets a line of its own.
  if (const size_t stop = text.find(". "); stop != std::string::npos) {
    if (absl::ascii_isupper(text[stop + 2])) text[stop + 1] = '\n';
  }
  Write(stderr, Coloured(stderr, false, text) + '\n');
  return exit;
}

bool Confirm(std::string_view question) {
  Write(stderr, fmt::format("{} [y/N] ", question));
  std::string answer;
  if (!std::getline(std::cin, answer)) Write(stderr, "\n");
  answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
  return answer == "y" || answer == "yes";
}

std::string Count(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Percent(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

std::string FormatDuration(Duration duration) {
  const int64_t seconds = std::chrono::ceil<std::chrono::seconds>(duration).count();
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

Table::Table(std::vector<std::string> header, size_t left_aligned)
    : rows_{std::move(header)}, left_aligned_(left_aligned) {}

void Table::Print(std::FILE* stream) const {
  const bool aligned = IsTerminal(stream);
  std::vector<size_t> widths(rows_.front().size());
  for (const auto& row : rows_) {
    for (size_t i = 0; aligned && i < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (i > 0) line += aligned ? "  " : "\t";
      line += i < left_aligned_ ? fmt::format("{:<{}}", row[i], widths[i])
                                : fmt::format("{:>{}}", row[i], widths[i]);
    }
    absl::StripTrailingAsciiWhitespace(&line);
    Say(stream, line);
  }
}

ProgressBar::ProgressBar()
    : next_line_(std::chrono::steady_clock::now() + kPlainProgressInterval) {}

void ProgressBar::Show(std::string_view label, std::optional<double> fraction,
                       std::string_view detail) {
  if (!IsTerminal(stderr)) {
    const Instant now = std::chrono::steady_clock::now();
    if (now < next_line_) return;
    next_line_ = now + kPlainProgressInterval;
    return Say(stderr,
               fmt::format("{}  {}{}", label, fraction ? Percent(*fraction) + "  " : "", detail));
  }
  // A line that wraps cannot be redrawn, so the bar gives way first, and then the end is cut.
  const size_t width = WidthOfStandardError() - 1;
  const size_t cells = label.size() + detail.size() + 26 <= width ? 20 : 10;
  const auto filled = static_cast<size_t>(std::clamp(fraction.value_or(0), 0.0, 1.0) * cells);
  const std::string line =
      fraction ? fmt::format("{}  [{:.<{}}]  {}", label, std::string(filled, '#'), cells, detail)
               : fmt::format("{}  {}", label, detail);
  Write(stderr, fmt::format("\r{}\033[K", Escaped(line.substr(0, width))));
  drawn_ = true;
}

void ProgressBar::Erase() {
  if (drawn_) Write(stderr, "\r\033[K");
  drawn_ = false;
}

}  // namespace gyre::cli
