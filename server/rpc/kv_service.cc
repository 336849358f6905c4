#include "server/rpc/kv_service.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include <fmt/core.h>

#include "keyspace/multi.h"
#include "keyspace/prefix.h"
#include "proto/outcome.h"
#include "server/rpc/channel.h"
#include "server/rpc/kv_methods.h"
#include "server/rpc/prefix_streams.h"

namespace gyre::rpc {
namespace {

// How many calls of one method gRPC can hand over in one turn of the loop.
constexpr int kExpectedCalls = 16;

// Each may hold some tens of MiB for a client that does not read.
constexpr size_t kMaxScans = 16;
constexpr size_t kMaxWatches = 256;
constexpr Duration kTickInterval = 100ms;

constexpr std::string_view kStopping = "this node is stopping; use another";

grpc::Status StoppingStatus() { return {grpc::StatusCode::UNAVAILABLE, std::string(kStopping)}; }

// Ends a little before the deadline, so that the caller hears why, and whether it was applied.
std::chrono::milliseconds TimeoutOf(std::chrono::system_clock::time_point deadline) {
  if (deadline == std::chrono::system_clock::time_point::max()) return 0ms;
  const Duration left = deadline - std::chrono::system_clock::now();
  const Duration margin = std::clamp<Duration>(left / 10, 30ms, 200ms);
  return 1ms * std::clamp<int64_t>(std::max(left - margin, left / 2) / 1ms, 1,
                                   std::numeric_limits<uint32_t>::max());
}

template <typename Response>
using Reply = absl::AnyInvocable<void(absl::StatusOr<Response>)>;

template <typename Request, typename Response>
void Run(keyspace::Gateway& gateway, Request& given, std::chrono::milliseconds timeout,
         Reply<Response> reply) {
  v1::Request request;
  request.set_timeout_ms(timeout.count());
  Place(given, *request.add_operations());
  const v1::Operation::KindCase kind = request.operations(0).kind_case();
  gateway.Submit(std::move(request),
                 [kind, reply = std::move(reply)](v1::Response&& response) mutable {
                   if (const absl::Status status = StatusOf(kind, response); !status.ok())
                     return reply(status);
                   Response answer;
                   Fill(answer, *response.mutable_results(0));
                   reply(std::move(answer));
                 });
}

void Run(keyspace::Gateway& gateway, v1::MultiRequest& request, std::chrono::milliseconds timeout,
         Reply<v1::MultiResponse> reply) {
  keyspace::RunMulti(gateway, std::move(*request.mutable_operations()), timeout,
                     [reply = std::move(reply)](absl::StatusOr<keyspace::Results> results) mutable {
                       if (!results.ok()) return reply(results.status());
                       v1::MultiResponse answer;
                       answer.mutable_results()->Swap(&*results);
                       reply(std::move(answer));
                     });
}

void Run(keyspace::Gateway& gateway, v1::DeletePrefixRequest& request,
         std::chrono::milliseconds timeout, Reply<v1::DeletePrefixResponse> reply) {
  keyspace::DeletePrefix(
      gateway, request, timeout,
      [reply = std::move(reply)](const absl::StatusOr<uint64_t>& deleted) mutable {
        if (!deleted.ok()) return reply(deleted.status());
        v1::DeletePrefixResponse answer;
        answer.set_deleted(*deleted);
        reply(std::move(answer));
      },
      // A caller that has given up may write these keys again.
      [timeout, deadline = std::chrono::steady_clock::now() + timeout](const v1::Page&) {
        if (timeout == 0ms || std::chrono::steady_clock::now() < deadline) return absl::OkStatus();
        return NotApplied("the call's deadline came; allow longer");
      });
}

}  // namespace

template <typename Request, typename Response>
struct KvService::Unary {
  grpc::ServerContext context;
  Request request;
  grpc::ServerAsyncResponseWriter<Response> writer{&context};
};

KvService::KvService(runtime::Loop& loop, CompletionQueue& queue)
    : loop_(loop),
      queue_(queue),
      scans_{"scans", kMaxScans, {}},
      watches_{"watches", kMaxWatches, {}} {}

void KvService::Start() {
  using Service = v1::KV::AsyncService;
  for (int i = 0; i < kExpectedCalls; ++i) {
    Expect<v1::GetRequest, v1::GetResponse>(&Service::RequestGet);
    Expect<v1::PutRequest, v1::PutResponse>(&Service::RequestPut);
    Expect<v1::DeleteRequest, v1::DeleteResponse>(&Service::RequestDelete);
    Expect<v1::IncrementRequest, v1::IncrementResponse>(&Service::RequestIncrement);
    Expect<v1::InspectRequest, v1::Result>(&Service::RequestInspect);
    Expect<v1::ExpireRequest, v1::Result>(&Service::RequestExpire);
    Expect<v1::GetFieldsRequest, v1::Result>(&Service::RequestGetFields);
    Expect<v1::PutFieldsRequest, v1::Result>(&Service::RequestPutFields);
    Expect<v1::DeleteFieldsRequest, v1::Result>(&Service::RequestDeleteFields);
    Expect<v1::BatchRequest, v1::Result>(&Service::RequestBatch);
    Expect<v1::MultiRequest, v1::MultiResponse>(&Service::RequestMulti);
  }
  Expect<v1::GetRoutesRequest, v1::Routes>(&Service::RequestGetRoutes);
  Expect<v1::DeletePrefixRequest, v1::DeletePrefixResponse>(&Service::RequestDeletePrefix);
  ExpectStream();
  ExpectReplyStream<ScanStream>(&Service::RequestScan, scans_);
  ExpectReplyStream<WatchStream>(&Service::RequestWatch, watches_);
  loop_.poller().OnTick([this] { Tick(); });
}

void KvService::Close() {
  closed_ = true;
  for (const std::shared_ptr<ExecuteStream>& stream : streams_) {
    stream->End(StoppingStatus());
  }
  for (const ReplyStreams* streams : {&scans_, &watches_}) {
    for (const std::shared_ptr<ReplyStream>& stream : streams->open) stream->End(StoppingStatus());
  }
}

void KvService::Abandon() {
  streams_.clear();
  scans_.open.clear();
  watches_.open.clear();
}

const Ring* KvService::ring() { return loop_.node().replicator().ring().get(); }

void KvService::Submit(v1::Request&& request, keyspace::Done&& done) {
  loop_.Submit(std::move(request), std::move(done));
}

void KvService::Tick() {
  const Instant now = loop_.poller().now();
  if (now < next_tick_) return;
  next_tick_ = now + kTickInterval;
  for (const ReplyStreams* streams : {&scans_, &watches_}) {
    for (const std::shared_ptr<ReplyStream>& stream : streams->open) stream->Tick(now);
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
    Reply<Response> reply = [this, call](const absl::StatusOr<Response>& answer) {
      Finish(call, answer);
    };
    Run(*this, call->request, TimeoutOf(call->context.deadline()), std::move(reply));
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

template <typename Stream, typename Method>
void KvService::ExpectReplyStream(Method method, ReplyStreams& streams) {
  auto stream = std::make_shared<Stream>(static_cast<keyspace::Gateway&>(*this));
  const auto arrived = [this, method, &streams, stream](bool ok) {
    if (!ok) return;
    ExpectReplyStream<Stream>(method, streams);
    if (closed_) stream->End(StoppingStatus());
    if (streams.open.size() >= streams.limit) {
      stream->End(ToGrpc(NotApplied(
          fmt::format("this node serves its limit of {} {}. End some, or ask another node.",
                      streams.limit, streams.noun))));
    }
    streams.open.insert(stream);
    stream->Start(
        [&streams, key = static_cast<ReplyStream*>(stream.get())] { streams.open.erase(key); });
  };
  (service_.*method)(stream->context(), stream->request(), stream->wire(), queue_.get(),
                     queue_.get(), Then(arrived));
}

}  // namespace gyre::rpc
