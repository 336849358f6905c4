// gyred: one node of a Gyre cluster.

#include <cstdlib>
#include <future>
#include <memory>
#include <optional>
#include <random>

#include <fmt/core.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/text.h"
#include "server/node.h"
#include "server/redis/session.h"
#include "server/rpc/server.h"
#include "server/runtime/config.h"
#include "server/runtime/disk_thread.h"
#include "server/runtime/door.h"
#include "server/runtime/http.h"
#include "server/runtime/link.h"
#include "server/runtime/loop.h"
#include "server/runtime/process.h"
#include "server/runtime/socket.h"
#include "storage/rocks/data_directory.h"

namespace gyre::runtime {
namespace {

constexpr int kExitUsage = 2;

// Once the node is done, how long clients have to take their last answers.
constexpr Duration kLastCall = 1s;

struct Ports {
  Descriptor grpc;
  Descriptor link;
  Descriptor redis;  // These two are invalid if their doors are off.
  Descriptor http;
};

absl::StatusOr<Ports> OpenPorts(const Config& config) {
  absl::Status status;
  const auto open = [&status](const std::optional<Binding>& binding) {
    if (!binding.has_value()) return Descriptor();
    absl::StatusOr<Descriptor> socket = Listen(binding->endpoint);
    if (socket.ok()) return *std::move(socket);
    status.Update(absl::UnavailableError(
        fmt::format("cannot listen on {}: {}. Free that address, or choose another with {}",
                    binding->address.ToString(), MessageOf(socket.status()), binding->flag)));
    return Descriptor();
  };
  Ports ports = {open(config.grpc), open(config.link), open(config.redis), open(config.http)};
  if (!status.ok()) return status;
  return ports;
}

uint64_t RandomSeed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

// Joins the node to its disk, its peers and its clients.
class Daemon final : Loop::Outbox, Link::Host, redis::Backend {
 public:
  Daemon(const NodeOptions& options, Poller& poller, storage::Engine& engine, storage::Store& store,
         Ports ports, const DescriptorBudget& budget)
      : node_(std::make_unique<Node>(options, store, RandomSeed())),
        loop_(poller, *node_),
        disk_(engine, poller, [this] { node_->replicator().OnSynced(); }),
        link_(poller, std::move(ports.link), budget.link, node_->id(), *this),
        grpc_(loop_, std::move(ports.grpc), budget.grpc_and_http),
        pages_([this] { return loop_.Readiness(); }) {
    if (ports.redis.valid()) {
      redis::Backend* backend = this;
      redis_.emplace(poller, std::move(ports.redis), budget.redis,
                     "-ERR max number of clients reached\r\n", [backend](Session::Wake wake) {
                       return std::make_unique<redis::Session>(*backend, std::move(wake));
                     });
    }
    if (ports.http.valid()) {
      http_.emplace(poller, std::move(ports.http), budget.grpc_and_http, "",
                    [this](const Session::Wake& /*wake*/) { return pages_.NewSession(); });
    }
  }

  // gRPC's threads may be waiting for the loop or the node, and are released as those go.
  ~Daemon() override {
    loop_.poller().Close();
    node_.reset();
  }

  Node::Exit Run(const StopSignals& signals) {
    while (!signals.received() && !node_->stopping() && !node_->exit()) loop_.Turn(*this);

    if (signals.received()) spdlog::info("stopping: handing ranges over and answering clients");
    node_->BeginStop();
    grpc_.Close();
    if (redis_.has_value()) redis_->Close();
    while (!node_->exit()) loop_.Turn(*this);

    const Instant deadline = loop_.poller().now() + (node_->exit()->clean ? kLastCall : 0s);
    while (!clients_answered() && loop_.poller().now() < deadline) loop_.Turn(*this);
    return *node_->exit();
  }

 private:
  bool clients_answered() const { return grpc_.idle() && (!redis_ || redis_->empty()); }

  // Loop::Outbox.
  void Send(NodeId peer, const v1::Frame& frame) override { link_.Send(peer, frame); }
  void Write(const storage::Batch& batch) override { sealed_ = &batch; }
  void Gossip(std::string_view address, const v1::GossipMessage& message) override {
    grpc_.Gossip(address, message);
  }
  void Release() override {
    // Peers come first: their way to the disk is longer.
    link_.Flush();
    if (sealed_ != nullptr) disk_.Write(*std::exchange(sealed_, nullptr));
  }

  // Link::Host.
  replication::Replicator::Reception OnFrame(v1::Frame& frame) override {
    return node_->replicator().OnFrame(frame);
  }
  void OnLinkDown(NodeId peer) override { node_->replicator().OnLinkDown(peer); }
  std::optional<std::string> LinkAddressOf(NodeId peer) override {
    return node_->LinkAddressOf(peer);
  }

  // redis::Backend.
  const Ring* ring() override { return node_->replicator().ring().get(); }
  void Submit(v1::Request&& request, replication::Done&& done) override {
    loop_.Submit(std::move(request), std::move(done));
  }

  std::unique_ptr<Node> node_;
  Loop loop_;
  DiskThread disk_;
  const storage::Batch* sealed_ = nullptr;
  Link link_;
  rpc::Server grpc_;
  HttpPages pages_;
  std::optional<Door> redis_;
  std::optional<Door> http_;
};

void Announce(const Config& config) {
  const auto where = [](const std::optional<Binding>& binding) {
    return binding.has_value() ? binding->address.ToString() : "off";
  };
  spdlog::info("{} listens: gRPC {}, Redis {}, HTTP {}, link {}. Peers dial {}. Data is in {}",
               config.node.name, where(config.grpc), where(config.redis), where(config.http),
               where(config.link), config.node.address, Printable(config.data_directory.native()));
  if (!config.node.loopback) {
    spdlog::warn("--insecure: anyone who reaches these ports can read and change everything");
  }
}

absl::StatusOr<Node::Exit> Serve(const Config& config) {
  const DescriptorBudget descriptors = ClaimDescriptors();
  Poller poller(replication::kTickInterval);
  const StopSignals signals(poller);

  // Ports come first, so that a taken one leaves no data directory behind.
  absl::StatusOr<Ports> ports = OpenPorts(config);
  if (!ports.ok()) return ports.status();

  // Storage gets three fifths of the memory. The rest is for queues, of which there are several.
  const storage::DataDirectoryOptions directory = {.memory_bytes = config.memory_bytes / 5 * 3,
                                                   .open_files = descriptors.table_files};
  NodeOptions options = config.node;
  size_t& queue_bytes = options.replication.queue_bytes;
  queue_bytes = std::min(queue_bytes, config.memory_bytes / 16);

  // Each plan waits for the one before, so that planning takes one core at most.
  std::future<void> planning;
  options.run_aside = [&planning](absl::AnyInvocable<void()> task) {
    planning = std::async(std::launch::async,
                          [before = std::move(planning), task = std::move(task)]() mutable {
                            if (before.valid()) before.get();
                            task();
                          });
  };

  const auto engine = storage::OpenDataDirectory(config.data_directory, directory);
  if (!engine.ok()) return engine.status();
  const auto store = storage::Store::Open(**engine, {.cache_bytes = directory.value_cache_bytes()});
  if (!store.ok()) return store.status();

  Announce(config);
  Daemon daemon(options, poller, **engine, **store, *std::move(ports), descriptors);
  return daemon.Run(signals);
}

int Main(std::span<const char* const> arguments) {
  const absl::StatusOr<Config> config = ParseConfig(arguments);
  if (!config.ok()) {
    fmt::print(stderr, "error: {}\nSee gyred --help.\n", MessageOf(config.status()));
    return kExitUsage;
  }
  if (!config->printout.empty()) {
    fmt::print("{}", config->printout);
    return EXIT_SUCCESS;
  }

  spdlog::set_default_logger(spdlog::stderr_logger_mt("gyred"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
  const absl::StatusOr<Node::Exit> exit = Serve(*config);
  if (!exit.ok()) {
    fmt::print(stderr, "error: {}\n", MessageOf(exit.status()));
    return EXIT_FAILURE;
  }
  spdlog::log(exit->clean ? spdlog::level::info : spdlog::level::err, "exiting. {}", exit->reason);
  return exit->clean ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace gyre::runtime

int main(int argc, char** argv) { return gyre::runtime::Main({argv, static_cast<size_t>(argc)}); }
