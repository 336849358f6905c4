#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "server/redis/commands/common.h"

namespace gyre::redis {
namespace {

// Asks for the fields that follow the key, or for all if none does.
absl::Status ParseNames(Args& args, v1::Operation& operation) {
  v1::GetFieldsRequest& get = *operation.mutable_get_fields();
  get.set_key(args[1]);
  for (const std::string& name : std::span(args).subspan(2)) get.add_names(name);
  return absl::OkStatus();
}

// An absent key has no fields in its result.
const v1::Field& FieldOf(const v1::Result& result, int index) {
  return index < result.fields_size() ? result.fields(index) : v1::Field::default_instance();
}

void WriteValue(const v1::Field& field, Reply reply) {
  field.has_value() ? reply.Bulk(field.value()) : reply.Null();
}

void AnswerHget(const Args& /*args*/, const v1::Result& result, Reply reply) {
  WriteValue(FieldOf(result, 0), reply);
}

void AnswerHmget(const Args& args, const v1::Result& result, Reply reply) {
  reply.Array(args.size() - 2);
  for (size_t index = 0; index < args.size() - 2; ++index)
    WriteValue(FieldOf(result, index), reply);
}

void AnswerHexists(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Integer(FieldOf(result, 0).has_value() ? 1 : 0);
}

void AnswerHstrlen(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Integer(FieldOf(result, 0).value().size());
}

void AnswerHgetall(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Map(result.fields_size());
  for (const v1::Field& field : result.fields()) reply.Entry(field.name(), field.value());
}

void AnswerHkeys(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Array(result.fields_size());
  for (const v1::Field& field : result.fields()) reply.Bulk(field.name());
}

void AnswerHvals(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Array(result.fields_size());
  for (const v1::Field& field : result.fields()) reply.Bulk(field.value());
}

absl::Status ParseHscan(Args& args, v1::Operation& operation) {
  operation.mutable_get_fields()->set_key(args[1]);
  return ParseCursor(args[2]).status();
}

// A hash is one value, so one call returns all of it, as Redis does for a small one. Redis looks at
// the options only if the key exists.
void AnswerHscan(const Args& args, const v1::Result& result, Reply reply) {
  std::vector<const v1::Field*> matches;
  if (Succeeded(result)) {
    const auto options = ScanOptions::Parse(std::span(args).subspan(3), /*takes_type=*/false);
    if (!options.ok()) return reply.Error(options.status());
    for (const v1::Field& field : result.fields()) {
      if (options->match.Matches(field.name())) matches.push_back(&field);
    }
  }
  reply.Array(2);
  reply.Bulk("0");
  reply.Array(2 * matches.size());
  for (const v1::Field* field : matches) reply.Entry(field->name(), field->value());
}

absl::Status ParseHrandfield(Args& args, v1::Operation& operation) {
  operation.mutable_get_fields()->set_key(args[1]);
  if (args.size() == 2) return absl::OkStatus();

  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  const std::optional<int64_t> count = ParseInteger(args[2]);
  if (!count.has_value()) return NotAnInteger();
  if (*count < -kMost) {
    return Error("ERR value is out of range, value must between {} and {}", -kMost, kMost);
  }
  if (args.size() == 3) return absl::OkStatus();
  if (args.size() > 4 || !IsNamed(args[3], "WITHVALUES")) return SyntaxError();
  return std::abs(*count) > kMost / 2 ? Error("ERR value is out of range") : absl::OkStatus();
}

// A negative count allows repeats, so it alone could ask for more than the hash holds.
absl::StatusOr<std::vector<const v1::Field*>> Draw(const v1::Result& hash, int64_t count,
                                                   bool with_values) {
  thread_local std::mt19937_64 random{std::random_device()()};
  std::vector<const v1::Field*> drawn;
  if (count >= 0 || hash.fields().empty()) {
    std::sample(hash.fields().pointer_begin(), hash.fields().pointer_end(),
                std::back_inserter(drawn), std::max<int64_t>(count, 0), random);
    return drawn;
  }
  for (size_t bytes = 0; std::ssize(drawn) < -count;) {
    if (drawn.size() == kMaxRequestKeys || bytes > kMaxValueBytes) {
      return Error("ERR value is out of range: the reply would pass {} fields or {}; ask for fewer",
                   kMaxRequestKeys, FormatBytes(kMaxValueBytes));
    }
    const v1::Field& field = hash.fields(random() % hash.fields_size());
    bytes += field.name().size() + (with_values ? field.value().size() : 0);
    drawn.push_back(&field);
  }
  return drawn;
}

void AnswerHrandfield(const Args& args, const v1::Result& result, Reply reply) {
  const bool counted = args.size() > 2;
  const bool with_values = args.size() > 3;
  const auto drawn = Draw(result, counted ? *ParseInteger(args[2]) : 1, with_values);
  if (!drawn.ok()) return reply.Error(drawn.status());
  if (!counted) return drawn->empty() ? reply.Null() : reply.Bulk(drawn->front()->name());

  const bool paired = with_values && reply.protocol() == Protocol::kResp3;
  reply.Array(drawn->size() * (with_values && !paired ? 2 : 1));
  for (const v1::Field* field : *drawn) {
    if (paired) reply.Array(2);
    reply.Bulk(field->name());
    if (with_values) reply.Bulk(field->value());
  }
}

absl::Status ParseHset(Args& args, v1::Operation& operation) {
  if (args.size() % 2 != 0) return WrongArity(args[0]);
  v1::PutFieldsRequest& put = *operation.mutable_put_fields();
  put.set_key(std::move(args[1]));
  put.mutable_fields()->Reserve(args.size() / 2 - 1);
  for (size_t index = 2; index < args.size(); index += 2) {
    v1::Field& field = *put.add_fields();
    field.set_name(std::move(args[index]));
    field.set_value(std::move(args[index + 1]));
  }
  return absl::OkStatus();
}

absl::Status ParseHsetnx(Args& args, v1::Operation& operation) {
  operation.mutable_put_fields()->set_only_new(true);
  return ParseHset(args, operation);
}

absl::Status ParseHdel(Args& args, v1::Operation& operation) {
  v1::DeleteFieldsRequest& remove = *operation.mutable_remove_fields();
  remove.set_key(std::move(args[1]));
  for (std::string& name : std::span(args).subspan(2)) remove.add_names(std::move(name));
  return absl::OkStatus();
}

absl::Status ParseHincrby(Args& args, v1::Operation& operation) {
  const std::optional<int64_t> amount = ParseInteger(args[3]);
  if (!amount.has_value()) return NotAnInteger();
  v1::IncrementRequest& increment = *operation.mutable_increment();
  increment.set_key(std::move(args[1]));
  increment.set_field(std::move(args[2]));
  increment.set_amount(*amount);
  return absl::OkStatus();
}

void AnswerHincrby(const Args& args, const v1::Result& result, Reply reply) {
  if (result.code() != v1::Result::NOT_AN_INTEGER) return AnswerSum(args, result, reply);
  reply.Error("ERR hash value is not an integer");
}

absl::Status ParseHincrbyfloat(Args& args, v1::Operation& operation) {
  const std::optional<long double> amount = ParseFloat(args[3]);
  if (!amount.has_value()) return NotAFloat();
  if (!std::isfinite(*amount)) return Error("ERR value is NaN or Infinity");
  v1::AddFloatRequest& add = *operation.mutable_add_float();
  add.set_key(std::move(args[1]));
  add.set_field(std::move(args[2]));
  add.set_amount(std::move(args[3]));
  return absl::OkStatus();
}

void AnswerHincrbyfloat(const Args& args, const v1::Result& result, Reply reply) {
  if (result.code() != v1::Result::NOT_A_FLOAT) return AnswerFloatSum(args, result, reply);
  reply.Error("ERR hash value is not a float");
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name          usage                      arity       keys    access  handler, and summary
  {"hget",         "key field",               Exactly(2), kFirst, kRead,  {ParseNames, AnswerHget},
   "Read a field."},
  {"hmget",        "key field...",            AtLeast(2), kFirst, kRead,  {ParseNames, AnswerHmget},
   "Read many fields."},
  {"hgetall",      "key",                     Exactly(1), kFirst, kRead,  {ParseNames, AnswerHgetall},
   "Read all fields, in the order in which they were added."},
  {"hkeys",        "key",                     Exactly(1), kFirst, kRead,  {ParseNames, AnswerHkeys},
   "Read the names of all fields."},
  {"hvals",        "key",                     Exactly(1), kFirst, kRead,  {ParseNames, AnswerHvals},
   "Read the values of all fields."},
  {"hexists",      "key field",               Exactly(2), kFirst, kRead,  {ParseNames, AnswerHexists},
   "Tell whether a field exists."},
  {"hlen",         "key",                     Exactly(1), kFirst, kRead,  {ParseInspect, AnswerLength<v1::HASH>},
   "Count the fields."},
  {"hstrlen",      "key field",               Exactly(2), kFirst, kRead,  {ParseNames, AnswerHstrlen},
   "Count a field's bytes."},
  {"hrandfield",   "key [count] [WITHVALUES]", AtLeast(1), kFirst, kRead, {ParseHrandfield, AnswerHrandfield},
   "Draw fields at random. With repeats, up to 100,000 or 16 MiB."},
  {"hscan",        "key cursor [MATCH pattern] [COUNT count]",
                                              AtLeast(2), kFirst, kRead,  {ParseHscan, AnswerHscan},
   "Read the fields that match, all in one call."},
  {"hset",         "key field value [field value]...",
                                              AtLeast(3), kFirst, kWrite, {ParseHset, AnswerNumber},
   "Write fields, and count the new ones."},
  {"hmset",        "key field value [field value]...",
                                              AtLeast(3), kFirst, kWrite, {ParseHset, AnswerOk},
   "Write fields."},
  {"hsetnx",       "key field value",         Exactly(3), kFirst, kWrite, {ParseHsetnx, AnswerNumber},
   "Write a field if it is absent."},
  {"hdel",         "key field...",            AtLeast(2), kFirst, kWrite, {ParseHdel, AnswerNumber},
   "Delete fields. The key goes with its last."},
  {"hincrby",      "key field amount",        Exactly(3), kFirst, kWrite, {ParseHincrby, AnswerHincrby},
   "Add to an integer in a field."},
  {"hincrbyfloat", "key field amount",        Exactly(3), kFirst, kWrite, {ParseHincrbyfloat, AnswerHincrbyfloat},
   "Add to a fraction in a field."},
});
// clang-format on

}  // namespace

constinit const Family kHashCommands = {"hash", kCommands};

}  // namespace gyre::redis
