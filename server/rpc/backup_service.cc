#include "server/rpc/backup_service.h"

#include <algorithm>
#include <future>
#include <optional>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>

#include "backup/format.h"
#include "base/check.h"
#include "server/rpc/channel.h"

namespace gyre::rpc {
namespace {

using replication::Replicator;
using replication::Snapshot;

constexpr const char* kNoteKey = "restore";

// A group shares a round trip to the followers. Each snapshot pins its files until it is read, and
// holds its first row in memory.
constexpr size_t kRangesPerGroup = 16;

absl::Status Check(const topology::View& view, const v1::RangesRequest& request) {
  if (request.to() != 0 && NodeId{request.to()} != view.self) {
    return absl::AbortedError("another node has this address now");
  }
  if (view.ring == nullptr || ClusterId{request.cluster()} != view.ring->cluster()) {
    return absl::AbortedError("this node is not in that cluster");
  }
  const auto unknown = [&](uint32_t range) { return range >= view.ring->range_count(); };
  if (std::ranges::any_of(request.ranges(), unknown)) {
    return absl::InvalidArgumentError("this cluster's ring has no such range");
  }
  if (request.seq() > backup::kHighestLeap) {
    return absl::InvalidArgumentError(
        "revisions would grow too large. They follow the time, so check the clock where gyre runs");
  }
  return absl::OkStatus();
}

}  // namespace

grpc::Status BackupService::Read(grpc::ServerContext* context, const v1::RangesRequest* request,
                                 grpc::ServerWriter<v1::Chunk>* writer) {
  return ToGrpc(Serve({*context, *request, *writer, /*leaps=*/false}));
}

grpc::Status BackupService::Leap(grpc::ServerContext* context, const v1::RangesRequest* request,
                                 grpc::ServerWriter<v1::Chunk>* writer) {
  return ToGrpc(Serve({*context, *request, *writer, /*leaps=*/true}));
}

absl::Status BackupService::Call::Send(const v1::Chunk& chunk) {
  if (!writer.Write(chunk)) return absl::CancelledError("the caller has gone");
  if (chunk.has_position()) left.erase(static_cast<RangeId>(chunk.range()));
  return absl::OkStatus();
}

absl::Status BackupService::Serve(Call call) {
  const absl::StatusOr<topology::View> view =
      loop_.Ask<topology::View>([](const Node& node) { return node.View(); });
  if (!view.ok()) return view.status();
  if (absl::Status status = Check(*view, call.request); !status.ok()) return status;
  if (!streams_.try_acquire()) {
    return absl::AbortedError(
        fmt::format("it is busy with {} backups or restores already", kMostStreams));
  }
  const absl::Cleanup release = [this] { streams_.release(); };

  for (const uint32_t range : call.request.ranges()) call.left.insert(static_cast<RangeId>(range));
  absl::Status status = ServeOwn(call);
  if (call.request.to() != 0) return status;
  for (const v1::Rumor& rumor : view->nodes) {
    if (!status.ok() || call.left.empty()) break;
    const NodeId node{rumor.node().id()};
    const bool may_lead =
        rumor.health() != v1::Rumor::DEAD && view->ring->FindMember(node) != nullptr;
    if (node != view->self && may_lead) status = Relay(call, rumor.node());
  }
  return status;
}

absl::Status BackupService::ServeOwn(Call& call) {
  std::vector<RangeId> led;
  absl::Status status = loop_.VisitLanes([&](const Replicator& lane) {
    for (const RangeId range : call.left) {
      if (lane.Serves(range)) led.push_back(range);
    }
  });
  for (size_t first = 0; status.ok() && first < led.size(); first += kRangesPerGroup) {
    const size_t count = std::min(kRangesPerGroup, led.size() - first);
    status = ServeGroup(call, std::span(led).subspan(first, count));
  }
  return status;
}

absl::Status BackupService::ServeGroup(Call& call, std::span<const RangeId> ranges) {
  std::vector<std::pair<RangeId, std::future<std::optional<Snapshot>>>> answers;
  absl::Status status = loop_.VisitLanes([&](Replicator& lane) {
    for (const RangeId range : ranges) {
      if (!lane.Serves(range)) continue;
      if (call.leaps) lane.Leap(range, call.request.seq());
      std::promise<std::optional<Snapshot>> promise;
      answers.emplace_back(range, promise.get_future());
      lane.ReadSnapshot(range,
                        [promise = std::move(promise)](std::optional<Snapshot> snapshot) mutable {
                          promise.set_value(std::move(snapshot));
                        });
    }
  });

  for (auto& [range, answer] : answers) {
    if (!status.ok()) break;
    std::optional<Snapshot> snapshot;
    try {
      snapshot = answer.get();
    } catch (const std::future_error&) {
      return absl::UnavailableError("the node stopped before it could answer");
    }
    if (!snapshot) continue;

    v1::Chunk done;
    done.set_range(Raw(range));
    Encode(snapshot->position, done.mutable_position());
    if (!call.leaps) {
      status = backup::Pack(range, done.position(), *snapshot->rows,
                            [&](const v1::Chunk& chunk) { return call.Send(chunk); });
    } else if (snapshot->position.seq >= call.request.seq()) {
      status = call.Send(done);
    } else {
      status = absl::FailedPreconditionError(fmt::format(
          "the cluster is not empty: range {} holds keys. Stop whatever writes to it", Raw(range)));
    }
  }
  return status;
}

// A peer that fails only leaves its ranges to be asked for again.
absl::Status BackupService::Relay(Call& call, const v1::NodeRecord& peer) {
  v1::RangesRequest request = call.request;
  request.set_to(peer.id());
  request.clear_ranges();
  for (const RangeId range : call.left) request.add_ranges(Raw(range));

  const auto stub = v1::Backup::NewStub(NewPeerChannel(peer.address()));
  const auto context = grpc::ClientContext::FromServerContext(call.context);
  const auto reader =
      call.leaps ? stub->Leap(context.get(), request) : stub->Read(context.get(), request);
  absl::Status sent;
  for (v1::Chunk chunk; sent.ok() && reader->Read(&chunk);) sent = call.Send(chunk);
  if (!sent.ok()) context->TryCancel();

  const grpc::Status status = reader->Finish();
  if (status.error_code() != grpc::StatusCode::FAILED_PRECONDITION) return sent;
  return absl::FailedPreconditionError(status.error_message());
}

grpc::Status BackupService::GetNote(grpc::ServerContext* /*context*/,
                                    const v1::GetNoteRequest* /*request*/, v1::RestoreNote* note) {
  v1::Request get;
  get.add_operations()->mutable_get()->set_key(kNoteKey);
  const absl::StatusOr<v1::Result> result = AskSystemRange(std::move(get));
  if (result.ok()) GYRE_CHECK(note->ParseFromString(result->value()));
  return ToGrpc(result.status());
}

grpc::Status BackupService::SetNote(grpc::ServerContext* /*context*/,
                                    const v1::RestoreNote* request, v1::RestoreNote* note) {
  note->set_restore(request->restore());
  v1::Request write;
  v1::PutRequest& put = *write.add_operations()->mutable_put();
  put.set_key(kNoteKey);
  put.set_value(note->SerializeAsString());
  return ToGrpc(AskSystemRange(std::move(write)).status());
}

absl::StatusOr<v1::Result> BackupService::AskSystemRange(v1::Request request) {
  return loop_.Await<v1::Result>([&](Node& node, runtime::Loop::Reply<v1::Result> reply) {
    node.replicator().SubmitToSystemRange(
        std::move(request), [reply = std::move(reply)](v1::Response&& response) mutable {
          if (response.outcome() == v1::Response::DONE) return reply(response.results(0));
          reply(absl::AbortedError(response.reason()));
        });
  });
}

}  // namespace gyre::rpc
