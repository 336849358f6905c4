#include "tests/sim/harness/world.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <functional>

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include "base/check.h"
#include "base/text.h"

namespace gyre::sim {
namespace {

std::string_view last_words;

void SayLastWords() { std::ignore = write(STDERR_FILENO, last_words.data(), last_words.size()); }

void OnFatalSignal(int number) {
  SayLastWords();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void CatchCrashes() {
  std::signal(SIGABRT, OnFatalSignal);
  std::signal(SIGTERM, OnFatalSignal);  // As from a timeout, when a seed never ends.
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_set_death_callback(SayLastWords);
#else
  std::signal(SIGSEGV, OnFatalSignal);
#endif
}

uint64_t NumberFromEnvironment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  if (text == nullptr) return otherwise;
  if (const auto number = ParseInteger(text); number && *number >= 0) return *number;
  fmt::print(stderr, "{} must be a number from 0 up, not \"{}\"\n", name, Printable(text));
  std::exit(2);
}

std::string ReplayAdvice(uint64_t seed) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return fmt::format(
      "Replay with: GYRE_SEED={} GYRE_SEEDS=1 GYRE_TRACE=1 sim_tests --gtest_filter={}.{}\n", seed,
      test.test_suite_name(), test.name());
}

}  // namespace

uint64_t FirstSeed() { return NumberFromEnvironment("GYRE_SEED", 1); }
uint64_t SeedCount(uint64_t usual) { return NumberFromEnvironment("GYRE_SEEDS", usual); }

World::World(uint64_t seed)
    : random_(seed),
      tracing_(NumberFromEnvironment("GYRE_TRACE", 0) != 0),
      replay_advice_(ReplayAdvice(seed)) {
  last_words = replay_advice_;
  CatchCrashes();
  spdlog::set_pattern("             log: %v");
  spdlog::set_level(tracing_ ? spdlog::level::debug : spdlog::level::off);
}

World::~World() { last_words = ""; }

void World::After(Duration delay, absl::AnyInvocable<void()> event) {
  GYRE_CHECK(delay >= Duration{});
  if (free_slots_.empty()) {
    free_slots_.push_back(actions_.size());
    actions_.emplace_back();
  }
  actions_[free_slots_.back()] = std::move(event);
  events_.push_back({now_ + delay, ++last_order_, free_slots_.back()});
  free_slots_.pop_back();
  std::push_heap(events_.begin(), events_.end(), std::greater());
}

bool World::Step(Duration limit) {
  if (events_.empty() || events_.front().time > limit) {
    now_ = std::max(now_, limit);
    return false;
  }
  std::pop_heap(events_.begin(), events_.end(), std::greater());
  const Event event = events_.back();
  events_.pop_back();
  now_ = event.time;
  fingerprint_ = fingerprint_ * 1'000'003 + now_.count();

  absl::AnyInvocable<void()> action = std::move(actions_[event.slot]);
  free_slots_.push_back(event.slot);
  action();
  return true;
}

void World::Count(std::string_view what, uint64_t times) {
  auto found = tally_.find(what);
  if (found == tally_.end()) found = tally_.emplace(what, 0).first;
  found->second += times;
}

uint64_t World::count(std::string_view what) const {
  const auto found = tally_.find(what);
  return found == tally_.end() ? 0 : found->second;
}

void World::Fail(std::string_view why) {
  if (std::exchange(failed_, true)) return;
  ADD_FAILURE() << fmt::format("At {:.6f} s: {}\n", now_ / 1.0s, why) << replay_advice_;
}

void World::Print(std::string_view line) const {
  fmt::print("{:12.6f} {}\n", now_ / 1.0s, line);
  std::fflush(stdout);
}

}  // namespace gyre::sim
