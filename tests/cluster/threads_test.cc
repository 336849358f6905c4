// Nodes run several event loops, and not all the same number.

#include <array>

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include "gyre/v1/kv.grpc.pb.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

TEST(Threads, FourLoopsServeThroughCrashesAndAJoin) {
  TestCluster cluster(3, kFewRanges + Words{"--threads", "4"});
  ASSERT_TRUE(cluster.AwaitSettled(3));
  LoadOptions options = cluster.EveryDoor();
  options.callers_per_redis_door = 4;  // One on each loop.
  Load load(options);

  for (Node& node : cluster.nodes()) {
    ASSERT_TRUE(load.AwaitProgress());
    load.Excuse(node.doors().redis());
    node.Kill();
    ASSERT_TRUE(load.AwaitProgress());
    node.Start();
    ASSERT_TRUE(cluster.AwaitSettled(3));
    load.Expect(node.doors().redis());
  }

  ASSERT_TRUE(cluster.AddPending("n4"));
  ASSERT_TRUE(Exited(cluster.Cli({"join", "n4", "--yes"}), 0));
  ASSERT_TRUE(cluster.AwaitSettled(4));
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
  EXPECT_TRUE(Exited(cluster.Cli({"verify"}), 0));
}

TEST(Threads, TheirNumberMayDifferBetweenNodesAndBetweenStarts) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Load load(cluster.EveryDoor());

  const std::pair<std::string, std::string> restarts[] = {
      {"n1", "1"}, {"n1", "4"}, {"n2", "2"}, {"n3", "8"}, {"n1", "1"}};
  for (const auto& [name, threads] : restarts) {
    Node& node = cluster[name];
    ASSERT_TRUE(load.AwaitProgress());
    load.Excuse(node.doors().redis());
    ASSERT_TRUE(Exited(node.Stop(), 0));
    node.Start({"--threads", threads});
    ASSERT_TRUE(cluster.AwaitSettled(3));
    load.Expect(node.doors().redis());
  }
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
  EXPECT_TRUE(Exited(cluster.Cli({"verify"}), 0));
}

TEST(Threads, ANodeStopsThoughCallsWaitOnItsOtherLoops) {
  TestCluster cluster(3, kFewRanges + Words{"--threads", "4"});
  ASSERT_TRUE(cluster.AwaitSettled(3));
  cluster["n2"].Kill();
  cluster["n3"].Kill();

  struct Call {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncResponseReader<v1::GetResponse>> reader;
    v1::GetResponse response;
    grpc::Status status;
  };
  const auto stub = v1::KV::NewStub(Dial(cluster["n1"].doors().grpc()));
  grpc::CompletionQueue ended;
  std::array<Call, 16> calls;
  v1::GetRequest request;
  for (Call& call : calls) {
    // The last one ends soon, which shows that the others have arrived.
    call.context.set_deadline(std::chrono::system_clock::now() +
                              (&call == &calls.back() ? 2s : 1h));
    request.mutable_key()->push_back('k');
    call.reader = stub->AsyncGet(&call.context, request, &ended);
    call.reader->Finish(&call.response, &call.status, &call);
  }

  void* tag = nullptr;
  bool ok = false;
  EXPECT_TRUE(ended.Next(&tag, &ok) && tag == &calls.back());
  EXPECT_TRUE(Exited(cluster["n1"].Stop(), 0));
  ended.Shutdown();
  while (ended.Next(&tag, &ok)) continue;
  for (const Call& call : calls) EXPECT_FALSE(call.status.ok());
}

}  // namespace
}  // namespace gyre::harness
