// Parts of rows that several families use.
#pragma once

#include "base/text.h"
#include "server/redis/arguments.h"
#include "server/redis/execute.h"
#include "server/redis/table.h"

namespace gyre::redis {

using enum Access;

inline bool Succeeded(const v1::Result& result) { return result.code() == v1::Result::OK; }

// For a command that does far more work for each argument than it took to send it.
inline absl::Status CheckFewArguments(const Args& args) {
  constexpr size_t kMost = 1024;
  if (args.size() <= kMost) return absl::OkStatus();
  return Error("ERR the command has {} arguments, past its limit of {}; send several", args.size(),
               kMost);
}

inline absl::Status ParseInspect(Args& args, v1::Operation& operation) {
  operation.mutable_inspect()->set_key(args[1]);
  return absl::OkStatus();
}

inline void AnswerOk(const Args& /*args*/, const v1::Result& /*result*/, Reply reply) {
  reply.Ok();
}

// 1, or 0 if the key was absent or a condition failed.
inline void AnswerApplied(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Integer(Succeeded(result) ? 1 : 0);
}

inline void AnswerNumber(const Args& /*args*/, const v1::Result& result, Reply reply) {
  reply.Integer(Succeeded(result) ? result.number() : 0);
}

template <v1::Type kType>
void AnswerLength(const Args& /*args*/, const v1::Result& result, Reply reply) {
  if (Succeeded(result) && result.info().type() != kType) return reply.Error(WrongType());
  reply.Integer(result.info().length());
}

// An increment's result, be it of a string or of a field.
inline void AnswerSum(const Args& /*args*/, const v1::Result& result, Reply reply) {
  if (Succeeded(result)) return reply.Integer(result.number());
  if (result.code() != v1::Result::WOULD_OVERFLOW) return reply.Error(NotAnInteger());
  reply.Error("ERR increment or decrement would overflow");
}

inline absl::Status NotAFloat() { return Error("ERR value is not a valid float"); }

inline void AnswerFloatSum(const Args& /*args*/, const v1::Result& result, Reply reply) {
  if (Succeeded(result)) return reply.Bulk(result.value());
  if (result.code() != v1::Result::WOULD_OVERFLOW) return reply.Error(NotAFloat());
  reply.Error("ERR increment would produce NaN or Infinity");
}

}  // namespace gyre::redis
