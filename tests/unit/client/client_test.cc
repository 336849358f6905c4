// The client's threads and its use of gRPC, against a node that the test controls.

#include "gyre/client.h"

#include <atomic>
#include <future>
#include <thread>

#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>

#include "base/limits.h"
#include "gyre/v1/kv.grpc.pb.h"
#include "membership/phases.h"
#include "membership/planner.h"

namespace gyre {
namespace {

using testing::HasSubstr;

// Answers an increment with its amount, and a get with its key.
class EchoNode final : public v1::KV::Service {
 public:
  EchoNode() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    server_ = builder.RegisterService(this).BuildAndStart();
  }

  Client Connect(ClientOptions options = {}) const {
    options.endpoints = {"127.0.0.1:" + std::to_string(port_)};
    options.timeout = 1min;
    return Client::Connect(std::move(options)).value();
  }

  grpc::Status GetRoutes(grpc::ServerContext*, const v1::GetRoutesRequest*,
                         v1::Routes* routes) override {
    v1::Member member;
    member.set_id(1);
    member.set_name("n1");
    member.set_weight(1);
    const v1::Layout layout = PlanFirstLayout({&member, 1}, 3, 4).value().layout;
    *routes->mutable_ring() = FirstRing(ClusterId{7}, layout)->proto();
    routes->set_self(1);
    return grpc::Status::OK;
  }

  grpc::Status Execute(
      grpc::ServerContext*,
      grpc::ServerReaderWriter<v1::ResponseBatch, v1::RequestBatch>* stream) override {
    for (v1::RequestBatch requests; stream->Read(&requests);) {
      if (hang_ups-- > 0) return {grpc::StatusCode::UNAVAILABLE, "stopping"};
      paused.wait(true);
      v1::ResponseBatch responses;
      for (const v1::Request& request : requests.requests()) {
        v1::Response& response = *responses.add_responses();
        response.set_tag(request.tag());
        response.set_outcome(v1::Response::DONE);
        v1::Result& result = *response.add_results();
        result.set_number(request.operations(0).increment().amount());
        result.set_value(request.operations(0).get().key());
      }
      stream->Write(responses);
    }
    return grpc::Status::OK;
  }

  void Resume() {
    paused = false;
    paused.notify_all();
  }

  std::atomic<int> hang_ups = 0;  // How many streams to end instead of answering.
  std::atomic<bool> paused = false;

 private:
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

TEST(Client, ThreadsGetTheirOwnAnswersThoughStreamsEnd) {
  EchoNode node;
  node.hang_ups = 2;
  Client client = node.Connect({.max_calls_in_flight = 3});
  std::vector<std::jthread> threads(8);
  for (int thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::jthread([&client, thread] {
      for (int i = thread * 1000; i < thread * 1000 + 50; ++i) {
        EXPECT_EQ(client.Increment("hits", i).value().value, i);
      }
    });
  }
}

TEST(Client, DestructionWaitsForCallsAndForThoseThatTheirCallbacksStart) {
  EchoNode node;
  std::string heard;
  {
    Client client = node.Connect();
    client.GetAsync("first", {}, [&](const absl::StatusOr<Entry>& first) {
      heard += first->value;
      client.GetAsync(" second", {}, [&](const auto& second) { heard += second->value; });
    });
  }
  EXPECT_EQ(heard, "first second");
}

TEST(Client, ACallThatFindsNoRoomInTimeIsNotApplied) {
  EchoNode node;
  Client client = node.Connect({.max_calls_in_flight = 1});
  node.paused = true;
  client.PutAsync("first", "", {}, nullptr);
  const absl::Status status = client.Put("second", "", {.timeout = 20ms}).status();
  node.Resume();
  EXPECT_TRUE(absl::IsAborted(status));
  EXPECT_THAT(status.ToString(), HasSubstr("max_calls_in_flight"));
  EXPECT_TRUE(client.Put("third", "", {.timeout = std::chrono::milliseconds::max()}).ok());
}

TEST(Client, ABlockingCallFromACallbackIsRefusedInsteadOfDeadlocking) {
  EchoNode node;
  std::promise<absl::Status> inner;
  Client client = node.Connect();
  client.GetAsync("key", {}, [&](const auto&) { inner.set_value(client.Get("key").status()); });
  EXPECT_THAT(inner.get_future().get().ToString(), HasSubstr("use the Async form"));
}

TEST(Client, BadInputIsRefusedWithoutBeingSent) {
  EchoNode node;
  Client client = node.Connect();
  node.paused = true;
  EXPECT_THAT(client.Put(std::string(kMaxKeyBytes + 1, 'k'), "").status().ToString(),
              HasSubstr("INVALID_ARGUMENT: not applied: the key has 65537 bytes"));
  EXPECT_TRUE(absl::IsInvalidArgument(
      client.Delete("key", {.if_absent = true, .if_revision = 1}).status()));
  EXPECT_TRUE(absl::IsAborted(client.Put("key", "", {.timeout = 0s}).status()));
  node.Resume();
}

}  // namespace
}  // namespace gyre
