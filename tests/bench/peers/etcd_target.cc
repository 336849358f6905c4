#include <atomic>
#include <thread>

#include <fmt/core.h>
#include <grpcpp/grpcpp.h>

#include "peers/etcd.grpc.pb.h"
#include "tests/bench/peers/targets.h"

namespace gyre::bench {
namespace {

namespace etcd = etcdserverpb;

constexpr size_t kCallsPerConnection = 200;

// Owned by the completion queue, whose thread ends and deletes it.
struct Call {
  virtual ~Call() = default;
  virtual void End() = 0;

  grpc::ClientContext context;
  grpc::Status status;
};

struct GetCall : Call {
  void End() override {
    if (!status.ok()) return done(absl::AbortedError(status.error_message()));
    if (reply.rows().empty()) return done(absl::NotFoundError("no such key"));
    done(Entry{.value = reply.rows(0).value()});
  }

  etcd::Found reply;
  Client::Callback<Entry> done;
};

struct PutCall : Call {
  void End() override {
    if (!status.ok()) return done(absl::UnknownError(status.error_message()));
    done(Revision{0});
  }

  etcd::Written reply;
  Client::Callback<Revision> done;
};

class EtcdTarget : public cli::Target {
 public:
  using Stubs = std::vector<std::unique_ptr<etcd::KV::Stub>>;

  explicit EtcdTarget(Stubs stubs) : stubs_(std::move(stubs)) {}
  ~EtcdTarget() override { queue_.Shutdown(); }

  void Get(std::string_view key, Client::Callback<Entry> done) override {
    etcd::Lookup request;
    request.set_key(key.data(), key.size());
    auto* call = new GetCall;
    call->done = std::move(done);
    NextStub()
        .AsyncRange(&call->context, request, &queue_)
        ->Finish(&call->reply, &call->status, static_cast<Call*>(call));
  }

  void Put(std::string_view key, std::string_view value, Client::Callback<Revision> done) override {
    etcd::Pair request;
    request.set_key(key.data(), key.size());
    request.set_value(value.data(), value.size());
    auto* call = new PutCall;
    call->done = std::move(done);
    NextStub()
        .AsyncPut(&call->context, request, &queue_)
        ->Finish(&call->reply, &call->status, static_cast<Call*>(call));
  }

 private:
  etcd::KV::Stub& NextStub() { return *stubs_[turn_++ % stubs_.size()]; }

  void EndCalls() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) std::unique_ptr<Call>(static_cast<Call*>(tag))->End();
  }

  const Stubs stubs_;
  std::atomic<size_t> turn_ = 0;
  grpc::CompletionQueue queue_;
  std::jthread thread_{[this] { EndCalls(); }};
};

}  // namespace

absl::StatusOr<std::unique_ptr<cli::Target>> ConnectEtcd(uint16_t port, size_t calls) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or they would share one connection.

  EtcdTarget::Stubs stubs;
  while (stubs.size() * kCallsPerConnection < calls) {
    const std::shared_ptr<grpc::Channel> channel = grpc::CreateCustomChannel(
        fmt::format("ipv4:127.0.0.1:{}", port), grpc::InsecureChannelCredentials(), arguments);
    if (!channel->WaitForConnected(std::chrono::system_clock::now() + 5s)) {
      return absl::AbortedError(fmt::format("etcd does not answer on port {}", port));
    }
    stubs.push_back(etcd::KV::NewStub(channel));
  }
  return std::make_unique<EtcdTarget>(std::move(stubs));
}

}  // namespace gyre::bench
