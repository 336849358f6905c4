#include "client/cli/cluster.h"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <grpcpp/channel.h>

#include "base/text.h"
#include "client/channel.h"
#include "client/cli/overview.h"
#include "client/cli/transfer.h"
#include "client/core/router.h"
#include "gyre/v1/admin.grpc.pb.h"
#include "gyre/v1/backup.grpc.pb.h"
#include "gyre/v1/kv.grpc.pb.h"
#include "proto/outcome.h"

namespace gyre::cli {
namespace {

// How long a node may take to say who it is, before the next is tried.
constexpr Duration kGreetingTimeout = 2s;
constexpr Duration kSettleWait = 5s;

using ChannelPtr = std::shared_ptr<grpc::Channel>;

std::vector<std::string> EndpointsOf(const Common& common) {
  return common.endpoints.empty() ? std::vector{LoopbackAddress(kDefaultPort)} : common.endpoints;
}

// Where `gyre dev` and the compose file put the nodes after the default one. None if the user
// chose.
std::vector<std::string> NeighboursOf(const Common& common) {
  if (!common.endpoints.empty()) return {};
  return {LoopbackAddress(kDefaultPort + 1), LoopbackAddress(kDefaultPort + 2)};
}

void SetTimeout(grpc::ClientContext& context, Duration timeout) {
  context.set_deadline(gpr_time_from_nanos(timeout / 1ns, GPR_TIMESPAN));
}

// Aborted if the node has no cluster yet.
absl::StatusOr<v1::Routes> Greet(const ChannelPtr& channel, Duration timeout) {
  grpc::ClientContext context;
  SetTimeout(context, std::min(timeout, kGreetingTimeout));
  v1::Routes routes;
  const grpc::Status status = v1::KV::NewStub(channel)->GetRoutes(&context, {}, &routes);
  if (!status.ok()) return sdk::FromGrpc(status);
  return routes;
}

// Another node of the cluster that the default endpoint belongs to. Otherwise `failure`, which is
// what became of the default endpoint, with a better remedy.
absl::StatusOr<std::string> FindNeighbour(const Common& common, const absl::Status& failure) {
  if (!common.endpoints.empty()) return failure;
  const std::string usual = LoopbackAddress(kDefaultPort);
  std::string remedy = "For a local cluster, run: gyre dev";
  for (const std::string& address : NeighboursOf(common)) {
    const absl::StatusOr<v1::Routes> routes = Greet(sdk::OpenChannel(address), common.timeout);
    if (!routes.ok()) continue;
    if (std::ranges::count(routes->nodes(), usual, &v1::Routes::Node::address) > 0) {
      if (IsTerminal(stderr))
        Say(stderr, fmt::format("note: {} is down; using {}", usual, address));
      return address;
    }
    remedy = fmt::format("A cluster answers at {0}; to use it: export GYRE_ENDPOINTS={0}", address);
  }
  return absl::AbortedError(fmt::format("{}\n{}", MessageOf(failure), remedy));
}

// The node understood the request, and changed nothing.
bool IsRefusal(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
         absl::IsNotFound(status) || absl::IsUnimplemented(status);
}

}  // namespace

std::string LoopbackAddress(int port) { return fmt::format("127.0.0.1:{}", port); }

absl::StatusOr<Client> ConnectClient(const Common& common, ClientOptions options) {
  options.endpoints = EndpointsOf(common);
  options.timeout = common.timeout;
  options.fail_fast = true;
  absl::StatusOr<Client> client = Client::Connect(options);
  if (client.ok()) return client;

  const absl::StatusOr<std::string> neighbour = FindNeighbour(common, client.status());
  if (!neighbour.ok()) return neighbour.status();
  options.endpoints = {*neighbour};
  return Client::Connect(std::move(options));
}

Admin::Admin(Common common) : common_(std::move(common)), addresses_(EndpointsOf(common_)) {}

absl::StatusOr<v1::ClusterStatus> Admin::GetStatus() {
  v1::ClusterStatus response;
  absl::Status status = Call(Effect::kNone, [&](grpc::ClientContext& context) {
    return v1::Admin::NewStub(channel_)->GetStatus(&context, {}, &response);
  });
  if (!status.ok()) return status;
  for (const v1::NodeStatus& node : response.nodes()) Learn(node.address());
  return response;
}

void Admin::LetSettle() {
  const Instant deadline = std::chrono::steady_clock::now() + kSettleWait;
  for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(50ms)) {
    const absl::StatusOr<v1::ClusterStatus> status = GetStatus();
    if (!status.ok() || status->healthy()) return;
    if (Serves(*status) && !MembersDown(*status).empty()) return;
  }
}

absl::StatusOr<v1::Plan> Admin::Init(const v1::InitRequest& request) {
  v1::Plan plan;
  absl::Status status = Call(request.dry_run() ? Effect::kNone : Effect::kOnce, [&](auto& context) {
    return v1::Admin::NewStub(channel_)->Init(&context, request, &plan);
  });
  if (!status.ok()) return status;
  return plan;
}

absl::StatusOr<v1::Plan> Admin::Change(const v1::ChangeRequest& request) {
  v1::Plan plan;
  const Effect effect = request.dry_run() ? Effect::kNone : Effect::kRepeatable;
  absl::Status status = Call(effect, [&](grpc::ClientContext& context) {
    return v1::Admin::NewStub(channel_)->Change(&context, request, &plan);
  });
  if (!status.ok()) return status;
  return plan;
}

absl::StatusOr<v1::SafeToStopResponse> Admin::SafeToStop(const v1::SafeToStopRequest& request) {
  v1::SafeToStopResponse response;
  absl::Status status = Call(Effect::kNone, [&](grpc::ClientContext& context) {
    return v1::Admin::NewStub(channel_)->SafeToStop(&context, request, &response);
  });
  if (!status.ok()) return status;
  return response;
}

absl::Status Admin::Verify(const std::function<void(const v1::VerifyProgress&)>& on_progress) {
  if (absl::Status status = Reach(); !status.ok()) return status;
  grpc::ClientContext context;  // No deadline: it reads all the data.
  const auto reader = v1::Admin::NewStub(channel_)->Verify(&context, {});
  for (v1::VerifyProgress progress; reader->Read(&progress);) on_progress(progress);
  absl::Status status = sdk::FromGrpc(reader->Finish());
  if (status.ok() || IsRefusal(status)) return status;
  return absl::AbortedError(fmt::format("{} did not finish: {}. Run it again.",
                                        Printable(addresses_.front()), MessageOf(status)));
}

absl::Status Admin::ReadRanges(const Ring& ring, const OnChunk& on_chunk) {
  return CoverRanges(ring, std::nullopt, on_chunk);
}

absl::Status Admin::Leap(const Ring& ring, uint64_t seq) {
  return CoverRanges(ring, seq, [](const v1::Chunk&) { return absl::OkStatus(); });
}

absl::StatusOr<uint64_t> Admin::GetRestoreNote() {
  v1::RestoreNote note;
  absl::Status status = Call(Effect::kNone, [&](grpc::ClientContext& context) {
    return v1::Backup::NewStub(channel_)->GetNote(&context, {}, &note);
  });
  if (!status.ok()) return status;
  return note.restore();
}

// Whether a failed call took effect does not matter, since the restore must be run again either
// way.
absl::Status Admin::SetRestoreNote(uint64_t restore) {
  v1::RestoreNote note;
  note.set_restore(restore);
  return Call(Effect::kNone, [&](grpc::ClientContext& context) {
    v1::RestoreNote stored;
    return v1::Backup::NewStub(channel_)->SetNote(&context, note, &stored);
  });
}

absl::Status Admin::CoverRanges(const Ring& ring, std::optional<uint64_t> leap_to,
                                const OnChunk& on_chunk) {
  v1::RangesRequest request;
  request.set_cluster(Raw(ring.cluster()));
  request.set_seq(leap_to.value_or(0));
  std::set<uint32_t> left;
  for (uint32_t range = 0; range < ring.range_count(); ++range) left.insert(range);

  for (Instant give_up = Instant::max();; std::this_thread::sleep_for(100ms)) {
    request.mutable_ranges()->Assign(left.begin(), left.end());
    absl::Status status = Reach();
    if (status.ok()) {
      grpc::ClientContext context;  // No deadline: it may read all the data.
      const auto stub = v1::Backup::NewStub(channel_);
      const auto reader = leap_to ? stub->Leap(&context, request) : stub->Read(&context, request);
      absl::Status taken;
      for (v1::Chunk chunk; taken.ok() && reader->Read(&chunk);) {
        taken = on_chunk(chunk);
        if (chunk.has_position()) left.erase(chunk.range());
      }
      if (!taken.ok()) context.TryCancel();
      status = sdk::FromGrpc(reader->Finish());
      if (!taken.ok() || left.empty()) return taken;
      if (IsRefusal(status)) return status;
      status = absl::AbortedError(
          status.ok()
              ? fmt::format("no leader answers for {}, such as range {}. See why with: gyre "
                            "status",
                            Count(left.size(), "range"), *left.begin())
              : fmt::format("{}: {}", Printable(addresses_.front()), MessageOf(status)));
    }

    const Instant now = std::chrono::steady_clock::now();
    if (std::cmp_less(left.size(), request.ranges_size())) {
      give_up = Instant::max();
      continue;
    }
    give_up = std::min(give_up, now + PatienceOf(common_));
    if (now >= give_up) return status;
    MoveOn();  // Another node may reach leaders that this one cannot.
  }
}

// Prefers a member, but settles for a node without a cluster until it has met one.
absl::Status Admin::Reach() {
  if (channel_ != nullptr) return absl::OkStatus();
  std::vector<std::string> causes;
  std::optional<size_t> chosen;
  for (size_t i = 0; i < addresses_.size(); ++i) {
    ChannelPtr channel = sdk::OpenChannel(addresses_[i], /*pings=*/true);
    const absl::StatusOr<v1::Routes> routes = Greet(channel, common_.timeout);
    const bool member = routes.ok() && (cluster_ == 0 || cluster_ == routes->ring().cluster());
    if (member || (absl::IsAborted(routes.status()) && cluster_ == 0 && !chosen)) {
      chosen = i;
      channel_ = std::move(channel);
      waiting_ = MessageOf(routes.status());
    }
    if (member) {
      cluster_ = routes->ring().cluster();
      for (const std::string& address : NeighboursOf(common_)) Learn(address);
      for (const v1::Routes::Node& node : routes->nodes()) Learn(node.address());
      break;
    }
    causes.push_back(fmt::format("{}: {}", Printable(addresses_[i]),
                                 routes.ok() ? "another cluster" : MessageOf(routes.status())));
  }
  if (chosen) {
    std::rotate(addresses_.begin(), addresses_.begin() + *chosen, addresses_.end());
    return absl::OkStatus();
  }

  absl::Status failure = absl::AbortedError(sdk::NoNodeAnswers(causes));
  if (cluster_ != 0 || addresses_.size() > 1) return failure;
  const absl::StatusOr<std::string> neighbour = FindNeighbour(common_, failure);
  if (!neighbour.ok()) return neighbour.status();
  addresses_.insert(addresses_.begin(), *neighbour);
  return Reach();
}

absl::Status Admin::Call(Effect effect, const Rpc& rpc) {
  // A node that cannot serve says why within kDefaultTimeout, which is worth waiting for.
  const Duration patience = common_.timeout + 1s;
  const Instant deadline = std::chrono::steady_clock::now() + common_.timeout;
  bool maybe_applied = false;
  absl::Status status;
  while ((status = Reach()).ok()) {
    grpc::ClientContext context;
    SetTimeout(context, patience);
    status = sdk::FromGrpc(rpc(context));
    if (status.ok() || IsRefusal(status)) break;

    if (!absl::IsAborted(status)) {
      maybe_applied = effect != Effect::kNone;
      status = absl::AbortedError(
          fmt::format("{}: {}.", Printable(addresses_.front()), MessageOf(status)));
    }
    MoveOn();
    if (effect == Effect::kOnce || std::chrono::steady_clock::now() >= deadline) break;
    std::this_thread::sleep_for(100ms);
  }
  if (status.ok() || !maybe_applied) return status;
  return OutcomeUnknown(
      fmt::format("{}\nTo see whether it took effect, run: gyre status", MessageOf(status)));
}

void Admin::MoveOn() {
  channel_ = nullptr;
  std::rotate(addresses_.begin(), addresses_.begin() + 1, addresses_.end());
}

void Admin::Learn(const std::string& address) {
  if (!sdk::CheckAddress(address).ok() || std::ranges::count(addresses_, address) > 0) return;
  addresses_.push_back(address);
}

}  // namespace gyre::cli
