// Commands on named keys of either type.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "server/redis/commands/common.h"

namespace gyre::redis {
namespace {

// The operation for the next key: the whole, or a part of its batch if there are several.
v1::Operation& ForNextKey(const Args& args, v1::Operation& whole) {
  return args.size() == 2 ? whole : *whole.mutable_batch()->add_operations();
}

absl::Status ParseDel(Args& args, v1::Operation& operation) {
  for (std::string& key : std::span(args).subspan(1)) {
    ForNextKey(args, operation).mutable_remove()->set_key(std::move(key));
  }
  return absl::OkStatus();
}

absl::Status ParseExists(Args& args, v1::Operation& operation) {
  for (const std::string& key : std::span(args).subspan(1)) {
    ForNextKey(args, operation).mutable_inspect()->set_key(key);
  }
  return absl::OkStatus();
}

void AnswerCount(const Args& args, const v1::Result& result, Reply reply) {
  if (args.size() == 2) return AnswerApplied(args, result, reply);
  reply.Integer(std::count_if(result.results().begin(), result.results().end(), Succeeded));
}

void AnswerType(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Simple(Succeeded(result) ? NameOf(result.info().type()) : "none");
}

v1::CopyRequest& MakeCopy(Args& args, bool replace, v1::Operation& operation) {
  v1::CopyRequest& copy = *operation.mutable_copy();
  copy.set_key(std::move(args[1]));
  copy.set_to(std::move(args[2]));
  if (!replace) copy.mutable_condition()->set_if_absent(true);
  return copy;
}

template <bool kReplace>
absl::Status ParseRename(Args& args, v1::Operation& operation) {
  MakeCopy(args, kReplace, operation).set_move(true);
  return absl::OkStatus();
}

template <Handler::Answer kIfPresent>
void AnswerRename(const Args& args, const v1::Result& result, Reply reply) {
  if (result.code() == v1::Result::ABSENT) return reply.Error("ERR no such key");
  kIfPresent(args, result, reply);
}

absl::Status ParseCopy(Args& args, v1::Operation& operation) {
  bool replace = false;
  for (size_t index = 3; index < args.size(); ++index) {
    if (IsNamed(args[index], "REPLACE")) {
      replace = true;
    } else if (!IsNamed(args[index], "DB") || index + 1 == args.size()) {
      return SyntaxError();
    } else if (absl::Status status = CheckDatabase(args[++index]); !status.ok()) {
      return status;
    }
  }
  if (args[1] == args[2]) return Error("ERR source and destination objects are the same");
  MakeCopy(args, replace, operation);
  return absl::OkStatus();
}

absl::Status ParsePersist(Args& args, v1::Operation& operation) {
  operation.mutable_expire()->set_key(std::move(args[1]));
  return absl::OkStatus();
}

template <TimeUnit kUnit>
absl::Status ParseExpire(Args& args, v1::Operation& operation) {
  v1::ExpireRequest& expire = *operation.mutable_expire();
  expire.set_key(std::move(args[1]));
  for (const std::string& option : std::span(args).subspan(3)) {
    if (IsNamed(option, "NX")) {
      expire.set_if_no_deadline(true);
    } else if (IsNamed(option, "XX")) {
      expire.set_if_deadline(true);
    } else if (IsNamed(option, "GT")) {
      expire.set_if_later(true);
    } else if (IsNamed(option, "LT")) {
      expire.set_if_earlier(true);
    } else {
      return Error("ERR Unsupported option {}", Printable(option));
    }
  }
  if (expire.if_no_deadline() &&
      (expire.if_deadline() || expire.if_later() || expire.if_earlier())) {
    return Error("ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  if (expire.if_later() && expire.if_earlier()) {
    return Error("ERR GT and LT options at the same time are not compatible");
  }
  return ParseExpiry(args[0], args[2], kUnit, Times::kAny, *expire.mutable_expiry());
}

template <TimeUnit kUnit>
void AnswerTime(const Args& /*args*/, const v1::Result& result, Reply reply) {
  if (!Succeeded(result)) return reply.Integer(-2);
  if (result.expires_at_ms() == 0) return reply.Integer(-1);
  const uint64_t time = kUnit.from_now ? result.info().ttl_ms() : result.expires_at_ms();
  reply.Integer((time + kUnit.milliseconds / 2) / kUnit.milliseconds);
}

// Nothing is sampled, as the size is known.
absl::Status ParseMemoryUsage(Args& args, v1::Operation& operation) {
  for (size_t index = 3; index < args.size(); index += 2) {
    if (!IsNamed(args[index], "SAMPLES") || index + 1 == args.size()) return SyntaxError();
    const std::optional<int64_t> samples = ParseInteger(args[index + 1]);
    if (!samples.has_value()) return NotAnInteger();
    if (*samples < 0) return SyntaxError();
  }
  operation.mutable_inspect()->set_key(args[2]);
  return absl::OkStatus();
}

void AnswerMemoryUsage(const Args& /*args*/, const v1::Result& result, Reply reply) {
  Succeeded(result) ? reply.Integer(result.info().stored_bytes()) : reply.Null();
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name         usage                             arity       keys    access  handler, and summary
  {"exists",      "key...",                         AtLeast(1), kAll,   kRead,  {ParseExists, AnswerCount},
   "Count the keys that exist, range by range."},
  {"touch",       "key...",                         AtLeast(1), kAll,   kRead,  {ParseExists, AnswerCount},
   "The same as EXISTS, since nothing is evicted."},
  {"type",        "key",                            Exactly(1), kFirst, kRead,  {ParseInspect, AnswerType},
   "Tell string, hash or none."},
  {"del",         "key...",                         AtLeast(1), kAll,   kWrite, {ParseDel, AnswerCount},
   "Delete keys of one range."},
  {"unlink",      "key...",                         AtLeast(1), kAll,   kWrite, {ParseDel, AnswerCount},
   "The same as DEL."},
  {"rename",      "key newkey",                     Exactly(2), kTwo,   kWrite, {ParseRename<true>, AnswerRename<AnswerOk>},
   "Rename a key within its range."},
  {"renamenx",    "key newkey",                     Exactly(2), kTwo,   kWrite, {ParseRename<false>, AnswerRename<AnswerApplied>},
   "Rename a key within its range, if the new one is absent."},
  {"copy",        "key newkey [DB 0] [REPLACE]",    AtLeast(2), kTwo,   kWrite, {ParseCopy, AnswerApplied},
   "Copy a key within its range."},
  {"expire",      "key seconds [NX|XX|GT|LT]",      AtLeast(2), kFirst, kWrite, {ParseExpire<kSeconds>, AnswerNumber},
   "Set a deadline, from now."},
  {"pexpire",     "key milliseconds [NX|XX|GT|LT]", AtLeast(2), kFirst, kWrite, {ParseExpire<kMilliseconds>, AnswerNumber},
   "Set a deadline, from now."},
  {"expireat",    "key seconds [NX|XX|GT|LT]",      AtLeast(2), kFirst, kWrite, {ParseExpire<kUnixSeconds>, AnswerNumber},
   "Set a deadline, in Unix time."},
  {"pexpireat",   "key milliseconds [NX|XX|GT|LT]", AtLeast(2), kFirst, kWrite, {ParseExpire<kUnixMilliseconds>, AnswerNumber},
   "Set a deadline, in Unix time."},
  {"persist",     "key",                            Exactly(1), kFirst, kWrite, {ParsePersist, AnswerNumber},
   "Remove a deadline."},
  {"ttl",         "key",                            Exactly(1), kFirst, kRead,  {ParseInspect, AnswerTime<kSeconds>},
   "Tell the seconds left."},
  {"pttl",        "key",                            Exactly(1), kFirst, kRead,  {ParseInspect, AnswerTime<kMilliseconds>},
   "Tell the milliseconds left."},
  {"expiretime",  "key",                            Exactly(1), kFirst, kRead,  {ParseInspect, AnswerTime<kUnixSeconds>},
   "Tell the deadline, in Unix seconds."},
  {"pexpiretime", "key",                            Exactly(1), kFirst, kRead,  {ParseInspect, AnswerTime<kUnixMilliseconds>},
   "Tell the deadline, in Unix milliseconds."},
  {"memory",       "subcommand",                    AtLeast(1), kNone,   kLocal, Help,
   "Ask about space."},
  {"memory|usage", "key [SAMPLES count]",           AtLeast(1), kSecond, kRead,  {ParseMemoryUsage, AnswerMemoryUsage},
   "Tell the bytes that a key takes on one replica, before compression."},
  {"memory|help",  "",                              Exactly(0), kNone,   kLocal, Help,
   "List the subcommands."},
});
// clang-format on

}  // namespace

constinit const Family kKeyCommands = {"generic", kCommands};

}  // namespace gyre::redis
