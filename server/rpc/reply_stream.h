#pragma once

#include <memory>
#include <optional>

#include <absl/functional/any_invocable.h>
#include <grpcpp/server_context.h>

#include "base/units.h"

namespace gyre::rpc {

// A call that is answered with a stream of messages. It makes the next only once gRPC has taken the
// last, so a slow client slows it down. A write that fails, as after a cancel, ends it. For the
// loop's thread.
class ReplyStream : public std::enable_shared_from_this<ReplyStream> {
 public:
  virtual ~ReplyStream() = default;

  grpc::ServerContext* context() { return &context_; }

  // Once the call has arrived. It may have been ended first.
  void Start(absl::AnyInvocable<void()> finished);
  // Ends the call with this status, and soon even if the client reads nothing. The first call
  // counts.
  void End(grpc::Status status);
  // A few times a second.
  void Tick(Instant now);

 protected:
  // Calls Produce if the client can take a message.
  void Advance();
  // The tag for the write that Produce leads to, then or later.
  void* BeginWrite();
  bool ending() const { return end_.has_value(); }

 private:
  virtual void Produce() = 0;
  virtual void OnTick(Instant /*now*/) {}
  virtual void Finish(const grpc::Status& status, void* tag) = 0;

  grpc::ServerContext context_;
  absl::AnyInvocable<void()> finished_;  // Null until it has started.
  std::optional<grpc::Status> end_;
  bool writing_ = false;
  bool finishing_ = false;
  int ticks_since_end_ = 0;
};

}  // namespace gyre::rpc
