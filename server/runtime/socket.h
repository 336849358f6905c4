#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include <absl/status/statusor.h>

#include "base/descriptor.h"
#include "server/runtime/address.h"

// TCP sockets that never block, and never hold back small writes.
namespace gyre::runtime {

// The message of an error is the system's own, such as "Address already in use".
absl::StatusOr<Descriptor> Listen(const Endpoint& endpoint);

// Invalid if nobody waits, or there is no descriptor to spare; errno tells which.
Descriptor Accept(const Descriptor& listening);

// Invalid if it fails at once. Until it is established, writes take nothing.
Descriptor Connect(const Endpoint& endpoint);

// Each returns how many bytes it moved, perhaps 0, or nothing once that direction has ended.
std::optional<size_t> ReadSome(const Descriptor& socket, std::span<char> room);
std::optional<size_t> WriteSome(const Descriptor& socket, std::string_view bytes);

// Tells the other end that nothing more will be written.
void EndWriting(const Descriptor& socket);
// Whether the other end has acknowledged all that was written, so that a reset would lose nothing.
bool AllDelivered(const Descriptor& socket);

}  // namespace gyre::runtime
