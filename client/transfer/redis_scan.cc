#include "client/transfer/redis_scan.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "base/limits.h"
#include "client/transfer/redis_connection.h"
#include "client/transfer/text.h"

namespace gyre::transfer {
namespace {

using Reply = RedisConnection::Reply;

constexpr std::string_view kKeysPerPage = "1000";
// What we ask for at once, which the server must buffer too.
constexpr size_t kGroupBytes = 8 * kMiB;
// Only a hash's number of fields is cheap to learn. These are a guess at one, and the least.
constexpr size_t kUsualFieldBytes = 256;
constexpr size_t kLeastFieldBytes = 4;
constexpr int kMaxTries = 10;

struct Key {
  std::string name;
  bool hash = false;
  size_t bytes = 0;  // Roughly.
};

// Takes each page of keys through three pipelines: their types, their sizes, their contents.
class Scan {
 public:
  Scan(RedisConnection& connection, bool importing, Sink sink, LeftBehind& left)
      : connection_(connection), importing_(importing), sink_(sink), left_(left) {}

  absl::Status Run() {
    std::string cursor = "0";
    do {
      const absl::StatusOr<Reply> reply =
          connection_.Call({"SCAN", cursor, "COUNT", kKeysPerPage}, REDIS_REPLY_ARRAY);
      if (!reply.ok()) return reply.status();
      const redisReply& page = **reply;
      if (page.elements != 2 || page.element[0]->type != REDIS_REPLY_STRING) {
        return connection_.Unexpected("SCAN", page);
      }
      cursor = TextOf(*page.element[0]);
      for (const redisReply* name : ElementsOf(*page.element[1])) {
        waiting_.push_back({.name = std::string(TextOf(*name))});
      }
      for (int tries = 0; !waiting_.empty() && status_.ok(); ++tries) {
        if (tries == kMaxTries) {
          return absl::UnavailableError(
              fmt::format("the key {} keeps changing its type", Quoted(waiting_[0].name)));
        }
        ReadInGroups(Measured(Typed(std::exchange(waiting_, {}))));
      }
    } while (cursor != "0" && status_.ok());
    return status_;
  }

 private:
  static std::span<redisReply* const> ElementsOf(const redisReply& reply) {
    return {reply.element, reply.elements};
  }

  std::vector<Key> Typed(std::vector<Key> keys) {
    for (const Key& key : keys) Begin({"TYPE", key.name});
    std::vector<Key> wanted;
    for (Key& key : keys) {
      const Reply reply = ReceiveFirst();
      if (!Usable(reply.get(), "TYPE", REDIS_REPLY_STATUS, key)) continue;
      const std::string_view type = TextOf(*reply);
      key.hash = type == "hash";
      if (key.hash || type == "string") {
        wanted.push_back(std::move(key));
      } else {
        ++(type == "none" ? left_.vanished : left_.other_types[std::string(type)]);
      }
    }
    return wanted;
  }

  std::vector<Key> Measured(std::vector<Key> keys) {
    const auto command = [](const Key& key) { return key.hash ? "HLEN" : "STRLEN"; };
    for (const Key& key : keys) {
      Begin({command(key), key.name});
      if (key.hash) Begin({"MEMORY", "USAGE", key.name, "SAMPLES", "0"});
    }
    std::vector<Key> fitting;
    for (Key& key : keys) {
      const Reply reply = ReceiveFirst();
      const Reply usage = key.hash ? ReceiveFirst() : nullptr;
      if (!Usable(reply.get(), command(key), REDIS_REPLY_INTEGER, key)) continue;
      const auto length = static_cast<size_t>(reply->integer);
      // Hosted servers may refuse MEMORY, which leaves only the number of fields to go by.
      const size_t used =
          usage != nullptr && usage->type == REDIS_REPLY_INTEGER ? usage->integer : 0;
      if (length > kMaxValueBytes / (key.hash ? kLeastFieldBytes : 1) ||
          used > 2 * kMaxValueBytes + length * kUsualFieldBytes) {
        CountTooLarge(key.name);
        continue;
      }
      key.bytes = key.hash ? std::max(used, length * kUsualFieldBytes) : length;
      fitting.push_back(std::move(key));
    }
    return fitting;
  }

  void ReadInGroups(const std::vector<Key>& keys) {
    for (std::span<const Key> rest = keys; !rest.empty() && status_.ok();) {
      size_t count = 0;
      for (size_t bytes = 0; count < rest.size() && bytes < kGroupBytes; ++count) {
        bytes += rest[count].bytes;
      }
      ReadGroup(rest.first(count));
      rest = rest.subspan(count);
    }
  }

  void ReadGroup(std::span<const Key> keys) {
    const auto command = [](const Key& key) { return key.hash ? "HGETALL" : "GET"; };
    for (const Key& key : keys) {
      Begin({"MULTI"});
      connection_.Send({command(key), key.name});
      connection_.Send({"PTTL", key.name});
      connection_.Send({"EXEC"});
    }
    // A TTL counts from before it was asked for, so no key outlives its original.
    const auto asked =
        std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
    for (const Key& key : keys) {
      const Reply multi = ReceiveFirst();
      const Reply read = Receive();
      const Reply ttl = Receive();
      const Reply exec = Receive();
      if (!Usable(multi.get(), "MULTI", REDIS_REPLY_STATUS, key) ||
          !Usable(read.get(), command(key), REDIS_REPLY_STATUS, key) ||
          !Usable(ttl.get(), "PTTL", REDIS_REPLY_STATUS, key) ||
          !Usable(exec.get(), "EXEC", REDIS_REPLY_ARRAY, key)) {
        continue;
      }
      if (exec->elements != 2) return status_.Update(connection_.Unexpected("EXEC", *exec));
      if (!Usable(exec->element[1], "PTTL", REDIS_REPLY_INTEGER, key)) continue;
      const int64_t left_ms = exec->element[1]->integer;
      const redisReply& contents = *exec->element[0];
      if (left_ms == kAbsent) {
        ++left_.vanished;
      } else if (Usable(&contents, command(key), key.hash ? REDIS_REPLY_ARRAY : REDIS_REPLY_STRING,
                        key)) {
        Deliver(key, contents, left_ms < 0 ? std::nullopt : std::optional(After(asked, left_ms)));
      }
    }
  }

  static Deadline After(Deadline start, int64_t milliseconds) {
    return start + std::min(std::chrono::milliseconds(milliseconds), Deadline::max() - start);
  }

  void Deliver(const Key& key, const redisReply& contents, std::optional<Deadline> expires_at) {
    Item item{.key = key.name, .value = std::string(TextOf(contents)), .expires_at = expires_at};
    for (size_t i = 0; i + 1 < contents.elements; i += 2) {
      item.fields.emplace_back(TextOf(*contents.element[i]), TextOf(*contents.element[i + 1]));
    }
    if (!CheckLimits(item).ok()) return CountTooLarge(key.name);
    status_.Update(sink_(std::move(item)));
  }

  void CountTooLarge(const std::string& name) {
    if (left_.too_large++ == 0) left_.first_too_large = name;
  }

  // A node serves the keys of a slot that it is importing only to those who ask first.
  void Begin(RedisConnection::Command command) {
    if (importing_) connection_.Send({"ASKING"});
    connection_.Send(command);
  }

  Reply ReceiveFirst() {
    if (importing_) Receive();
    return Receive();
  }

  // Null once anything has failed.
  Reply Receive() {
    if (!status_.ok()) return nullptr;
    absl::StatusOr<Reply> reply = connection_.Receive();
    status_ = reply.status();
    return reply.ok() ? *std::move(reply) : nullptr;
  }

  // Whether the reply is of that type. If not, this has dealt with the key, or ended the scan.
  bool Usable(const redisReply* reply, std::string_view command, int type, const Key& key) {
    if (!status_.ok()) return false;
    if (reply->type == type) return true;
    const std::string_view error = TextOf(*reply);
    if (error.starts_with("WRONGTYPE")) {
      waiting_.push_back(key);
    } else if (error.starts_with("MOVED") || error.starts_with("TRYAGAIN")) {
      status_ = absl::FailedPreconditionError("a slot has moved");
    } else if (!error.starts_with("ASK ")) {
      status_ = connection_.Unexpected(command, *reply);
    }
    return false;
  }

  static constexpr int64_t kAbsent = -2;  // As a TTL.

  RedisConnection& connection_;
  const bool importing_;
  Sink sink_;
  LeftBehind& left_;
  std::vector<Key> waiting_;  // Newly listed, or found to have changed their type.
  absl::Status status_;
};

}  // namespace

absl::Status ScanServer(RedisConnection& connection, bool importing, Sink sink, LeftBehind& left) {
  return Scan(connection, importing, sink, left).Run();
}

}  // namespace gyre::transfer
