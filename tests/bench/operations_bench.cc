// Times what an operator lives through, on real processes, and prints a Markdown table. Build it
// with the soak preset, and run it on a quiet machine with TMPDIR on the disk to be measured.

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>

#include <fmt/format.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/cluster/harness/admin.h"
#include "tests/cluster/harness/cluster.h"
#include "tests/cluster/harness/dataset.h"
#include "tests/cluster/harness/load.h"

namespace gyre::harness {
namespace {

using std::this_thread::sleep_for;

// A figure means nothing unless the cluster did its job.
void Require(bool condition, std::string_view what) {
  if (!condition) throw std::runtime_error(fmt::format("this did not come true: {}", what));
}

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

void Change(const Cluster& cluster, const Words& command) {
  const Output output = Process(cluster.CliCommand(command + Words{"--yes"})).Wait(15min);
  if (output.status != 0) throw std::runtime_error(output.err);
}

void Settle(const Cluster& cluster, int members) {
  Require(cluster.AwaitSettled(members), "the cluster settles");
}

double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

void Row(std::string_view what, std::string_view figure, std::string_view target = "") {
  fmt::print("| {} | {} | {} |\n", what, figure, target);
  std::fflush(stdout);
}

std::string Waits(const Tally& tally) {
  for (size_t i = 0; i < std::min<size_t>(tally.failures.size(), 3); ++i) {
    fmt::print(stderr, "{}\n", tally.failures[i]);
  }
  return fmt::format("{:.0f} ms; {} of {} failed", 1000 * Seconds(tally.longest_wait),
                     tally.failures.size(), tally.answered + tally.failures.size());
}

// A line of /proc/PID/status, such as "VmRSS".
size_t MemoryOf(Node& node, const std::string& name) {
  const std::string status = node.process().Proc("status");
  return std::stoull(status.substr(status.find(name + ":") + name.size() + 1)) * kKiB;
}

double CpuSecondsOf(Node& node) {
  constexpr int kFieldsBeforeUserTime = 13;
  std::istringstream fields(node.process().Proc("stat"));
  std::string skipped;
  for (int i = 0; i < kFieldsBeforeUserTime; ++i) fields >> skipped;
  double user = 0;
  double system = 0;
  fields >> user >> system;
  return (user + system) / sysconf(_SC_CLK_TCK);
}

// 20 callers share an SDK client, and 10 call on each founder's Redis door.
constexpr int kCallers = 50;

LoadOptions FiftyCallers(Cluster& cluster, Duration pace) {
  LoadOptions options = {.endpoints = cluster.endpoints(),
                         .sdk_callers = 20,
                         .callers_per_redis_door = 10,
                         .shared_keys = 10'000,
                         .pace = pace};
  for (const Node& node : cluster.nodes()) options.redis_doors.push_back(node.doors().redis());
  return options;
}

struct Period {
  Instant from;
  Instant to;

  Tally Of(const Load& load) const { return load.Count(from, to); }
  double RateOf(const Load& load) const { return Of(load).answered / Seconds(to - from); }
};

Period Time(absl::FunctionRef<void()> action) {
  const Instant from = Now();
  action();
  return {from, Now()};
}

void MeasureStart() {
  const Instant start = Now();
  Cluster cluster(3);
  for (const Node& node : cluster.nodes()) {
    Require(Eventually([&] {
              return node.ready() &&
                     RedisClient(node.doors().redis()).Call({"SET", node.name(), "here"}) == "+OK";
            }),
            "every node serves");
  }
  Row("From the first start of three nodes until each is ready and has served a write",
      fmt::format("{:.1f} s", Seconds(Now() - start)), "under 5 s");
}

void MeasureIdle() {
  constexpr Duration kWatch = 20s;
  Cluster cluster(3);
  Settle(cluster, 3);
  sleep_for(3s);

  std::vector<double> before;
  for (Node& node : cluster.nodes()) before.push_back(CpuSecondsOf(node));
  sleep_for(kWatch);
  double cpu = 0;
  size_t memory = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    cpu = std::max(cpu, CpuSecondsOf(cluster.nodes()[i]) - before[i]);
    memory = std::max(memory, MemoryOf(cluster.nodes()[i], "VmRSS"));
  }
  Row("CPU of the busiest of three idle nodes",
      fmt::format("{:.1f}% of a core", 100 * cpu / Seconds(kWatch)), "under 2%");
  Row("Resident memory of the largest", FormatBytes(memory), "under 100 MB");
}

// Takes each node down and brings it back, at 5,000 requests a second.
Tally CycleNodes(absl::FunctionRef<void(Node&)> take_down,
                 absl::FunctionRef<void(Cluster&, Node&)> await) {
  Cluster cluster(3);
  Settle(cluster, 3);
  Load load(FiftyCallers(cluster, 10ms));
  sleep_for(2s);
  for (Node& node : cluster.nodes()) {
    load.Excuse(node.doors().redis());
    take_down(node);
    node.Start();
    await(cluster, node);
    load.Expect(node.doors().redis());
  }
  Settle(cluster, 3);
  Require(load.Finish());
  return load.Count();
}

void MeasureKill() {
  const Tally tally = CycleNodes(
      [](Node& node) {
        node.Kill();
        sleep_for(3s);
      },
      [](Cluster& cluster, Node&) { Settle(cluster, 3); });
  Row("Longest wait at another node, through kill -9 and the return of each node", Waits(tally),
      "under 1 s; none");
}

void MeasureRestart() {
  const Tally tally =
      CycleNodes([](Node& node) { Require(node.Stop().status == 0, "the node stops cleanly"); },
                 [](Cluster&, Node& node) {
                   Require(Eventually([&] { return node.ready(); }), "the node is ready");
                 });
  Row("Longest wait through a rolling restart that waits on /readyz", Waits(tally),
      "under 200 ms; none");
}

void MeasureChange() {
  constexpr Duration kSample = 5s;
  Cluster cluster(3);
  Settle(cluster, 3);
  Client client = cluster.Connect();
  const Dataset data = {.keys = 200'000, .value_bytes = 1000};
  Require(data.Write(client));

  Load load(FiftyCallers(cluster, 0s));
  sleep_for(2s);
  const size_t answers = load.answers();
  sleep_for(kSample);
  const size_t at_capacity = load.answers() - answers;
  load.SetPace(2 * kCallers * kSample / at_capacity);

  Require(cluster.AddPending("n4"), "n4 is pending");
  const Period before_join = Time([&] { sleep_for(kSample); });
  const Period join = Time([&] { Change(cluster, {"join", "n4"}); });
  Settle(cluster, 4);
  const Period cleanup = Time([&] { sleep_for(kSample); });
  const Period decommission = Time([&] { Change(cluster, {"decommission", "n4"}); });
  Require(cluster["n4"].AwaitExit().status == 0, "n4 exits cleanly");
  Settle(cluster, 3);
  const Period whole = {before_join.from, Now()};
  Require(load.Finish());
  Require(data.CheckPresent(client));

  Row("Capacity with 50 callers, reading and writing",
      fmt::format("{:.0f} requests/s", at_capacity / Seconds(kSample)));
  const auto drop = [&](const Period& before, const Period& during) {
    return fmt::format("{:.1f}%, from {:.0f} to {:.0f} requests/s for {:.1f} s",
                       100 * (1 - during.RateOf(load) / before.RateOf(load)), before.RateOf(load),
                       during.RateOf(load), Seconds(during.to - during.from));
  };
  Row("Drop in throughput at half of that, while a fourth node joins 200 MB",
      drop(before_join, join), "under 10%");
  Row("The same, while the former owners then free their space", drop(before_join, cleanup),
      "under 10%");
  Row("The same, while it is decommissioned", drop(before_join, decommission), "under 10%");
  Row("Longest wait through both", Waits(whole.Of(load)), "under 500 ms; none");
}

// In bytes a second.
double MeasurePlainCopy(const Dataset& data) {
  const TempDir files;
  {
    std::ofstream original(files / "original", std::ios::binary);
    for (int i = 0; i < data.keys; ++i) original << data.Value(i);
  }
  Require(Exec({"sync"}).status == 0, "sync works");
  const Period copy = Time([&] {
    Require(Exec({"cp", "--reflink=never", files / "original", files / "copy"}).status == 0 &&
                Exec({"sync", files / "copy"}).status == 0,
            "cp and sync work");
  });
  return data.keys * data.value_bytes / Seconds(copy.to - copy.from);
}

// Until the nodes have no flush or compaction left to do.
void AwaitQuiet(Cluster& cluster) {
  const auto cpu = [&] {
    double sum = 0;
    for (Node& node : cluster.nodes()) sum += CpuSecondsOf(node);
    return sum;
  };
  Require(Eventually(
              [&] {
                const double before = cpu();
                sleep_for(1s);
                return cpu() - before < 0.1;
              },
              15min),
          "the nodes fall idle");
}

void MeasureCopy() {
  const Dataset data = {.keys = 2'000'000, .value_bytes = 1000};
  Cluster cluster(3);
  Settle(cluster, 3);
  Client client = cluster.Connect();
  Require(data.Write(client));
  Require(cluster.AddPending("n4"), "n4 is pending");
  AwaitQuiet(cluster);
  const double plain_rate = MeasurePlainCopy(data);

  const Period join = Time([&] { Change(cluster, {"join", "n4"}); });
  const uint64_t bytes = Find(cluster.Status(), "n4").report().bytes_copied();
  const double rate = bytes / Seconds(join.to - join.from);
  size_t source_peak = 0;
  for (const char* name : {"n1", "n2", "n3"}) {
    source_peak = std::max(source_peak, MemoryOf(cluster[name], "VmHWM"));
  }

  Row("cp and sync of a 2 GB file", fmt::format("{}/s", FormatBytes(plain_rate)));
  Row("A fourth node joins 2 GB of 1 KB values, with no other load",
      fmt::format("{} in {:.1f} s: {}/s, {:.2f} of that", FormatBytes(bytes),
                  Seconds(join.to - join.from), FormatBytes(rate), rate / plain_rate),
      "at least 0.5");
  Row("Peak resident memory of the joiner, and of the largest source since its start",
      fmt::format("{}; {}", FormatBytes(MemoryOf(cluster["n4"], "VmHWM")),
                  FormatBytes(source_peak)),
      "within 1 GiB");
  Require(data.CheckPresent(client));
}

struct Measurement {
  std::string_view name;
  void (*run)();
};

constexpr Measurement kMeasurements[] = {
    {"start", MeasureStart},     {"idle", MeasureIdle},     {"kill", MeasureKill},
    {"restart", MeasureRestart}, {"change", MeasureChange}, {"copy", MeasureCopy},
};

int Usage() {
  fmt::print(stderr, "usage: operations_bench NAME...\nThe names are:");
  for (const Measurement& measurement : kMeasurements) fmt::print(stderr, " {}", measurement.name);
  fmt::print(stderr, "\n");
  return 2;
}

int Main(const Words& names) {
  std::vector<const Measurement*> chosen;
  for (const std::string& name : names) {
    chosen.push_back(std::ranges::find(kMeasurements, name, &Measurement::name));
    if (chosen.back() == std::end(kMeasurements)) return Usage();
  }
  if (chosen.empty()) return Usage();

  fmt::print("| What | Measured | Target |\n|---|---|---|\n");
  try {
    for (const Measurement* measurement : chosen) measurement->run();
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
  return 0;
}

}  // namespace
}  // namespace gyre::harness

int main(int argc, char** argv) { return gyre::harness::Main({argv + 1, argv + argc}); }
