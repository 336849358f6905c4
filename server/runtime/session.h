#pragma once

#include <string_view>

#include <absl/functional/any_invocable.h>

#include "server/runtime/byte_queue.h"

namespace gyre::runtime {

// One client's conversation in some protocol: bytes in and bytes out, with no socket.
class Session {
 public:
  // Asks for a call to Advance, later.
  using Wake = absl::AnyInvocable<void()>;

  virtual ~Session() = default;

  virtual bool wants_input() const = 0;
  virtual void Receive(std::string_view bytes) = 0;
  // Nothing more will be received. What has been is still answered.
  virtual void EndInput() = 0;

  // Does what has become possible, as when output was taken.
  virtual void Advance() = 0;
  virtual ByteQueue& output() = 0;

  // It will add no more output, and may be destroyed.
  virtual bool finished() const = 0;
};

}  // namespace gyre::runtime
