#include "server/redis/commands.h"

#include <algorithm>
#include <array>
#include <limits>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "base/text.h"

namespace gyre::redis {
namespace {

constexpr std::string_view kNotAnInteger = "ERR value is not an integer or out of range";

absl::Status Error(std::string_view text) { return absl::InvalidArgumentError(ToAbsl(text)); }

absl::Status ParseGet(Args& args, v1::Request& request) {
  request.add_operations()->mutable_get()->set_key(args[1]);
  return absl::OkStatus();
}

absl::Status RefuseSetOption(std::string_view option) {
  for (const char* known : {"XX", "GET", "IFEQ", "EX", "PX", "EXAT", "PXAT", "KEEPTTL"}) {
    if (IsNamed(option, known)) {
      return Error(fmt::format("ERR SET's option {} is not supported; only NX is", known));
    }
  }
  return Error("ERR syntax error");
}

absl::Status ParseSet(Args& args, v1::Request& request) {
  v1::PutRequest& put = *request.add_operations()->mutable_put();
  for (const std::string& option : std::span(args).subspan(3)) {
    if (!IsNamed(option, "NX")) return RefuseSetOption(option);
    put.mutable_condition()->set_if_absent(true);
  }
  put.set_key(std::move(args[1]));
  put.set_value(std::move(args[2]));
  return absl::OkStatus();
}

absl::Status ParseDel(Args& args, v1::Request& request) {
  for (std::string& key : std::span(args).subspan(1)) {
    request.add_operations()->mutable_remove()->set_key(std::move(key));
  }
  return absl::OkStatus();
}

// The amount is 1 unless an argument gives it.
absl::Status ParseAddition(Args& args, v1::Request& request, int sign) {
  const std::optional<int64_t> amount = args.size() > 2 ? ParseInteger(args[2]) : 1;
  if (!amount.has_value()) return Error(kNotAnInteger);
  if (sign < 0 && *amount == std::numeric_limits<int64_t>::min()) {
    return Error("ERR decrement would overflow");
  }
  v1::IncrementRequest& increment = *request.add_operations()->mutable_increment();
  increment.set_key(std::move(args[1]));
  increment.set_amount(sign * *amount);
  return absl::OkStatus();
}

absl::Status ParseIncr(Args& args, v1::Request& request) { return ParseAddition(args, request, 1); }

absl::Status ParseDecr(Args& args, v1::Request& request) {
  return ParseAddition(args, request, -1);
}

bool Succeeded(const v1::Result* result) { return result->code() == v1::Result::OK; }

void AnswerOk(const Args& /*args*/, Results results, Reply reply) {
  std::ranges::all_of(results, Succeeded) ? reply.Simple("OK") : reply.Null();
}

void AnswerEcho(const Args& args, Results /*results*/, Reply reply) {
  args.size() > 1 ? reply.Bulk(args[1]) : reply.Simple("PONG");
}

void AnswerValue(const Args& /*args*/, Results results, Reply reply) {
  Succeeded(results[0]) ? reply.Bulk(results[0]->value()) : reply.Null();
}

void AnswerCount(const Args& /*args*/, Results results, Reply reply) {
  reply.Integer(std::ranges::count_if(results, Succeeded));
}

void AnswerSum(const Args& /*args*/, Results results, Reply reply) {
  if (Succeeded(results[0])) return reply.Integer(results[0]->number());
  reply.Error(results[0]->code() == v1::Result::WOULD_OVERFLOW
                  ? "ERR increment or decrement would overflow"
                  : kNotAnInteger);
}

constexpr Command::Arity Exactly(size_t count) { return {count, count}; }
constexpr Command::Arity AtMost(size_t count) { return {0, count}; }
constexpr Command::Arity AtLeast(size_t count) {
  return {count, std::numeric_limits<size_t>::max()};
}

using enum Command::Keys;
using enum Command::Access;

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name    arity       keys    access  parse      answer
  {"get",    Exactly(1), kFirst, kRead,  ParseGet,  AnswerValue},
  {"set",    AtLeast(2), kFirst, kWrite, ParseSet,  AnswerOk},
  {"del",    AtLeast(1), kAll,   kWrite, ParseDel,  AnswerCount},
  {"incr",   Exactly(1), kFirst, kWrite, ParseIncr, AnswerSum},
  {"incrby", Exactly(2), kFirst, kWrite, ParseIncr, AnswerSum},
  {"decr",   Exactly(1), kFirst, kWrite, ParseDecr, AnswerSum},
  {"decrby", Exactly(2), kFirst, kWrite, ParseDecr, AnswerSum},
  {"ping",   AtMost(1),  kNone,  kLocal, nullptr,   AnswerEcho},
  {"echo",   Exactly(1), kNone,  kLocal, nullptr,   AnswerEcho},
  {"quit",   AtLeast(0), kNone,  kQuit,  nullptr,   AnswerOk},
});
// clang-format on

const Command* LookUp(std::string_view name) {
  const auto* found =
      std::ranges::find_if(kCommands, [&](const Command& row) { return IsNamed(name, row.name); });
  return found == kCommands.end() ? nullptr : found;
}

// In Redis's words, which clients match to fall back from newer commands.
absl::Status UnknownCommand(const Args& args) {
  constexpr size_t kShownBytes = 128;
  std::string shown;
  for (size_t i = 1; i < args.size() && shown.size() < kShownBytes; ++i) {
    shown += fmt::format("'{}' ", Printable(args[i]));
  }
  return Error(fmt::format("ERR unknown command '{}', with args beginning with: {}",
                           Printable(args[0]), shown));
}

}  // namespace

std::span<const std::string> Command::KeysOf(const Args& args) const {
  return std::span(args).subspan(1, keys == kAll ? args.size() - 1 : keys == kFirst ? 1 : 0);
}

absl::StatusOr<const Command*> FindCommand(const Args& args) {
  const Command* command = LookUp(args[0]);
  if (command == nullptr) return UnknownCommand(args);
  if (args.size() - 1 < command->arity.least || args.size() - 1 > command->arity.most) {
    return Error(fmt::format("ERR wrong number of arguments for '{}' command", command->name));
  }
  return command;
}

bool KeyComesNext(const Args& args) {
  const Command* command = args.empty() ? nullptr : LookUp(args[0]);
  if (command == nullptr) return false;
  return command->keys == kAll || (command->keys == kFirst && args.size() == 1);
}

bool IsNamed(std::string_view argument, std::string_view name) {
  return std::ranges::equal(argument, name, {}, absl::ascii_tolower, absl::ascii_tolower);
}

}  // namespace gyre::redis
