// The methods of kv.proto beyond single strings, through nothing but the code that protoc
// generates.

#include <google/protobuf/text_format.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "gyre/v1/kv.grpc.pb.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using Stub = v1::KV::Stub;
using enum absl::StatusCode;

absl::Status StatusOf(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

template <typename Request, typename Response>
absl::StatusOr<Response> Call(Stub& stub,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const std::string& request) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  Response response;
  const grpc::Status status = (stub.*method)(&context, Parse<Request>(request), &response);
  if (!status.ok()) return StatusOf(status);
  return response;
}

template <typename Response>
class Stream {
 public:
  template <typename Request>
  Stream(Stub& stub,
         std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(grpc::ClientContext*,
                                                                       const Request&),
         const Request& request) {
    context_.set_deadline(std::chrono::system_clock::now() + kPatience);
    reader_ = (stub.*method)(&context_, request);
  }
  ~Stream() { context_.TryCancel(); }

  // At the end, the call's status, or NotFound for OK.
  absl::StatusOr<Response> Read() {
    if (Response response; reader_->Read(&response)) return response;
    const grpc::Status status = reader_->Finish();
    return status.ok() ? absl::NotFoundError("done") : StatusOf(status);
  }

  absl::Status ReadToEnd() {
    for (;;) {
      if (const auto response = Read(); !response.ok()) return response.status();
    }
  }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<Response>> reader_;
};

std::unique_ptr<Stream<v1::ScanResponse>> Scan(Stub& stub, const std::string& request) {
  return std::make_unique<Stream<v1::ScanResponse>>(stub, &Stub::Scan,
                                                    Parse<v1::ScanRequest>(request));
}

std::unique_ptr<Stream<v1::WatchResponse>> Watch(Stub& stub, const std::string& request,
                                                 const std::string& bookmark = "") {
  auto parsed = Parse<v1::WatchRequest>(request);
  parsed.set_bookmark(bookmark);
  return std::make_unique<Stream<v1::WatchResponse>>(stub, &Stub::Watch, parsed);
}

v1::Item NextChange(Stream<v1::WatchResponse>& watch) {
  for (;;) {
    if (const auto response = watch.Read().value(); !response.changes().empty())
      return response.changes(0);
  }
}

TEST(Grpc, EveryMethodIsServed) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  Stub stub(Dial(cluster["n1"].doors().grpc()));
  const auto watch = Watch(stub, "prefix: 'u'");
  const v1::WatchResponse in_place = watch->Read().value();
  EXPECT_TRUE(in_place.changes().empty());

  EXPECT_FALSE(
      Call(stub, &Stub::Put, "key: 'u1' value: 'a' return_value: true").value().has_previous());
  EXPECT_EQ(NextChange(*watch).value(), "a");
  const auto resumed = Watch(stub, "prefix: 'u'", in_place.bookmark());
  EXPECT_TRUE(resumed->Read().value().changes().empty());
  EXPECT_EQ(NextChange(*resumed).key(), "u1");
  EXPECT_TRUE(Failed(Watch(stub, "key: 'u'", "?")->ReadToEnd(), kInvalidArgument, "bookmark"));
  EXPECT_TRUE(Failed(Watch(stub, "")->ReadToEnd(), kInvalidArgument, "a key or a prefix"));

  EXPECT_EQ(Call(stub, &Stub::Put, "key: 'u1' value: 'bc' return_value: true").value().previous(),
            "a");
  EXPECT_TRUE(IsOk(Call(stub, &Stub::Expire, "key: 'u1' expiry { at_ms: 9000000000000 }")));
  EXPECT_EQ(Call(stub, &Stub::Get, "key: 'u1'").value().expires_at_ms(), 9'000'000'000'000);
  EXPECT_EQ(Call(stub, &Stub::Inspect, "key: 'u1'").value().info().length(), 2);
  EXPECT_TRUE(Failed(Call(stub, &Stub::Inspect, "key: 'u2'").status(), kNotFound));
  EXPECT_EQ(Call(stub, &Stub::PutFields,
                 "key: 'u2' fields [{ name: 'f' value: '1' }, { name: 'g' value: '2' }]")
                .value()
                .number(),
            2);
  EXPECT_EQ(Call(stub, &Stub::DeleteFields, "key: 'u2' names: 'f'").value().number(), 1);
  EXPECT_EQ(Call(stub, &Stub::GetFields, "key: 'u2'").value().fields(0).name(), "g");

  const std::string batch =
      "checks { key: 'u3' condition { if_absent: true } } operations { put { key: 'u3' } }";
  EXPECT_EQ(Call(stub, &Stub::Batch, batch).value().results_size(), 1);
  EXPECT_TRUE(Failed(Call(stub, &Stub::Batch, batch).status(), kFailedPrecondition));
  const v1::MultiResponse multi =
      Call(stub, &Stub::Multi, "operations [{ get { key: 'v' } }, { get { key: 'u1' } }]").value();
  EXPECT_EQ(multi.results(0).code(), v1::Result::ABSENT);
  EXPECT_EQ(multi.results(1).value(), "bc");
  EXPECT_TRUE(Failed(Call(stub, &Stub::Multi, "operations {}").status(), kInvalidArgument));

  const auto scan = Scan(stub, "prefix: 'u' after: 'u1' limit: 1");
  EXPECT_EQ(scan->Read().value().items(0).type(), v1::HASH);
  EXPECT_TRUE(Failed(scan->Read().status(), kNotFound, "done"));
  EXPECT_TRUE(Failed(Call(stub, &Stub::DeletePrefix, "").status(), kInvalidArgument, "everything"));
  EXPECT_EQ(Call(stub, &Stub::DeletePrefix, "prefix: 'u'").value().deleted(), 3);
}

TEST(Grpc, StreamsAreCappedFreedByACancelAndEndedByAStop) {
  TestCluster cluster(1, kFewRanges);
  Client client = cluster.Connect();
  Stub stub(Dial(cluster["n1"].doors().grpc()));
  std::vector<std::unique_ptr<Stream<v1::WatchResponse>>> watches(256);
  for (auto& watch : watches) ASSERT_TRUE(IsOk((watch = Watch(stub, "key: 'cart'"))->Read()));
  EXPECT_TRUE(Failed(Watch(stub, "key: 'cart'")->ReadToEnd(), kAborted, "limit of 256 watches"));
  watches.resize(1);
  EXPECT_TRUE(Eventually([&] { return Watch(stub, "key: 'cart'")->Read().ok(); }));

  // More than gRPC buffers for a client that has stopped reading.
  for (int i = 0; i < 40; ++i)
    ASSERT_TRUE(IsOk(client.Put(std::to_string(i), std::string(kMiB, 'v'))));
  const auto stalled = Scan(stub, "");
  ASSERT_TRUE(IsOk(stalled->Read()));
  ASSERT_TRUE(IsOk(Scan(stub, "")->Read()));
  const absl::StatusOr<Watcher> polling = client.Watch("");
  ASSERT_TRUE(IsOk(polling));

  EXPECT_TRUE(Exited(cluster["n1"].Stop(), 0));
  EXPECT_TRUE(Failed(watches[0]->ReadToEnd(), kUnavailable));
  EXPECT_FALSE(absl::IsNotFound(stalled->ReadToEnd())) << "a scan that was cut must not look whole";
}

TEST(Grpc, WaitingPollsLeaveRoomForOtherRequestsOnTheirStream) {
  constexpr int kPolls = 5000;
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  Stub stub(Dial(cluster["n1"].doors().grpc()));
  grpc::ClientContext context;
  const auto stream = stub.Execute(&context);
  v1::RequestBatch requests;
  auto poll = Parse<v1::Request>(
      "timeout_ms: 60000 operations { poll { prefix: 'none' after: 0 wait_ms: 30000 } }");
  for (int i = 0; i < kPolls; ++i) {
    poll.mutable_operations(0)->mutable_poll()->set_range(i % 64);
    *requests.add_requests() = poll;
  }
  *requests.add_requests() = Parse<v1::Request>("tag: 7 operations { get { key: 'cart' } }");
  ASSERT_TRUE(stream->Write(requests));

  v1::ResponseBatch responses;
  ASSERT_TRUE(stream->Read(&responses));
  EXPECT_EQ(responses.responses(0).tag(), 7) << responses.responses(0).DebugString();
  stream->WritesDone();
  EXPECT_FALSE(stream->Read(&responses)) << "nor do they keep it open";
  EXPECT_TRUE(stream->Finish().ok());
}

}  // namespace
}  // namespace gyre::harness
