#include "server/rpc/execute_stream.h"

#include <fmt/core.h>

#include "proto/operation.h"
#include "proto/outcome.h"
#include "server/rpc/completion_queue.h"

namespace gyre::rpc {
namespace {

constexpr size_t kMaxInFlight = 4096;
constexpr size_t kMaxBytesInFlight = 16 * kMiB;
// Polls only wait, and a watch of a prefix has one for each range.
constexpr size_t kMaxPolls = 65'536;
constexpr size_t kBatchBytes = 1 * kMiB;
// Past the first, no more is submitted. Past the second, values already asked for are turned away.
constexpr size_t kUnsentBytes = 8 * kMiB;
constexpr size_t kMaxUnsentBytes = 64 * kMiB;

v1::Response Refusal(uint64_t tag, const char* reason) {
  v1::Response response;
  response.set_tag(tag);
  response.set_outcome(v1::Response::NOT_APPLIED);
  response.set_reason(reason);
  return response;
}

}  // namespace

void ExecuteStream::Start(absl::AnyInvocable<void()> finished) {
  finished_ = std::move(finished);
  Read();
}

void ExecuteStream::End(grpc::Status status) {
  if (!end_.has_value()) end_ = std::move(status);
  Wake();
}

void ExecuteStream::Read() {
  reading_ = true;
  wire_.Read(&arriving_, Then([self = shared_from_this()](bool ok) { self->OnRead(ok); }));
}

void ExecuteStream::OnRead(bool ok) {
  reading_ = false;
  if (!ok || end_.has_value()) return End(grpc::Status::OK);

  const RingPtr& ring = loop_.node().replicator().ring();
  if (ring != nullptr && arriving_.cluster() != 0 && arriving_.cluster() != Raw(ring->cluster())) {
    return End({grpc::StatusCode::FAILED_PRECONDITION,
                fmt::format("this node belongs to cluster {:016x}, and the client to {:016x}; "
                            "check the endpoints, or connect anew",
                            Raw(ring->cluster()), arriving_.cluster())});
  }
  batch_.Swap(&arriving_);
  submitted_ = 0;
  Submit();
  // Reading is a call into gRPC, which can wait until the requests are on their way.
  Wake();
}

void ExecuteStream::Submit() {
  while (submitted_ < batch_.requests_size() && in_flight_ < kMaxInFlight &&
         bytes_in_flight_ < kMaxBytesInFlight && unsent_bytes_ < kUnsentBytes) {
    v1::Request& request = *batch_.mutable_requests(submitted_++);
    if (IsPoll(request)) {
      SubmitPoll(std::move(request));
      continue;
    }
    const bool reads = !IsWrite(request);
    const auto bytes = static_cast<uint32_t>(request.ByteSizeLong());
    ++in_flight_;
    bytes_in_flight_ += bytes;
    loop_.Submit(std::move(request), [this, bytes, reads](v1::Response&& response) {
      --in_flight_;
      bytes_in_flight_ -= bytes;
      OnResponse(std::move(response), reads);
    });
  }
}

// A poll may outlast the stream. Past the bound it is refused, since waiting for room would hold up
// the requests behind it.
void ExecuteStream::SubmitPoll(v1::Request&& request) {
  if (polls_ >= kMaxPolls) {
    return OnResponse(
        Refusal(request.tag(),
                "the client has too many watches. End some, or watch a shorter prefix."),
        /*reads=*/true);
  }
  ++polls_;
  loop_.Submit(std::move(request), [weak = weak_from_this()](v1::Response&& response) {
    if (const std::shared_ptr<ExecuteStream> self = weak.lock()) {
      --self->polls_;
      self->OnResponse(std::move(response), /*reads=*/true);
    }
  });
}

void ExecuteStream::OnResponse(v1::Response&& response, bool reads) {
  Unsent& unsent = unsent_.emplace_back();
  if (reads && unsent_bytes_ > kMaxUnsentBytes) {
    unsent.response =
        Refusal(response.tag(), "the client is not taking responses as fast as it asks for them");
  } else {
    unsent.response = std::move(response);
  }
  unsent.bytes = sizeof(unsent) + unsent.response.ByteSizeLong();
  unsent_bytes_ += unsent.bytes;
  Wake();
}

void ExecuteStream::Wake() {
  if (std::exchange(awake_, true)) return;
  loop_.poller().Defer([self = shared_from_this()] { self->Flush(); });
}

void ExecuteStream::Flush() {
  awake_ = false;
  if (!writing_ && !unsent_.empty()) Write();
  Submit();
  if (submitted_ < batch_.requests_size()) return;

  if (!end_.has_value()) {
    if (!reading_) Read();
  } else if (in_flight_ == 0 && !writing_) {
    writing_ = true;
    wire_.Finish(*end_, Then([self = shared_from_this()](bool /*ok*/) { self->finished_(); }));
  }
}

void ExecuteStream::Write() {
  v1::ResponseBatch batch;
  if (const RingPtr& ring = loop_.node().replicator().ring()) batch.set_epoch(Raw(ring->epoch()));
  size_t bytes = 0;
  for (; !unsent_.empty() && bytes < kBatchBytes; unsent_.pop_front()) {
    bytes += unsent_.front().bytes;
    batch.add_responses()->Swap(&unsent_.front().response);
  }
  unsent_bytes_ -= bytes;

  // If the client is gone, reading fails too, and that ends the stream.
  writing_ = true;
  wire_.Write(batch, Then([self = shared_from_this()](bool /*ok*/) {
                self->writing_ = false;
                self->Wake();
              }));
}

}  // namespace gyre::rpc
