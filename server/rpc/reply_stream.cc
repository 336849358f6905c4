#include "server/rpc/reply_stream.h"

#include <utility>

#include "server/rpc/completion_queue.h"

namespace gyre::rpc {
namespace {

// How long the last message may hold up the status.
constexpr int kTicksToEnd = 3;

}  // namespace

void ReplyStream::Start(absl::AnyInvocable<void()> finished) {
  finished_ = std::move(finished);
  Advance();
}

void ReplyStream::End(grpc::Status status) {
  if (!ending()) end_ = std::move(status);
  Advance();
}

void ReplyStream::Tick(Instant now) {
  if (!ending()) return OnTick(now);
  if (writing_ && ++ticks_since_end_ == kTicksToEnd) context_.TryCancel();
}

void ReplyStream::Advance() {
  if (writing_ || finishing_ || finished_ == nullptr) return;
  if (!ending()) return Produce();
  finishing_ = true;
  Finish(*end_, Then([self = shared_from_this()](bool /*ok*/) { self->finished_(); }));
}

void* ReplyStream::BeginWrite() {
  writing_ = true;
  return Then([self = shared_from_this()](bool ok) {
    self->writing_ = false;
    if (!ok) return self->End(grpc::Status::CANCELLED);
    self->Advance();
  });
}

}  // namespace gyre::rpc
