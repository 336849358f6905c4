// Commands on every range, or on the cluster port on those that the slot map gives this node.

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "keyspace/walk.h"
#include "server/redis/commands/common.h"
#include "server/redis/connection.h"
#include "server/redis/scan.h"

namespace gyre::redis {
namespace {

// Null on the main port.
SlotMapPtr MapOf(const Connection& connection) {
  return connection.port == Port::kCluster ? connection.backend.slot_map() : nullptr;
}

absl::StatusOr<std::vector<RangeId>> RangesOf(const Connection& connection, const SlotMapPtr& map,
                                              std::string_view prefix) {
  const Ring* ring = connection.backend.ring();
  if (ring == nullptr || (connection.port == Port::kCluster && map == nullptr)) return NoCluster();
  std::vector<RangeId> ranges;
  if (prefix.size() <= kMaxKeyBytes) ranges = keyspace::RangesOf(*ring, prefix);
  if (map != nullptr) std::erase_if(ranges, [&](RangeId range) { return !map->IsOwn(range); });
  return ranges;
}

// `answer` gets the sum of the pages' counts.
template <typename Answer>
void StartWalk(const Call& call, keyspace::Walk walk, Finish finish, Answer answer) {
  keyspace::RunWalk(call.connection.backend, std::move(walk),
                    [finish = std::move(finish),
                     answer = std::move(answer)](const absl::StatusOr<uint64_t>& count) mutable {
                      if (!count.ok()) return finish(Translate(count.status()));
                      answer(*count);
                      finish(absl::OkStatus());
                    });
}

void Dbsize(const Call& call, Finish finish) {
  auto ranges = RangesOf(call.connection, MapOf(call.connection), "");
  if (!ranges.ok()) return finish(ranges.status());
  keyspace::Walk walk = {.ranges = *std::move(ranges)};
  walk.operation.mutable_list()->set_detail(v1::ListRequest::COUNT);
  StartWalk(call, std::move(walk), std::move(finish),
            [reply = call.reply](uint64_t count) { reply.Integer(count); });
}

// The keys that match, as the replies that they will be.
struct Matches {
  absl::Status Add(const v1::Page& page) {
    const Reply reply(replies, protocol);
    for (const v1::Item& item : page.items()) {
      if (!pattern.Matches(item.key())) continue;
      reply.Bulk(item.key());
      ++count;
    }
    if (replies.size() <= kMaxRequestBytes) return absl::OkStatus();
    return absl::OutOfRangeError(fmt::format("the keys that match pass the limit of {}; use SCAN",
                                             FormatBytes(kMaxRequestBytes)));
  }

  Glob pattern;
  Protocol protocol;
  runtime::ByteQueue replies;
  size_t count = 0;
};

void ListKeys(const Call& call, Finish finish) {
  absl::StatusOr<Glob> pattern = Glob::Compile(call.args[1]);
  if (!pattern.ok()) return finish(pattern.status());
  auto ranges = RangesOf(call.connection, MapOf(call.connection), pattern->prefix());
  if (!ranges.ok()) return finish(ranges.status());

  const auto matches =
      std::make_shared<Matches>(Matches{*std::move(pattern), call.reply.protocol()});
  keyspace::Walk walk = {.ranges = *std::move(ranges),
                         .on_page = [matches](v1::Page& page) { return matches->Add(page); }};
  walk.operation.mutable_list()->set_detail(v1::ListRequest::KEYS);
  walk.operation.mutable_list()->mutable_span()->set_prefix(matches->pattern.prefix());
  StartWalk(call, std::move(walk), std::move(finish), [matches, reply = call.reply](uint64_t) {
    reply.Array(matches->count);
    reply.Append(matches->replies);
  });
}

// Clears every range on either port: a repeat does little harm, and a missed node much.
void Flush(const Call& call, Finish finish) {
  const Args& args = call.args;
  if (args.size() > 2 ||
      (args.size() == 2 && !IsNamed(args[1], "SYNC") && !IsNamed(args[1], "ASYNC"))) {
    return finish(SyntaxError());
  }
  const Ring* ring = call.connection.backend.ring();
  if (ring == nullptr) return finish(NoCluster());
  keyspace::Walk walk = {.ranges = keyspace::RangesOf(*ring)};
  walk.operation.mutable_clear();
  StartWalk(call, std::move(walk), std::move(finish),
            [reply = call.reply](uint64_t) { reply.Ok(); });
}

// `map` is left as the one that the scan follows.
absl::StatusOr<Scan> ParseScan(const Call& call, SlotMapPtr& map) {
  const absl::StatusOr<uint64_t> cursor = ParseCursor(call.args[1]);
  if (!cursor.ok()) return cursor.status();
  auto options = ScanOptions::Parse(std::span(call.args).subspan(2), /*takes_type=*/true);
  if (!options.ok()) return options.status();

  Backend& backend = call.connection.backend;
  const std::optional<Cursors::Place> place = backend.shared().cursors.Find(*cursor);
  if (map != nullptr && *cursor != 0) {
    if (!place.has_value() || place->map == nullptr) {
      return Error("ERR this cluster port does not know the cursor; start the scan again from 0");
    }
    map = place->map;
  }
  auto ranges = RangesOf(call.connection, map, options->match.prefix());
  if (!ranges.ok()) return ranges.status();
  const uint64_t first = Cursors::RangeOf(*cursor);
  if (first >= backend.ring()->range_count()) return Error("ERR invalid cursor");
  std::erase_if(*ranges, [first](RangeId range) { return Raw(range) < first; });

  Scan scan = {.ranges = *std::move(ranges), .options = *std::move(options)};
  if (!scan.ranges.empty() && Raw(scan.ranges[0]) == first) {
    scan.place_lost = !place.has_value();
    if (place.has_value()) scan.from = place->from;
  }
  return scan;
}

void ScanKeys(const Call& call, Finish finish) {
  SlotMapPtr map = MapOf(call.connection);
  absl::StatusOr<Scan> scan = ParseScan(call, map);
  if (!scan.ok()) return finish(scan.status());
  RunScan(call.connection.backend, *std::move(scan),
          [call, map, finish = std::move(finish)](absl::StatusOr<Scanned> scanned) mutable {
            if (!scanned.ok()) return finish(scanned.status());
            Cursors& cursors = call.connection.backend.shared().cursors;
            const uint64_t cursor =
                scanned->next ? cursors.Save(*scanned->next, {std::move(scanned->from), map}) : 0;
            call.reply.Array(2);
            call.reply.Bulk(std::to_string(cursor));
            call.reply.Array(scanned->keys.size());
            for (const std::string& key : scanned->keys) call.reply.Bulk(key);
            finish(absl::OkStatus());
          });
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name      usage           arity       keys   access  handler   summary
  {"scan",     "cursor [MATCH pattern] [COUNT count] [TYPE type]",
                               AtLeast(1), kNone, kRead,  ScanKeys, "List keys, a few at a time."},
  {"keys",     "pattern",      Exactly(1), kNone, kRead,  ListKeys, "List the keys that match, up to 64 MiB."},
  {"dbsize",   "",             Exactly(0), kNone, kRead,  Dbsize,   "Count the keys exactly, by reading them."},
  {"flushall", "[ASYNC|SYNC]", AtLeast(0), kNone, kWrite, Flush,    "Delete every key of the cluster, range by range."},
  {"flushdb",  "[ASYNC|SYNC]", AtLeast(0), kNone, kWrite, Flush,    "The same as FLUSHALL."},
});
// clang-format on

}  // namespace

constinit const Family kKeyspaceCommands = {"generic", kCommands};

}  // namespace gyre::redis
