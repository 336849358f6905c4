#include "client/cli/transfer.h"

#include <atomic>
#include <csignal>
#include <deque>
#include <tuple>

#include <fmt/core.h>
#include <unistd.h>

#include "client/transfer/json_writer.h"

namespace gyre::cli {
namespace {

constexpr Duration kRedrawInterval = 100ms;

struct LastWords {
  Exit exit;
  std::string text;
  std::string draft;
};

std::atomic<const LastWords*> last_words;

void Interrupted(int /*signal*/) {
  const LastWords& words = *last_words;
  if (!words.draft.empty()) unlink(words.draft.c_str());
  std::ignore = write(STDERR_FILENO, words.text.data(), words.text.size());
  _exit(static_cast<int>(words.exit));
}

}  // namespace

std::string Stopped(std::string_view cause, std::string_view aftermath) {
  return fmt::format("{}{}\n{}", cause, cause.ends_with('.') ? "" : ".", aftermath);
}

void OnInterrupt(Exit exit, std::string_view error, const std::string& draft) {
  // Never freed, since a handler may be reading any of them on another thread.
  static auto* const all = new std::deque<LastWords>();
  const char* erase_bar = IsTerminal(stderr) ? "\r\033[K" : "";
  all->push_back({exit, fmt::format("{}error: {}\n", erase_bar, Escaped(error)), draft});
  last_words = &all->back();

  std::signal(SIGINT, Interrupted);
  std::signal(SIGTERM, Interrupted);
  // Under nohup it stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) std::signal(SIGHUP, Interrupted);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

KeyProgress::KeyProgress(std::string_view label, bool visible)
    : label_(label),
      visible_(visible && IsTerminal(stderr)),
      start_(std::chrono::steady_clock::now()),
      next_(start_) {}

void KeyProgress::Add(uint64_t keys, std::optional<double> fraction) {
  keys_ += keys;
  if (!visible_) return;
  const Instant now = std::chrono::steady_clock::now();
  if (now < next_) return;
  next_ = now + kRedrawInterval;
  bar_.Show(label_, fraction,
            fmt::format("{}  {}", Count(keys_, "key"), FormatDuration(now - start_)));
}

absl::Status WriteItems(std::span<const Item> items, transfer::Output& output) {
  std::string text;
  transfer::AppendJsonLines(items, text);
  if (output.is_terminal()) text = Escaped(text);
  return output.Write(text);
}

}  // namespace gyre::cli
