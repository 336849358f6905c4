#pragma once

#include <cstddef>
#include <memory>

#include <absl/container/flat_hash_set.h>

#include "gyre/v1/kv.grpc.pb.h"
#include "keyspace/gateway.h"
#include "server/rpc/completion_queue.h"
#include "server/rpc/execute_stream.h"
#include "server/rpc/reply_stream.h"
#include "server/runtime/loop.h"

namespace gyre::rpc {

// The KV service, as kv.proto documents it. For the loop's thread.
class KvService final : keyspace::Gateway {
 public:
  KvService(runtime::Loop& loop, CompletionQueue& queue);

  grpc::Service* service() { return &service_; }

  // Once the server has started.
  void Start();
  // Refuses new calls, ends scans and watches, and ends each Execute once it has its answers.
  void Close();
  // Every call that was taken has been answered.
  bool idle() const {
    return unary_calls_ == 0 && streams_.empty() && scans_.open.empty() && watches_.open.empty();
  }
  // Lets go of the streams, answered or not, when the loop will turn no more.
  void Abandon();

 private:
  template <typename Request, typename Response>
  struct Unary;

  // The calls of one method that streams its answer.
  struct ReplyStreams {
    const char* noun;
    size_t limit;
    absl::flat_hash_set<std::shared_ptr<ReplyStream>> open;
  };

  const Ring* ring() override;
  void Submit(v1::Request&& request, keyspace::Done&& done) override;

  template <typename Request, typename Response, typename Method>
  void Expect(Method method);
  template <typename Request, typename Response>
  void Serve(const std::shared_ptr<Unary<Request, Response>>& call);
  template <typename Request, typename Response>
  void Finish(const std::shared_ptr<Unary<Request, Response>>& call,
              const absl::StatusOr<Response>& answer);
  void ExpectStream();
  template <typename Stream, typename Method>
  void ExpectReplyStream(Method method, ReplyStreams& streams);
  void Tick();

  runtime::Loop& loop_;
  CompletionQueue& queue_;
  v1::KV::AsyncService service_;
  size_t unary_calls_ = 0;
  absl::flat_hash_set<std::shared_ptr<ExecuteStream>> streams_;
  ReplyStreams scans_;
  ReplyStreams watches_;
  Instant next_tick_;
  bool closed_ = false;
};

}  // namespace gyre::rpc
