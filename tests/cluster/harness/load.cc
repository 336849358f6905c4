#include "tests/cluster/harness/load.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "tests/checker/checker.h"
#include "tests/cluster/harness/perform.h"

namespace gyre::harness {
namespace {

using checker::Kind;
using checker::Operation;

constexpr Duration kLongestRun = 15min;
constexpr size_t kMostRequestsPerCaller = 1'000'000;

int64_t Ticks(Instant instant) { return instant.time_since_epoch().count(); }

struct Record {
  Operation operation;
  std::string error;
  bool excused = false;
};

template <typename Door>
Record Timed(Door& door, Operation operation) {
  Record record = {.operation = std::move(operation)};
  record.operation.start = Ticks(Now());
  record.error = Perform(door, record.operation);
  record.operation.end = Ticks(Now());
  return record;
}

std::vector<Record> ReadAll(Client& client, const Words& keys) {
  constexpr size_t kReaders = 32;
  std::vector<Record> records(keys.size());
  std::vector<std::jthread> readers;
  readers.reserve(kReaders);
  for (size_t first = 0; first < kReaders; ++first) {
    readers.emplace_back([&, first] {
      for (size_t i = first; i < keys.size(); i += kReaders) {
        records[i] = Timed(client, {.client = -1, .key = keys[i]});
        if (!records[i].error.empty()) return;
      }
    });
  }
  readers.clear();
  return records;
}

}  // namespace

class Load::Caller {
 public:
  // Uses the SDK if `redis_door` is empty.
  Caller(Load& load, int id, std::string redis_door)
      : load_(load),
        id_(id),
        redis_door_(std::move(redis_door)),
        random_(id),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  const std::string& redis_door() const { return redis_door_; }
  size_t answers() const { return answers_; }
  bool excused() const { return period_ % 2 == 1; }
  void ToggleExcused() { ++period_; }

  void RequestStop() { thread_.request_stop(); }
  void Join() {
    if (thread_.joinable()) thread_.join();
  }
  // Once joined.
  const std::deque<Record>& records() const { return records_; }

 private:
  void Run(const std::stop_token& stop) {
    const Instant end = Now() + kLongestRun;
    Instant next = Now();
    while (!stop.stop_requested() && next < end && records_.size() < kMostRequestsPerCaller) {
      const bool answered = MakeRequest();
      // Time lost to a slow request is not made up for, so that a stall shows in the throughput.
      next = std::max(next + (answered ? load_.pace_.load() : 50ms), Now());
      std::this_thread::sleep_until(next);
    }
  }

  bool MakeRequest() {
    const int period = period_;
    Record record =
        redis_door_.empty() ? Timed(load_.client_, Choose()) : Timed(Redis(period), Choose());
    record.excused = period % 2 == 1 || period != period_;
    const bool answered = record.error.empty();
    if (answered) ++answers_;
    if (const uint64_t revision = record.operation.result.revision; revision != 0) {
      last_seen_ = {record.operation.key, revision};
    }
    records_.push_back(std::move(record));
    return answered;
  }

  RedisClient& Redis(int period) {
    // A connection from an earlier period may lead to a process that is gone.
    if (!redis_.has_value() || !redis_->open() || connected_in_ != period) {
      redis_.emplace(redis_door_);
      connected_in_ = period;
    }
    return *redis_;
  }

  Operation Choose() {
    const std::string unique = fmt::format("{}-{}", id_, records_.size());
    const int shared = static_cast<int>(random_() % load_.options_.shared_keys);
    const int dice = static_cast<int>(random_() % 100);
    Operation operation = {.client = id_};

    if (dice < 15) return {id_, Kind::kPut, "once:" + unique, unique};
    if (shared % 4 == 0) {
      operation.key = fmt::format("counter:{}", shared);
      if (dice < 40) return operation;
      operation.kind = Kind::kIncrement;
      operation.amount = 1;
      return operation;
    }

    operation.key = fmt::format("register:{}", shared);
    if (dice < 55) return operation;
    if (dice < 65) return {id_, Kind::kDelete, operation.key};
    operation.kind = Kind::kPut;
    operation.value = unique;
    if (!redis_door_.empty() || dice < 85) return operation;
    if (dice < 95 && last_seen_.first.starts_with("register:")) {
      std::tie(operation.key, operation.if_revision) = last_seen_;
    } else {
      operation.if_absent = true;
    }
    return operation;
  }

  Load& load_;
  const int id_;
  const std::string redis_door_;
  std::atomic<int> period_ = 0;  // Odd while excused.
  std::atomic<size_t> answers_ = 0;

  std::mt19937 random_;
  std::optional<RedisClient> redis_;
  int connected_in_ = 0;
  std::pair<std::string, Revision> last_seen_;
  std::deque<Record> records_;
  std::jthread thread_;
};

Load::Load(LoadOptions options)
    : options_(std::move(options)),
      client_(Client::Connect({.endpoints = options_.endpoints, .timeout = kPatience}).value()),
      pace_(options_.pace) {
  const auto add = [&](int count, const std::string& redis_door) {
    for (int i = 0; i < count; ++i) {
      callers_.push_back(std::make_unique<Caller>(*this, callers_.size(), redis_door));
    }
  };
  add(options_.sdk_callers, "");
  for (const std::string& door : options_.redis_doors) add(options_.callers_per_redis_door, door);
}

Load::~Load() { Stop(); }

void Load::Excuse(std::string_view redis_door) { SetExcused(redis_door, true); }
void Load::Expect(std::string_view redis_door) { SetExcused(redis_door, false); }

void Load::SetExcused(std::string_view redis_door, bool excused) {
  for (const auto& caller : callers_) {
    if (caller->redis_door() == redis_door && caller->excused() != excused) caller->ToggleExcused();
  }
}

size_t Load::answers() const {
  size_t sum = 0;
  for (const auto& caller : callers_) sum += caller->answers();
  return sum;
}

bool Load::AwaitProgress() {
  constexpr size_t kAnswers = 30;
  std::map<const Caller*, size_t> goals;
  for (const auto& caller : callers_) {
    if (!caller->excused()) goals[caller.get()] = caller->answers() + kAnswers;
  }
  return Eventually([&] {
    return std::ranges::all_of(goals,
                               [](auto goal) { return goal.first->answers() >= goal.second; });
  });
}

void Load::Stop() {
  for (const auto& caller : callers_) caller->RequestStop();
  for (const auto& caller : callers_) caller->Join();
}

absl::Status Load::Finish() {
  Stop();
  checker::History history;
  std::set<std::string> keys;
  for (const auto& caller : callers_) {
    for (const Record& record : caller->records()) {
      history.push_back(record.operation);
      keys.insert(record.operation.key);
    }
  }
  for (Record& read : ReadAll(client_, {keys.begin(), keys.end()})) {
    if (!read.error.empty()) return absl::UnavailableError("a final read failed: " + read.error);
    history.push_back(std::move(read.operation));
  }
  return checker::CheckLinearizable(history);
}

Tally Load::Count(Instant from, Instant to) const {
  Tally tally;
  for (const auto& caller : callers_) {
    for (const auto& [operation, error, excused] : caller->records()) {
      if (excused || operation.end < Ticks(from) || operation.start > Ticks(to)) continue;
      tally.longest_wait = std::max(tally.longest_wait, Duration(operation.end - operation.start));
      if (error.empty()) {
        ++tally.answered;
      } else {
        tally.failures.push_back(fmt::format("{}: {}", checker::Describe(operation), error));
      }
    }
  }
  return tally;
}

}  // namespace gyre::harness
