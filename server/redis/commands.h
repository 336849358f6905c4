#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "gyre/v1/kv.pb.h"
#include "server/redis/reply.h"

namespace gyre::redis {

using Args = absl::InlinedVector<std::string, 3>;  // The command's name comes first.
using Results = std::span<const v1::Result* const>;

struct Command {
  struct Arity {  // Without the name.
    size_t least;
    size_t most;
  };
  enum class Keys { kNone, kFirst, kAll };
  enum class Access {
    kRead,
    kWrite,
    kLocal,  // Needs only its arguments.
    kQuit,   // The same, and ends the connection.
  };

  std::span<const std::string> KeysOf(const Args& args) const;

  std::string_view name;
  Arity arity;
  Keys keys;
  Access access;
  // Adds the command's operations. A write may move from its arguments; a read leaves them, as it
  // may be asked again. Null for a command without keys.
  absl::Status (*parse)(Args& args, v1::Request& request);
  // Has one result for each operation.
  void (*answer)(const Args& args, Results results, Reply reply);
};

// The command that the arguments name, if they are as many as it takes. Here and in `parse`, an
// error's message is the whole text for Reply::Error.
absl::StatusOr<const Command*> FindCommand(const Args& args);

// Whether the argument that follows these is a key.
bool KeyComesNext(const Args& args);

bool IsNamed(std::string_view argument, std::string_view name);  // In any case.

}  // namespace gyre::redis
