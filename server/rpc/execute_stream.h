#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>

#include <absl/functional/any_invocable.h>

#include "gyre/v1/kv.grpc.pb.h"
#include "server/runtime/loop.h"

namespace gyre::rpc {

// One call of KV.Execute. Responses that are ready together share a message. It stops reading while
// many requests are in flight, or the client is not taking responses. For the loop's thread.
class ExecuteStream : public std::enable_shared_from_this<ExecuteStream> {
 public:
  using Wire = grpc::ServerAsyncReaderWriter<v1::ResponseBatch, v1::RequestBatch>;

  explicit ExecuteStream(runtime::Loop& loop) : loop_(loop) {}

  grpc::ServerContext* context() { return &context_; }
  Wire* wire() { return &wire_; }

  // The stream must be kept until it calls `finished`, or the loop turns no more.
  void Start(absl::AnyInvocable<void()> finished);
  // Reads no more, answers all but the polls that it has read, and ends with this status. The first
  // call counts.
  void End(grpc::Status status);

 private:
  struct Unsent {
    v1::Response response;
    size_t bytes;
  };

  void Read();
  void OnRead(bool ok);
  void Submit();
  void SubmitPoll(v1::Request&& request);
  void OnResponse(v1::Response&& response, bool reads);
  void Wake();
  void Flush();
  void Write();

  runtime::Loop& loop_;
  grpc::ServerContext context_;
  Wire wire_{&context_};
  absl::AnyInvocable<void()> finished_;

  v1::RequestBatch arriving_;  // gRPC's while a read is under way.
  v1::RequestBatch batch_;
  int submitted_ = 0;  // Of `batch_`.
  size_t polls_ = 0;
  size_t in_flight_ = 0;  // Without polls.
  size_t bytes_in_flight_ = 0;
  std::deque<Unsent> unsent_;
  size_t unsent_bytes_ = 0;

  std::optional<grpc::Status> end_;
  bool reading_ = false;
  bool writing_ = false;  // For good, once the status is being sent.
  bool awake_ = false;    // A flush is on its way.
};

}  // namespace gyre::rpc
