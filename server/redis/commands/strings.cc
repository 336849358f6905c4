#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "server/redis/commands/common.h"

namespace gyre::redis {
namespace {

// The option of SET or GETEX that says when the key ends. It may be repeated, but not mixed.
class Lifetime {
 public:
  // `untimed` is the command's one such option that takes no time.
  explicit Lifetime(std::string_view untimed) : untimed_(untimed) {}

  bool given() const { return !option_.empty(); }
  bool timed() const { return unit_.has_value(); }

  // Takes args[index] and its time, if it is such an option.
  bool Take(const Args& args, size_t& index) {
    constexpr std::array<std::pair<std::string_view, TimeUnit>, 4> kUnits = {
        {{"EX", kSeconds},
         {"PX", kMilliseconds},
         {"EXAT", kUnixSeconds},
         {"PXAT", kUnixMilliseconds}}};
    if (given() && !IsNamed(args[index], option_)) return false;
    option_ = args[index];
    for (const auto& [name, unit] : kUnits) {
      if (!IsNamed(option_, name) || index + 1 == args.size()) continue;
      unit_ = unit;
      time_ = args[++index];
      return true;
    }
    return IsNamed(option_, untimed_);
  }

  // Only if `timed`.
  absl::Status Parse(const Args& args, v1::Expiry& expiry) const {
    return ParseExpiry(args[0], time_, *unit_, Times::kPositive, expiry);
  }

 private:
  std::string_view untimed_;
  std::string_view option_;
  std::optional<TimeUnit> unit_;
  std::string_view time_;
};

v1::PutRequest& MakePut(std::string& key, std::string& value, v1::Operation& operation) {
  v1::PutRequest& put = *operation.mutable_put();
  put.set_key(std::move(key));
  put.set_value(std::move(value));
  return put;
}

absl::Status ParseGet(Args& args, v1::Operation& operation) {
  operation.mutable_get()->set_key(args[1]);
  return absl::OkStatus();
}

void AnswerValue(const Args& /*args*/, const v1::Result& result, Reply reply) {
  Succeeded(result) ? reply.Bulk(result.value()) : reply.Null();
}

void AnswerFormerValue(const Args& /*args*/, const v1::Result& result, Reply reply) {
  result.had_value() ? reply.Bulk(result.value()) : reply.Null();
}

absl::Status ParseSet(Args& args, v1::Operation& operation) {
  v1::PutRequest& put = MakePut(args[1], args[2], operation);
  Lifetime lifetime("KEEPTTL");
  for (size_t index = 3; index < args.size(); ++index) {
    if (IsNamed(args[index], "NX") && !put.condition().if_present()) {
      put.mutable_condition()->set_if_absent(true);
    } else if (IsNamed(args[index], "XX") && !put.condition().if_absent()) {
      put.mutable_condition()->set_if_present(true);
    } else if (IsNamed(args[index], "GET")) {
      put.set_return_value(true);
    } else if (!lifetime.Take(args, index)) {
      return SyntaxError();
    }
  }
  if (lifetime.timed()) return lifetime.Parse(args, *put.mutable_expiry());
  if (lifetime.given()) put.mutable_expiry()->set_keep(true);
  return absl::OkStatus();
}

void AnswerSet(const Args& args, const v1::Result& result, Reply reply) {
  for (const std::string& option : std::span(args).subspan(3)) {
    if (IsNamed(option, "GET")) return AnswerFormerValue(args, result, reply);
  }
  Succeeded(result) ? reply.Ok() : reply.Null();
}

absl::Status ParseSetnx(Args& args, v1::Operation& operation) {
  MakePut(args[1], args[2], operation).mutable_condition()->set_if_absent(true);
  return absl::OkStatus();
}

template <TimeUnit kUnit>
absl::Status ParseSetex(Args& args, v1::Operation& operation) {
  v1::PutRequest& put = MakePut(args[1], args[3], operation);
  return ParseExpiry(args[0], args[2], kUnit, Times::kPositive, *put.mutable_expiry());
}

absl::Status ParseGetset(Args& args, v1::Operation& operation) {
  MakePut(args[1], args[2], operation).set_return_value(true);
  return absl::OkStatus();
}

absl::Status ParseGetdel(Args& args, v1::Operation& operation) {
  operation.mutable_remove()->set_key(std::move(args[1]));
  operation.mutable_remove()->set_return_value(true);
  return absl::OkStatus();
}

std::optional<Lifetime> LifetimeOfGetex(const Args& args) {
  Lifetime lifetime("PERSIST");
  for (size_t index = 2; index < args.size(); ++index) {
    if (!lifetime.Take(args, index)) return std::nullopt;
  }
  return lifetime;
}

// Redis minds a bad time only if the key holds a string, so that case is a read.
absl::Status ParseGetex(Args& args, v1::Operation& operation) {
  const std::optional<Lifetime> lifetime = LifetimeOfGetex(args);
  if (!lifetime.has_value()) return SyntaxError();
  v1::ExpireRequest& expire = *operation.mutable_expire();
  if (!lifetime->given() ||
      (lifetime->timed() && !lifetime->Parse(args, *expire.mutable_expiry()).ok())) {
    return ParseGet(args, operation);
  }
  expire.set_key(args[1]);
  expire.set_return_value(true);
  return absl::OkStatus();
}

void AnswerGetex(const Args& args, const v1::Result& result, Reply reply) {
  // Only the read has a value without `had_value`.
  if (const Lifetime lifetime = *LifetimeOfGetex(args);
      lifetime.timed() && Succeeded(result) && !result.had_value()) {
    v1::Expiry unused;
    return reply.Error(lifetime.Parse(args, unused));
  }
  AnswerValue(args, result, reply);
}

absl::Status ParseMget(Args& args, v1::Operation& operation) {
  v1::BatchRequest& batch = *operation.mutable_batch();
  batch.set_keep_going(true);
  for (const std::string& key : std::span(args).subspan(1)) {
    batch.add_operations()->mutable_get()->set_key(key);
  }
  return absl::OkStatus();
}

void AnswerValues(const Args& args, const v1::Result& result, Reply reply) {
  reply.Array(result.results_size());
  for (const v1::Result& each : result.results()) AnswerValue(args, each, reply);
}

absl::Status ParseMset(Args& args, v1::Operation& operation) {
  if (args.size() % 2 == 0) return WrongArity(args[0]);
  for (size_t index = 1; index < args.size(); index += 2) {
    MakePut(args[index], args[index + 1], *operation.mutable_batch()->add_operations());
  }
  return absl::OkStatus();
}

// Checks come before all puts, so a key may be named twice.
absl::Status ParseMsetnx(Args& args, v1::Operation& operation) {
  for (size_t index = 1; index < args.size(); index += 2) {
    v1::BatchRequest::Check& check = *operation.mutable_batch()->add_checks();
    check.set_key(args[index]);
    check.mutable_condition()->set_if_absent(true);
  }
  return ParseMset(args, operation);
}

// The amount is 1 unless an argument gives it.
template <int kSign>
absl::Status ParseAdd(Args& args, v1::Operation& operation) {
  const std::optional<int64_t> amount = args.size() > 2 ? ParseInteger(args[2]) : 1;
  if (!amount.has_value()) return NotAnInteger();
  if (kSign < 0 && *amount == std::numeric_limits<int64_t>::min()) {
    return Error("ERR decrement would overflow");
  }
  operation.mutable_increment()->set_key(std::move(args[1]));
  operation.mutable_increment()->set_amount(kSign * *amount);
  return absl::OkStatus();
}

absl::Status ParseAddFloat(Args& args, v1::Operation& operation) {
  operation.mutable_add_float()->set_key(std::move(args[1]));
  operation.mutable_add_float()->set_amount(std::move(args[2]));
  return absl::OkStatus();
}

absl::Status ParseAppend(Args& args, v1::Operation& operation) {
  operation.mutable_splice()->set_key(std::move(args[1]));
  operation.mutable_splice()->set_value(std::move(args.back()));
  return absl::OkStatus();
}

absl::Status ParseSetrange(Args& args, v1::Operation& operation) {
  const std::optional<int64_t> offset = ParseInteger(args[2]);
  if (!offset.has_value()) return NotAnInteger();
  if (*offset < 0) return Error("ERR offset is out of range");
  operation.mutable_splice()->set_offset(*offset);
  return ParseAppend(args, operation);
}

absl::Status ParseGetrange(Args& args, v1::Operation& operation) {
  const std::optional<int64_t> first = ParseInteger(args[2]);
  const std::optional<int64_t> last = ParseInteger(args[3]);
  if (!first.has_value() || !last.has_value()) return NotAnInteger();
  operation.mutable_get()->mutable_slice()->set_first(*first);
  operation.mutable_get()->mutable_slice()->set_last(*last);
  return ParseGet(args, operation);
}

void AnswerSlice(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Bulk(result.value());
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name         usage                       arity       keys    access  handler, and summary
  {"get",         "key",                      Exactly(1), kFirst, kRead,  {ParseGet, AnswerValue},
   "Read a string."},
  {"mget",        "key...",                   AtLeast(1), kAll,   kRead,  {ParseMget, AnswerValues},
   "Read many strings, range by range."},
  {"getrange",    "key start end",            Exactly(3), kFirst, kRead,  {ParseGetrange, AnswerSlice},
   "Read part of a string."},
  {"substr",      "key start end",            Exactly(3), kFirst, kRead,  {ParseGetrange, AnswerSlice},
   "The same as GETRANGE."},
  {"strlen",      "key",                      Exactly(1), kFirst, kRead,  {ParseInspect, AnswerLength<v1::STRING>},
   "Count a string's bytes."},
  {"set",         "key value [NX|XX] [GET] [EX|PX|EXAT|PXAT time] [KEEPTTL]",
                                              AtLeast(2), kFirst, kWrite, {ParseSet, AnswerSet},
   "Write a string."},
  {"setnx",       "key value",                Exactly(2), kFirst, kWrite, {ParseSetnx, AnswerApplied},
   "Write a string if the key is absent."},
  {"setex",       "key seconds value",        Exactly(3), kFirst, kWrite, {ParseSetex<kSeconds>, AnswerOk},
   "Write a string that expires."},
  {"psetex",      "key milliseconds value",   Exactly(3), kFirst, kWrite, {ParseSetex<kMilliseconds>, AnswerOk},
   "Write a string that expires."},
  {"mset",        "key value [key value]...", AtLeast(2), kPairs, kWrite, {ParseMset, AnswerOk},
   "Write many strings of one range."},
  {"msetnx",      "key value [key value]...", AtLeast(2), kPairs, kWrite, {ParseMsetnx, AnswerApplied},
   "Write many strings of one range, if all are absent."},
  {"getset",      "key value",                Exactly(2), kFirst, kWrite, {ParseGetset, AnswerFormerValue},
   "Write a string, and return the one before."},
  {"getdel",      "key",                      Exactly(1), kFirst, kWrite, {ParseGetdel, AnswerFormerValue},
   "Read a string, and delete it."},
  {"getex",       "key [EX|PX|EXAT|PXAT time] [PERSIST]",
                                              AtLeast(1), kFirst, kWrite, {ParseGetex, AnswerGetex},
   "Read a string, and set its deadline."},
  {"append",      "key value",                Exactly(2), kFirst, kWrite, {ParseAppend, AnswerNumber},
   "Add to the end of a string."},
  {"setrange",    "key offset value",         Exactly(3), kFirst, kWrite, {ParseSetrange, AnswerNumber},
   "Overwrite part of a string."},
  {"incr",        "key",                      Exactly(1), kFirst, kWrite, {ParseAdd<1>, AnswerSum},
   "Add 1 to an integer."},
  {"decr",        "key",                      Exactly(1), kFirst, kWrite, {ParseAdd<-1>, AnswerSum},
   "Subtract 1 from an integer."},
  {"incrby",      "key amount",               Exactly(2), kFirst, kWrite, {ParseAdd<1>, AnswerSum},
   "Add to an integer."},
  {"decrby",      "key amount",               Exactly(2), kFirst, kWrite, {ParseAdd<-1>, AnswerSum},
   "Subtract from an integer."},
  {"incrbyfloat", "key amount",               Exactly(2), kFirst, kWrite, {ParseAddFloat, AnswerFloatSum},
   "Add to a fraction."},
});
// clang-format on

}  // namespace

constinit const Family kStringCommands = {"string", kCommands};

}  // namespace gyre::redis
