#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include <absl/container/inlined_vector.h>
#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>

#include "gyre/v1/operation.pb.h"
#include "server/redis/reply.h"

// Throughout the Redis door, an error's message is the whole text for Reply::Error.
namespace gyre::redis {

using Args = absl::InlinedVector<std::string, 3>;  // The command's name comes first.

struct Connection;

// A command that has its connection to itself. All of this lasts until the command is answered.
struct Call {
  Connection& connection;
  Args& args;
  Reply reply;
};

// Ends a call, perhaps at once. It is given an error instead of a reply, never as well as one.
using Finish = absl::AnyInvocable<void(const absl::Status&)>;

// How a command is carried out: in one of three ways.
struct Handler {
  // As one operation, whose meaning lies in the core. `Parse` may move from the arguments of a
  // write. It leaves those of a read, which may be asked again. `Answer` is spared the failures
  // that read the same for every command: see AnswerOperation.
  using Parse = absl::Status (*)(Args& args, v1::Operation& operation);
  using Answer = void (*)(const Args& args, const v1::Result& result, Reply reply);
  // From what the node knows, at once.
  using Run = absl::Status (*)(const Call& call);
  // By requests of its own.
  using Start = void (*)(const Call& call, Finish finish);

  constexpr Handler(Parse to_parse, Answer to_answer) : parse(to_parse), answer(to_answer) {}
  constexpr Handler(Run to_run) : run(to_run) {}
  constexpr Handler(Start to_start) : start(to_start) {}

  Parse parse = nullptr;
  Answer answer = nullptr;
  Run run = nullptr;
  Start start = nullptr;
};

// How many arguments follow the name, or a subcommand's two names.
struct Arity {
  size_t least;
  bool more;
};
constexpr Arity Exactly(size_t count) { return {count, false}; }
constexpr Arity AtLeast(size_t count) { return {count, true}; }

// Which arguments are keys, as COMMAND tells it. A `last` of -1 is the last argument.
struct Keys {
  bool Include(int index) const {
    return step > 0 && index >= first && (last < 0 || index <= last) && (index - first) % step == 0;
  }
  size_t CountAmong(size_t args) const {
    return step == 0 ? 0 : ((last < 0 ? args - 1 : last) - first) / step + 1;
  }

  int first;
  int last;
  int step;
};
inline constexpr Keys kNone = {0, 0, 0};
inline constexpr Keys kFirst = {1, 1, 1};
inline constexpr Keys kSecond = {2, 2, 1};
inline constexpr Keys kTwo = {1, 2, 1};
inline constexpr Keys kAll = {1, -1, 1};
inline constexpr Keys kPairs = {1, -1, 2};

enum class Access {
  kRead,
  kWrite,
  kLocal,    // Touches no data.
  kControl,  // The same, and is not queued by MULTI.
};

struct Command {
  std::string_view name;  // In lower case. A subcommand's is like "client|id".
  std::string_view usage;
  Arity arity;
  Keys keys;
  Access access;
  Handler handler;
  std::string_view summary;
};

// Related commands. A subcommand follows its parent.
struct Family {
  std::string_view group;  // What COMMAND DOCS calls it.
  std::span<const Command> commands;
};

}  // namespace gyre::redis
