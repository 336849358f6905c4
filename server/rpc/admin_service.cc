#include "server/rpc/admin_service.h"

#include <algorithm>
#include <functional>
#include <list>
#include <random>
#include <thread>

#include "server/rpc/channel.h"
#include "server/topology/digests.h"
#include "server/topology/status.h"

namespace gyre::rpc {
namespace {

constexpr size_t kMaxStubs = 256;

// A node that takes longer is shown as down.
constexpr Duration kAnswerTimeout = 1s;
constexpr Duration kDigestTimeout = 1h;

// A survey is taken again if some node's ring is ahead of this one's.
constexpr int kSurveys = 5;
constexpr Duration kSurveyPause = 50ms;

// Each pins the files under a snapshot until its group is hashed.
constexpr size_t kRangesPerGroup = 64;
// A range is tried again if it was changing leaders, or a replica was catching up.
constexpr int kVerifyAttempts = 3;

std::vector<v1::PeerRequest> ToEveryoneUp(const topology::View& view) {
  std::vector<v1::PeerRequest> requests;
  for (const v1::Rumor& rumor : view.nodes) {
    if (rumor.health() != v1::Rumor::DEAD) requests.emplace_back().set_to(rumor.node().id());
  }
  return requests;
}

// Names in the request those of the ranges in which its receiver votes.
void AddGroup(const Ring& ring, uint64_t id, std::span<const RangeId> ranges,
              v1::PeerRequest& request) {
  request.mutable_group()->set_id(id);
  for (const RangeId range : ranges) {
    if (!Contains(ring.PlacementOf(range).voters(), NodeId{request.to()})) continue;
    request.mutable_group()->add_ranges(Raw(range));
  }
}

template <typename T>
grpc::Status Answer(absl::StatusOr<T> answer, T* out) {
  if (!answer.ok()) return ToGrpc(answer.status());
  *out = *std::move(answer);
  return grpc::Status::OK;
}

}  // namespace

// One call of the Peer service: on another node, and on this one.
template <typename Response>
struct AdminService::Method {
  std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (v1::Peer::Stub::*remote)(
      grpc::ClientContext*, const v1::PeerRequest&, grpc::CompletionQueue*);
  grpc::Status (PeerService::*local)(grpc::ServerContext*, const v1::PeerRequest*, Response*);
  Duration timeout = kAnswerTimeout;
};

grpc::Status AdminService::GetStatus(grpc::ServerContext* context,
                                     const v1::GetStatusRequest* /*request*/,
                                     v1::ClusterStatus* status) {
  const absl::StatusOr<Survey> survey = TakeSurvey(*context);
  if (!survey.ok()) return ToGrpc(survey.status());
  *status = topology::AssembleStatus(survey->view, survey->reports);
  return grpc::Status::OK;
}

grpc::Status AdminService::Init(grpc::ServerContext* /*context*/, const v1::InitRequest* request,
                                v1::Plan* plan) {
  const auto start = [request](Node& node, Node::PlanDone done) {
    node.Init(*request, std::move(done));
  };
  return Answer(loop_.Await<v1::Plan>(start), plan);
}

grpc::Status AdminService::Change(grpc::ServerContext* /*context*/,
                                  const v1::ChangeRequest* request, v1::Plan* plan) {
  const auto start = [request](Node& node, Node::PlanDone done) {
    node.Change(*request, std::move(done));
  };
  return Answer(loop_.Await<v1::Plan>(start), plan);
}

grpc::Status AdminService::SafeToStop(grpc::ServerContext* context,
                                      const v1::SafeToStopRequest* request,
                                      v1::SafeToStopResponse* response) {
  const absl::StatusOr<Survey> survey = TakeSurvey(*context);
  if (!survey.ok()) return ToGrpc(survey.status());
  const std::vector<std::string> names(request->names().begin(), request->names().end());
  return Answer(topology::JudgeSafeToStop(survey->view, survey->reports, names), response);
}

grpc::Status AdminService::Verify(grpc::ServerContext* context,
                                  const v1::VerifyRequest* /*request*/,
                                  grpc::ServerWriter<v1::VerifyProgress>* writer) {
  for (size_t done = 0;;) {
    const absl::StatusOr<topology::View> view = Look();
    if (!view.ok()) return ToGrpc(view.status());
    if (view->ring == nullptr) {
      return {grpc::StatusCode::FAILED_PRECONDITION, "there is no cluster yet. See: gyre status"};
    }
    const size_t total = view->ring->range_count();
    std::vector<RangeId> ranges;
    while (done < total && ranges.size() < kRangesPerGroup) {
      ranges.push_back(static_cast<RangeId>(done++));
    }
    if (done == total) ranges.push_back(view->ring->system_range());

    v1::VerifyProgress progress;
    for (int attempt = 0; attempt < kVerifyAttempts && !ranges.empty(); ++attempt) {
      progress.clear_unchecked();
      progress.MergeFrom(VerifyOnce(*context, *view, ranges));
      ranges.clear();
      for (const uint32_t range : progress.unchecked())
        ranges.push_back(static_cast<RangeId>(range));
    }
    progress.set_ranges_done(done);
    progress.set_ranges(total);
    if (!writer->Write(progress)) return grpc::Status::CANCELLED;
    if (done == total) return grpc::Status::OK;
  }
}

absl::StatusOr<topology::View> AdminService::Look() {
  return loop_.Ask<topology::View>([](const Node& node) { return node.View(); });
}

absl::StatusOr<AdminService::Survey> AdminService::TakeSurvey(grpc::ServerContext& context) {
  const Method<v1::NodeReport> report{&v1::Peer::Stub::AsyncReport, &PeerService::Report};
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<topology::View> view = Look();
    if (!view.ok()) return view.status();

    Survey survey{.view = *std::move(view)};
    const Epoch epoch = survey.view.ring == nullptr ? Epoch{} : survey.view.ring->epoch();
    bool outdated = false;
    for (auto& [node, answer] : AskAll(context, survey.view, report, ToEveryoneUp(survey.view))) {
      outdated |= Epoch{answer.epoch()} > epoch;
      survey.reports.push_back(std::move(answer));
    }
    if (!outdated || attempt == kSurveys) return survey;
    std::this_thread::sleep_for(kSurveyPause);
  }
}

v1::VerifyProgress AdminService::VerifyOnce(grpc::ServerContext& context,
                                            const topology::View& view,
                                            std::span<const RangeId> ranges) {
  const Method<v1::Delivered> pin{&v1::Peer::Stub::AsyncPin, &PeerService::Pin};
  const Method<v1::Digests> digest{&v1::Peer::Stub::AsyncDigest, &PeerService::Digest,
                                   kDigestTimeout};
  std::random_device random;
  const uint64_t id = std::uniform_int_distribution<uint64_t>()(random);

  std::vector<v1::PeerRequest> requests = ToEveryoneUp(view);
  for (v1::PeerRequest& request : requests) AddGroup(*view.ring, id, ranges, request);
  std::erase_if(requests, [](const auto& request) { return request.group().ranges().empty(); });

  const auto live = AskAll(context, view, pin, requests);
  std::erase_if(requests,
                [&](const auto& request) { return !live.contains(NodeId{request.to()}); });
  std::map<NodeId, v1::Digests> digests = AskAll(context, view, digest, requests);
  // One that fell silent only now was live, so its ranges are not checked without it.
  for (const auto& [node, delivered] : live) digests.try_emplace(node);
  return topology::CompareDigests(*view.ring, ranges, digests);
}

template <typename Response>
std::map<NodeId, Response> AdminService::AskAll(grpc::ServerContext& context,
                                                const topology::View& view,
                                                const Method<Response>& method,
                                                const std::vector<v1::PeerRequest>& requests) {
  struct Call {
    NodeId node;
    std::shared_ptr<v1::Peer::Stub> stub;
    std::unique_ptr<grpc::ClientContext> context;
    Response response;
    grpc::Status status;
  };

  grpc::CompletionQueue queue;
  std::list<Call> calls;
  const v1::PeerRequest* own = nullptr;
  for (const v1::PeerRequest& request : requests) {
    const NodeId node{request.to()};
    if (node == view.self) {
      own = &request;
      continue;
    }
    Call& call = calls.emplace_back(Call{node, StubFor(view.Find(node)->address()),
                                         grpc::ClientContext::FromServerContext(context)});
    call.context->set_deadline(std::chrono::system_clock::now() + method.timeout);
    ((*call.stub).*method.remote)(call.context.get(), request, &queue)
        ->Finish(&call.response, &call.status, &call);
  }

  // This node's part goes on beside the others', on a thread of its own: nothing is sent unless
  // this one polls the queue.
  std::map<NodeId, Response> answers;
  std::jthread local([&] {
    Response response;
    if (own != nullptr && std::invoke(method.local, self_, &context, own, &response).ok()) {
      answers[view.self] = std::move(response);
    }
  });
  void* tag = nullptr;
  bool ok = false;
  for (size_t ended = 0; ended < calls.size(); ++ended) queue.Next(&tag, &ok);
  local.join();

  for (Call& call : calls) {
    if (call.status.ok()) {
      answers[call.node] = std::move(call.response);
    } else {
      DropStub(view.Find(call.node)->address());
    }
  }
  return answers;
}

std::shared_ptr<v1::Peer::Stub> AdminService::StubFor(const std::string& address) {
  const std::scoped_lock lock(mutex_);
  if (stubs_.size() == kMaxStubs && !stubs_.contains(address)) stubs_.clear();
  std::shared_ptr<v1::Peer::Stub>& stub = stubs_[address];
  if (stub == nullptr) stub = v1::Peer::NewStub(NewPeerChannel(address));
  return stub;
}

// A channel that failed would back off, and call a node down that has just come back.
void AdminService::DropStub(const std::string& address) {
  const std::scoped_lock lock(mutex_);
  stubs_.erase(address);
}

}  // namespace gyre::rpc
