#include "server/rpc/server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "server/rpc/admin_service.h"
#include "server/rpc/backup_service.h"
#include "server/rpc/channel.h"
#include "server/rpc/completion_queue.h"
#include "server/rpc/gossip_sender.h"
#include "server/rpc/kv_service.h"
#include "server/rpc/peer_service.h"

namespace gyre::rpc {
namespace {

namespace health = grpc::health::v1;

// For the services that block: all but KV.
constexpr int kMaxThreads = 64;
constexpr int kMaxCallsPerConnection = 1024;
constexpr Duration kShutdownGrace = 100ms;

// gRPC's own health service has no descriptor for reflection, and starts threads that poll.
class HealthService final : public health::Health::Service {
 public:
  explicit HealthService(runtime::Loop& loop) : loop_(loop) {}

  grpc::Status Check(grpc::ServerContext* /*context*/, const health::HealthCheckRequest* request,
                     health::HealthCheckResponse* response) override {
    if (!request->service().empty() && request->service() != v1::KV::service_full_name()) {
      return {grpc::StatusCode::NOT_FOUND, "ask about gyre.v1.KV, or name no service"};
    }
    const bool ready =
        loop_.Ask<bool>([this](Node& /*node*/) { return loop_.Readiness().ok(); }).value_or(false);
    response->set_status(ready ? health::HealthCheckResponse::SERVING
                               : health::HealthCheckResponse::NOT_SERVING);
    return grpc::Status::OK;
  }

 private:
  runtime::Loop& loop_;
};

void LogForGrpc(gpr_log_func_args* entry) { spdlog::warn("gRPC: {}", Printable(entry->message)); }

std::unique_ptr<grpc::ServerBuilder> NewBuilder() {
  gpr_set_log_function(LogForGrpc);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  auto builder = std::make_unique<grpc::ServerBuilder>();
  builder->SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder->SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxThreads));
  builder->AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  builder->AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 5'000);
  // Clients may ping as often as they like, to find out early that this node has gone silent.
  builder->AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder->AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  return builder;
}

}  // namespace

struct Server::Parts {
  Parts(runtime::Loop& loop, std::unique_ptr<grpc::ServerBuilder> builder)
      : queue(builder->AddCompletionQueue()),
        kv(loop, queue),
        peer(loop),
        admin(loop, peer),
        backup(loop),
        health(loop),
        gossip(loop.poller(), queue) {
    builder->RegisterService(kv.service());
    builder->RegisterService(&peer);
    builder->RegisterService(&admin);
    builder->RegisterService(&backup);
    builder->RegisterService(&health);
    // gRPC's own listener knows no limit, and gives up for good when descriptors run out.
    acceptor = builder->experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        grpc::InsecureServerCredentials());
    server = builder->BuildAndStart();
    GYRE_CHECK(server != nullptr);
    queue.Start(loop.poller());
    kv.Start();
  }

  ~Parts() {
    kv.Abandon();
    server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
    queue.Stop();
  }

  CompletionQueue queue;
  KvService kv;
  PeerService peer;
  AdminService admin;
  BackupService backup;
  HealthService health;
  GossipSender gossip;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(runtime::Loop& loop, Descriptor listening, runtime::Admission admission)
    : parts_(std::make_unique<Parts>(loop, NewBuilder())),
      listener_(loop.poller(), std::move(listening), admission, "", [this](Descriptor socket) {
        grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters accepted;
        accepted.fd = socket.Release();
        parts_->acceptor->HandleNewConnection(&accepted);
      }) {}

Server::~Server() = default;

void Server::Gossip(std::string_view address, const v1::GossipMessage& message) {
  parts_->gossip.Send(address, message);
}

void Server::Close() { parts_->kv.Close(); }

bool Server::idle() const { return parts_->kv.idle(); }

}  // namespace gyre::rpc
