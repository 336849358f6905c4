// What the node says about itself, in the terms that Redis clients look for.

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <unistd.h>

#include "base/limits.h"
#include "server/redis/commands/common.h"
#include "server/redis/connection.h"

namespace gyre::redis {
namespace {

using Pairs = std::vector<std::pair<std::string_view, std::string>>;

std::vector<std::pair<std::string_view, Pairs>> InfoSections(const Connection& connection) {
  const Shared& shared = connection.backend.shared();
  const Duration uptime = std::chrono::steady_clock::now() - shared.started;
  return {
      {"Server",
       {{"redis_version", std::string(kRedisVersion)},
        {"server_name", "gyre"},
        {"gyre_version", GYRE_VERSION},
        {"redis_mode", std::string(connection.mode())},
        {"process_id", std::to_string(::getpid())},
        {"uptime_in_seconds", std::to_string(uptime / 1s)},
        {"uptime_in_days", std::to_string(uptime / 24h)}}},
      {"Clients",
       {{"connected_clients", std::to_string(shared.clients.count())}, {"blocked_clients", "0"}}},
      {"Memory", {{"maxmemory", "0"}, {"maxmemory_policy", "noeviction"}}},
      {"Persistence", {{"loading", "0"}}},
      // Every node takes writes, and none follows another as a whole.
      {"Replication", {{"role", "master"}, {"connected_slaves", "0"}, {"master_repl_offset", "0"}}},
      {"Cluster", {{"cluster_enabled", connection.port == Port::kCluster ? "1" : "0"}}},
  };
}

absl::Status Info(const Call& call) {
  const auto asked = [&](std::string_view section) {
    return std::any_of(call.args.begin() + 1, call.args.end(),
                       [&](const std::string& name) { return IsNamed(name, section); });
  };
  const bool all = call.args.size() == 1 || asked("default") || asked("all") || asked("everything");
  std::string text;
  for (const auto& [section, lines] : InfoSections(call.connection)) {
    if (!all && !asked(section)) continue;
    text += fmt::format("{}# {}\r\n", text.empty() ? "" : "\r\n", section);
    for (const auto& [name, value] : lines) text += fmt::format("{}:{}\r\n", name, value);
  }
  call.reply.Text(text);
  return absl::OkStatus();
}

// The settings under which a Redis would behave most like this port.
Pairs Settings(const Connection& connection) {
  return {{"appendfsync", "always"},
          {"appendonly", "yes"},
          {"cluster-enabled", connection.port == Port::kCluster ? "yes" : "no"},
          {"cluster-require-full-coverage", "no"},
          {"databases", "1"},
          {"maxmemory", "0"},
          {"maxmemory-policy", "noeviction"},
          {"notify-keyspace-events", ""},
          {"proto-max-bulk-len", std::to_string(kMaxValueBytes)},
          {"save", ""},
          {"timeout", "0"}};
}

absl::Status ConfigGet(const Call& call) {
  if (absl::Status status = CheckFewArguments(call.args); !status.ok()) return status;
  Pairs rest = Settings(call.connection);
  Pairs matches;
  size_t bytes = 0;
  for (const std::string& text : std::span(call.args).subspan(2)) {
    bytes += text.size() + 1;
    if (bytes > 4 * Glob::kMaxWildBytes) return Error("ERR the patterns pass 4 KiB; ask for fewer");
    const absl::StatusOr<Glob> pattern = Glob::Compile(absl::AsciiStrToLower(text));
    if (!pattern.ok()) return pattern.status();
    const auto matching = [&](const auto& setting) { return pattern->Matches(setting.first); };
    std::ranges::copy_if(rest, std::back_inserter(matches), matching);
    std::erase_if(rest, matching);
  }
  call.reply.Map(matches.size());
  for (const auto& [name, value] : matches) call.reply.Entry(name, value);
  return absl::OkStatus();
}

absl::Status Time(const Call& call) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  call.reply.Array(2);
  call.reply.Bulk(std::to_string(now / 1s));
  call.reply.Bulk(std::to_string(now % 1s / 1us));
  return absl::OkStatus();
}

// Every earlier write is on a majority already. Nothing tells when the other replicas have it, so
// waiting would add nothing.
absl::Status Wait(const Call& call) {
  if (!ParseInteger(call.args[1]).has_value()) return NotAnInteger();
  const std::optional<int64_t> timeout = ParseInteger(call.args[2]);
  if (!timeout.has_value()) return Error("ERR timeout is not an integer or out of range");
  if (*timeout < 0) return Error("ERR timeout is negative");
  const Ring* ring = call.connection.backend.ring();
  if (ring == nullptr) return NoCluster();
  // All ranges have as many replicas, and a majority is the leader and half of them.
  call.reply.Integer(ring->PlacementOf(RangeId{}).current.size() / 2);
  return absl::OkStatus();
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name         usage               arity       keys   access  handler    summary
  {"info",        "[section]...",     AtLeast(0), kNone, kLocal, Info,      "Describe the node, as far as clients need."},
  {"time",        "",                 Exactly(0), kNone, kLocal, Time,      "Tell the node's time."},
  {"wait",        "replicas timeout", Exactly(2), kNone, kLocal, Wait,      "Tell at once how many replicas besides the leader are sure to hold every write: 1 of 3."},
  {"config",      "subcommand",       AtLeast(1), kNone, kLocal, Help,      "Ask about settings."},
  {"config|get",  "pattern...",       AtLeast(1), kNone, kLocal, ConfigGet, "Tell the few settings of Redis that describe Gyre."},
  {"config|help", "",                 Exactly(0), kNone, kLocal, Help,      "List the subcommands."},
});
// clang-format on

}  // namespace

constinit const Family kServerCommands = {"server", kCommands};

}  // namespace gyre::redis
