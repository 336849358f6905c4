#include "client/transfer/redis_source.h"

#include <algorithm>
#include <thread>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "base/text.h"
#include "base/units.h"
#include "client/transfer/redis_connection.h"

namespace gyre::transfer {
namespace {

constexpr int kMaxPasses = 5;
constexpr Duration kPauseBetweenPasses = 1s;

// A line of CLUSTER NODES.
struct Primary {
  std::string id;
  std::string host;
  int port = 0;
  bool myself = false;
  std::vector<std::string> slots;
  // A node tells only of its own.
  std::vector<std::string> leaving_slots;
  std::vector<std::string> arriving_slots;

  bool operator==(const Primary&) const = default;
};

std::optional<Primary> ParsePrimary(absl::string_view line) {
  constexpr size_t kFirstSlot = 8;
  const std::vector<std::string> words =
      absl::StrSplit(line, absl::ByAnyChar(" \r"), absl::SkipEmpty());
  if (words.size() < kFirstSlot) return std::nullopt;
  const std::vector<std::string> flags = absl::StrSplit(words[2], ',');
  const auto is = [&](const char* flag) {
    return std::count(flags.begin(), flags.end(), flag) > 0;
  };
  const bool gone = is("fail") || is("fail?") || is("noaddr") || is("handshake");
  if (!is("master") || (gone && words.size() == kFirstSlot)) return std::nullopt;

  const std::string address = words[1].substr(0, words[1].find('@'));
  const size_t colon = address.rfind(':');
  Primary primary{.id = words[0],
                  .host = address.substr(0, colon),
                  .port = static_cast<int>(ParseInteger(address.substr(colon + 1)).value_or(0)),
                  .myself = is("myself")};
  for (size_t i = kFirstSlot; i < words.size(); ++i) {
    (absl::StrContains(words[i], "->-")   ? primary.leaving_slots
     : absl::StrContains(words[i], "-<-") ? primary.arriving_slots
                                          : primary.slots)
        .push_back(words[i]);
  }
  return primary;
}

absl::Status Unsettled() { return absl::FailedPreconditionError("slots are moving"); }

class ClusterReader {
 public:
  ClusterReader(RedisUrl seed, std::chrono::milliseconds timeout)
      : seed_(std::move(seed)), timeout_(timeout) {}

  // FailedPrecondition if it may have missed a key.
  absl::Status ReadOnce(Sink sink, LeftBehind& left) const {
    const absl::StatusOr<std::vector<Primary>> before = Survey();
    if (!before.ok()) return before.status();
    for (const Primary& primary : *before) {
      absl::StatusOr<RedisConnection> connection = RedisConnection::Open(UrlOf(primary), timeout_);
      if (!connection.ok()) return connection.status();
      absl::Status status = ScanServer(*connection, !primary.arriving_slots.empty(), sink, left);
      if (!status.ok()) return status;
    }
    const absl::StatusOr<std::vector<Primary>> after = Survey();
    if (!after.ok()) return after.status();
    return *before == *after ? absl::OkStatus() : Unsettled();
  }

 private:
  // The seed is reached as the user reached it, whatever it calls itself.
  RedisUrl UrlOf(const Primary& primary) const {
    RedisUrl url = seed_;
    if (primary.myself) return url;
    if (!primary.host.empty()) url.host = primary.host;
    url.port = primary.port;
    return url;
  }

  absl::StatusOr<std::vector<Primary>> PrimariesKnownTo(const RedisUrl& url) const {
    absl::StatusOr<RedisConnection> connection = RedisConnection::Open(url, timeout_);
    if (!connection.ok()) return connection.status();
    const absl::StatusOr<RedisConnection::Reply> reply =
        connection->Call({"CLUSTER", "NODES"}, REDIS_REPLY_STRING);
    if (!reply.ok()) return reply.status();
    std::vector<Primary> primaries;
    for (const absl::string_view line : absl::StrSplit(ToAbsl(TextOf(**reply)), '\n')) {
      if (std::optional<Primary> primary = ParsePrimary(line)) primaries.push_back(*primary);
    }
    if (primaries.empty()) return connection->Unexpected("CLUSTER NODES", **reply);
    return primaries;
  }

  // Every primary, in an order in which a key that moves can only go to one that comes later.
  absl::StatusOr<std::vector<Primary>> Survey() const {
    absl::StatusOr<std::vector<Primary>> primaries = PrimariesKnownTo(seed_);
    if (!primaries.ok()) return primaries;
    for (Primary& primary : *primaries) {
      const absl::StatusOr<std::vector<Primary>> view = PrimariesKnownTo(UrlOf(primary));
      if (!view.ok()) return view.status();
      const auto own =
          std::find_if(view->begin(), view->end(), [](const Primary& each) { return each.myself; });
      if (own == view->end() || own->slots != primary.slots ||
          (!own->leaving_slots.empty() && !own->arriving_slots.empty())) {
        return Unsettled();
      }
      primary.leaving_slots = own->leaving_slots;
      primary.arriving_slots = own->arriving_slots;
    }
    std::sort(primaries->begin(), primaries->end(), [](const Primary& a, const Primary& b) {
      return std::pair(!a.arriving_slots.empty(), a.id) <
             std::pair(!b.arriving_slots.empty(), b.id);
    });
    return primaries;
  }

  const RedisUrl seed_;
  const std::chrono::milliseconds timeout_;
};

// INFO has a line such as "db1:keys=7,expires=0" for each that holds any.
std::vector<std::string> OtherDatabases(absl::string_view info, int64_t database) {
  std::vector<std::string> others;
  for (const absl::string_view line : absl::StrSplit(info, '\n')) {
    const size_t end = line.find(":keys=");
    if (!absl::StartsWith(line, "db") || end == absl::string_view::npos) continue;
    const std::optional<int64_t> number = ParseInteger(FromAbsl(line.substr(2, end - 2)));
    if (number && *number != database) others.push_back(std::to_string(*number));
  }
  return others;
}

}  // namespace

absl::StatusOr<RedisReport> ReadRedis(const RedisUrl& url, std::chrono::milliseconds timeout,
                                      Sink sink, absl::FunctionRef<void()> on_restart) {
  absl::StatusOr<RedisConnection> connection = RedisConnection::Open(url, timeout);
  if (!connection.ok()) return connection.status();
  const absl::StatusOr<RedisConnection::Reply> reply =
      connection->Call({"INFO"}, REDIS_REPLY_STRING);
  if (!reply.ok()) return reply.status();
  const absl::string_view info = ToAbsl(TextOf(**reply));
  const bool cluster = absl::StrContains(info, "cluster_enabled:1");

  for (int pass = 1;; ++pass) {
    RedisReport report{.other_databases = OtherDatabases(info, url.database)};
    absl::Status status = cluster ? ClusterReader(url, timeout).ReadOnce(sink, report.left)
                                  : ScanServer(*connection, false, sink, report.left);
    if (status.ok()) return report;
    if (!absl::IsFailedPrecondition(status)) return status;
    if (!cluster || pass == kMaxPasses) {
      return absl::UnavailableError(
          "the slots of the Redis cluster keep moving, so keys may have been missed. Let its "
          "resharding end");
    }
    on_restart();
    std::this_thread::sleep_for(kPauseBetweenPasses);
  }
}

}  // namespace gyre::transfer
