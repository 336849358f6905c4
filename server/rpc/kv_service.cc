#include "server/rpc/kv_service.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "proto/outcome.h"
#include "server/rpc/channel.h"

namespace gyre::rpc {
namespace {

// How many calls of one method gRPC can hand over in one turn of the loop.
constexpr int kExpectedCalls = 16;

constexpr std::string_view kStopping = "this node is stopping; use another";

grpc::Status StoppingStatus() { return {grpc::StatusCode::UNAVAILABLE, std::string(kStopping)}; }

// Ends a little before the deadline, so that the caller hears why, and whether it was applied.
uint32_t TimeoutMs(std::chrono::system_clock::time_point deadline) {
  if (deadline == std::chrono::system_clock::time_point::max()) return 0;
  const Duration left = deadline - std::chrono::system_clock::now();
  const Duration margin = std::clamp<Duration>(left / 10, 30ms, 200ms);
  return std::clamp<int64_t>(std::max(left - margin, left / 2) / 1ms, 1,
                             std::numeric_limits<uint32_t>::max());
}

v1::GetRequest& PlaceIn(v1::Operation& operation, const v1::GetRequest& /*kind*/) {
  return *operation.mutable_get();
}
v1::PutRequest& PlaceIn(v1::Operation& operation, const v1::PutRequest& /*kind*/) {
  return *operation.mutable_put();
}
v1::DeleteRequest& PlaceIn(v1::Operation& operation, const v1::DeleteRequest& /*kind*/) {
  return *operation.mutable_remove();
}
v1::IncrementRequest& PlaceIn(v1::Operation& operation, const v1::IncrementRequest& /*kind*/) {
  return *operation.mutable_increment();
}

void Fill(v1::GetResponse& response, v1::Result& result) {
  response.set_value(std::move(*result.mutable_value()));
  response.set_revision(result.revision());
}
void Fill(v1::PutResponse& response, v1::Result& result) {
  response.set_revision(result.revision());
}
void Fill(v1::DeleteResponse& response, v1::Result& result) {
  response.set_existed(result.code() == v1::Result::OK);
}
void Fill(v1::IncrementResponse& response, v1::Result& result) {
  response.set_value(result.number());
  response.set_revision(result.revision());
}

template <typename Response>
absl::StatusOr<Response> AnswerOf(v1::Operation::KindCase kind, v1::Response& response) {
  if (absl::Status status = StatusOf(kind, response); !status.ok()) return status;
  Response answer;
  Fill(answer, *response.mutable_results(0));
  return answer;
}

}  // namespace

template <typename Request, typename Response>
struct KvService::Unary {
  grpc::ServerContext context;
  Request request;
  grpc::ServerAsyncResponseWriter<Response> writer{&context};
};

KvService::KvService(runtime::Loop& loop, CompletionQueue& queue) : loop_(loop), queue_(queue) {}

void KvService::Start() {
  using Service = v1::KV::AsyncService;
  for (int i = 0; i < kExpectedCalls; ++i) {
    Expect<v1::GetRequest, v1::GetResponse>(&Service::RequestGet);
    Expect<v1::PutRequest, v1::PutResponse>(&Service::RequestPut);
    Expect<v1::DeleteRequest, v1::DeleteResponse>(&Service::RequestDelete);
    Expect<v1::IncrementRequest, v1::IncrementResponse>(&Service::RequestIncrement);
  }
  Expect<v1::GetRoutesRequest, v1::Routes>(&Service::RequestGetRoutes);
  ExpectStream();
}

void KvService::Close() {
  closed_ = true;
  for (const std::shared_ptr<ExecuteStream>& stream : streams_) {
    stream->End(StoppingStatus());
  }
}

template <typename Request, typename Response, typename Method>
void KvService::Expect(Method method) {
  auto call = std::make_shared<Unary<Request, Response>>();
  (service_.*method)(&call->context, &call->request, &call->writer, queue_.get(), queue_.get(),
                     Then([this, method, call](bool ok) {
                       if (!ok) return;
                       Expect<Request, Response>(method);
                       Serve(call);
                     }));
}

template <typename Request, typename Response>
void KvService::Serve(const std::shared_ptr<Unary<Request, Response>>& call) {
  ++unary_calls_;
  if constexpr (std::is_same_v<Response, v1::Routes>) {
    Finish(call, loop_.node().Routes());
  } else if (closed_) {
    Finish(call, absl::StatusOr<Response>(NotApplied(kStopping)));
  } else {
    v1::Request request;
    request.set_timeout_ms(TimeoutMs(call->context.deadline()));
    v1::Operation& operation = *request.add_operations();
    PlaceIn(operation, call->request).Swap(&call->request);
    const v1::Operation::KindCase kind = operation.kind_case();
    loop_.Submit(std::move(request), [this, call, kind](v1::Response&& response) {
      Finish(call, AnswerOf<Response>(kind, response));
    });
  }
}

template <typename Request, typename Response>
void KvService::Finish(const std::shared_ptr<Unary<Request, Response>>& call,
                       const absl::StatusOr<Response>& answer) {
  void* const tag = Then([this, call](bool /*ok*/) { --unary_calls_; });
  if (!answer.ok()) return call->writer.FinishWithError(ToGrpc(answer.status()), tag);
  call->writer.Finish(*answer, grpc::Status::OK, tag);
}

void KvService::ExpectStream() {
  auto stream = std::make_shared<ExecuteStream>(loop_);
  service_.RequestExecute(stream->context(), stream->wire(), queue_.get(), queue_.get(),
                          Then([this, stream](bool ok) {
                            if (!ok) return;
                            ExpectStream();
                            streams_.insert(stream);
                            stream->Start([this, key = stream.get()] { streams_.erase(key); });
                            if (closed_) stream->End(StoppingStatus());
                          }));
}

}  // namespace gyre::rpc
