// What gyred's doors do for clients without the SDK, and for input that is wrong.

#include <fmt/format.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "base/limits.h"
#include "gyre/v1/kv.grpc.pb.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Optional;
using testing::StartsWith;
using enum absl::StatusCode;

// Nothing but the code that protoc generates.
class PlainStub {
 public:
  explicit PlainStub(const Node& node) : stub_(v1::KV::NewStub(Dial(node.doors().grpc()))) {}

  absl::StatusOr<v1::GetResponse> Get(const std::string& key) {
    return Call(&v1::KV::Stub::Get, For<v1::GetRequest>(key));
  }

  absl::StatusOr<v1::PutResponse> Put(const std::string& key, const std::string& value,
                                      const v1::Condition& condition = {}) {
    auto request = For<v1::PutRequest>(key);
    request.set_value(value);
    *request.mutable_condition() = condition;
    return Call(&v1::KV::Stub::Put, request);
  }

  absl::StatusOr<v1::DeleteResponse> Delete(const std::string& key) {
    return Call(&v1::KV::Stub::Delete, For<v1::DeleteRequest>(key));
  }

  absl::StatusOr<v1::IncrementResponse> Increment(const std::string& key, int64_t amount) {
    auto request = For<v1::IncrementRequest>(key);
    request.set_amount(amount);
    return Call(&v1::KV::Stub::Increment, request);
  }

 private:
  template <typename Request>
  static Request For(const std::string& key) {
    Request request;
    request.set_key(key);
    return request;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (v1::KV::Stub::*method)(grpc::ClientContext*,
                                                                     const Request&, Response*),
                                const Request& request) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kPatience);
    Response response;
    const grpc::Status status = ((*stub_).*method)(&context, request, &response);
    if (status.ok()) return response;
    return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  }

  std::unique_ptr<v1::KV::Stub> stub_;
};

TEST(Doors, PlainStubIsAFullClientOfAnyNodeEvenOneThatHoldsNothing) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(cluster.AddPending("n4"));
  ASSERT_TRUE(Eventually([&] { return GetStatus(cluster["n4"].doors().grpc()).has_ring(); }));

  for (const Node& node : cluster.nodes()) {
    PlainStub stub(node);
    EXPECT_TRUE(Failed(stub.Get("cart").status(), kNotFound));
    v1::Condition unchanged;
    unchanged.set_if_revision(stub.Put("cart", "pears").value().revision());
    EXPECT_EQ(stub.Get("cart").value().revision(), unchanged.if_revision());
    EXPECT_TRUE(Failed(stub.Increment("cart", 1).status(), kFailedPrecondition, "integer"));
    EXPECT_TRUE(IsOk(stub.Put("cart", "40", unchanged)));
    EXPECT_TRUE(Failed(stub.Put("cart", "41", unchanged).status(), kFailedPrecondition));
    EXPECT_EQ(stub.Increment("cart", 2).value().value(), 42);
    EXPECT_TRUE(Failed(stub.Increment("cart", INT64_MAX).status(), kOutOfRange));
    EXPECT_TRUE(stub.Delete("cart").value().existed());
    EXPECT_FALSE(stub.Delete("cart").value().existed());
  }
}

TEST(Doors, AllAgreeOnAwkwardKeysAndValues) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  PlainStub stub(cluster["n1"]);
  RedisClient redis(cluster["n2"].doors().redis());
  Client client = cluster.Connect();

  for (const std::string& bytes : Words{"", "\0"s, "\xff\xfe", "a\r\nb", "{}", "{{a}}", "a\0b"s}) {
    ASSERT_EQ(redis.Call({"GET", bytes}), RedisClient::kNil);
    ASSERT_TRUE(IsOk(stub.Put(bytes, bytes)));
    EXPECT_EQ(redis.Call({"GET", bytes}), "$" + bytes);
    EXPECT_EQ(ValueOf(client, bytes), bytes);

    ASSERT_EQ(redis.Call({"SET", bytes, bytes + bytes}), "+OK");
    EXPECT_EQ(stub.Get(bytes).value().value(), bytes + bytes);
    EXPECT_TRUE(client.Delete(bytes).value());
    EXPECT_EQ(redis.Call({"DEL", bytes}), ":0");
  }
}

TEST(Doors, RedisPipelineKeepsItsOrderThroughTheDeathOfALeader) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  constexpr int kCounters = 20;
  constexpr int kCommands = 4000;
  RedisClient redis(cluster["n1"].doors().redis());

  for (int i = 0; i < kCommands; ++i) {
    if (i == kCommands / 2) cluster["n2"].Kill();
    redis.Send({"INCR", fmt::format("counter:{}", i % kCounters)});
  }
  redis.Send({"ECHO", "done"});
  for (int i = 0; i < kCommands; ++i) {
    ASSERT_EQ(redis.Receive(), fmt::format(":{}", i / kCounters + 1));
  }
  EXPECT_EQ(redis.Receive(), "$done");
}

// A lone node that holds some data, all of which must be there, and served, after each test.
class BadInput : public testing::Test {
 protected:
  void SetUp() override {
    Client client = cluster_.Connect();
    ASSERT_TRUE(IsOk(data_.Write(client)));
  }

  void TearDown() override {
    Client client = cluster_.Connect();
    EXPECT_TRUE(IsOk(data_.CheckPresent(client)));
    EXPECT_EQ(RedisClient(doors().redis()).Call({"PING"}), "+PONG");
    EXPECT_TRUE(Eventually([&] { return node().ready(); }));
    EXPECT_TRUE(Exited(node().Stop(), 0));  // Where LeakSanitizer has its say.
  }

  Node& node() { return cluster_["n1"]; }
  const Doors& doors() { return node().doors(); }

  // Runs another gyred, with free ports and a new directory unless the flags say otherwise.
  Output StartAnother(const Words& flags) const {
    return Exec(Words{"env", "GYRE_LISTEN=" + FreeDoors().grpc(),
                      "GYRE_DATA_DIR=" + (scratch_ / "data").string(), kGyred} +
                flags);
  }

  TestCluster cluster_{1, kFewRanges};
  const Dataset data_ = {.keys = 200};
  const TempDir scratch_;
};

TEST_F(BadInput, RedisDoorExplainsAWrongCommandAndCarriesOn) {
  RedisClient redis(doors().redis());
  EXPECT_THAT(redis.Call({"FROB\r\n+OK"}), StartsWith("-ERR unknown command"));
  EXPECT_THAT(redis.Call({"GET"}), StartsWith("-ERR wrong number of arguments"));
  EXPECT_THAT(redis.Call({"INCR", data_.Key(0)}), StartsWith("-ERR value is not an integer"));
  EXPECT_EQ(redis.Call({"PING"}), "+PONG");
  EXPECT_THAT(redis.Call({"GET", std::string(kMaxKeyBytes + 1, 'k')}), HasSubstr("64 KiB"));
}

TEST_F(BadInput, RedisDoorExplainsAMalformedFrameAndHangsUp) {
  for (const char* frame : {"*x\r\n", "*1\r\n$-5\r\n", "*1\r\n:1\r\n", "*99999999999\r\n"}) {
    Connection connection(doors().redis());
    connection.Send("PING\r\n"s + frame);
    EXPECT_THAT(connection.ReadToEnd(), Optional(StartsWith("+PONG\r\n-ERR"))) << frame;
  }
}

TEST_F(BadInput, RedisDoorRefusesAnOversizedValueBeforeItsBytesArrive) {
  Connection connection(doors().redis());
  connection.Send(fmt::format("*3\r\n$3\r\nSET\r\n$6\r\ndata:0\r\n${}\r\n", kMaxValueBytes + 1));
  EXPECT_THAT(connection.ReadLine(), Optional(AllOf(StartsWith("-"), HasSubstr("16 MiB"))));
}

TEST_F(BadInput, RedisDoorIgnoresACommandThatIsCutOff) {
  Connection(doors().redis()).Send("*3\r\n$3\r\nSET\r\n$6\r\ndata:0\r\n$100\r\nhalf a value");
}

TEST_F(BadInput, RedisDoorOutlivesClientsThatLeaveWithRequestsInFlight) {
  for (const char* commands : {"KEYS *\r\nDBSIZE\r\n", "SCAN 0 COUNT 1000\r\n", "MGET a b c\r\n",
                               "WATCH a b\r\nMULTI\r\nDEL data:0\r\n", "INCR a\r\nGET b\r\n"}) {
    ASSERT_TRUE(Connection(doors().redis()).Send(commands));
    ASSERT_TRUE(Connection(doors().redis_cluster()).Send(commands));
  }
  RedisClient redis(doors().redis());
  EXPECT_TRUE(Eventually([&] {
    return redis.Call({"GET", "a"}) == "$2" &&
           Contains(redis.Call({"INFO"}), "connected_clients:1\r");
  }));
}

TEST_F(BadInput, GrpcDoorNamesTheLimitThatARequestPasses) {
  PlainStub stub(node());
  const std::string long_key(kMaxKeyBytes + 1, 'k');
  EXPECT_TRUE(Failed(stub.Get(long_key).status(), kInvalidArgument, "64 KiB"));
  EXPECT_TRUE(Failed(stub.Delete(long_key).status(), kInvalidArgument, "64 KiB"));
  EXPECT_TRUE(Failed(stub.Put(data_.Key(0), std::string(kMaxValueBytes + 1, 'v')).status(),
                     kInvalidArgument, "16 MiB"));
  EXPECT_TRUE(Failed(StartChange(doors().grpc(), {}).status(), kInvalidArgument));
}

TEST_F(BadInput, NoDoorIsHarmedByNoiseOrByAnotherDoorsProtocol) {
  Words inputs = {"GET / HTTP/1.1\r\n\r\n", "*1\r\n$4\r\nPING\r\n",
                  "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", std::string(64, '\0'),
                  std::string(64, '\xff')};
  for (int seed = 0; seed < 10; ++seed) {
    inputs.push_back(Dataset{.value_bytes = size_t{3} << seed}.Value(seed));
  }
  for (const std::string& door :
       {doors().grpc(), doors().redis(), doors().redis_cluster(), doors().http(), doors().link()}) {
    for (const std::string& input : inputs) ASSERT_TRUE(Connection(door).Send(input)) << door;
  }
  EXPECT_EQ(HttpStatus(doors().http(), "/no-such-page"), 404);
}

TEST_F(BadInput, GyredNamesThePortThatIsTaken) {
  const std::pair<const char*, std::string> taken[] = {
      {"--listen", doors().grpc()},
      {"--redis-listen", doors().redis()},
      {"--redis-cluster-listen", doors().redis_cluster()},
      {"--http-listen", doors().http()},
      {"--peer-listen", doors().link()}};
  for (const auto& [flag, address] : taken) {
    const Output output = StartAnother({flag, address});
    EXPECT_TRUE(Exited(output, 1, "in use")) << flag;
    EXPECT_THAT(output.err, HasSubstr(doors().host));
  }
}

TEST_F(BadInput, GyredLeavesALockedOrForeignDirectoryAlone) {
  EXPECT_TRUE(Exited(StartAnother({"--data-dir", node().data_dir()}), 1, "locked"));

  const TempDir foreign;
  WriteFile(foreign / "thesis.txt", "Chapter one");
  EXPECT_TRUE(Exited(StartAnother({"--data-dir", foreign / ""}), 1, "thesis.txt"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(foreign / ""), {}), 1);
}

TEST_F(BadInput, GyredNamesTheFlagThatIsWrongAndTouchesNothing) {
  EXPECT_TRUE(Exited(StartAnother({"--frobnicate"}), 2, "--frobnicate"));
  EXPECT_TRUE(Exited(StartAnother({"--memory", "lots"}), 2, "--memory"));
  EXPECT_TRUE(Exited(StartAnother({"--vnodes", "1000"}), 2, "power of two"));
  EXPECT_TRUE(Exited(StartAnother({"--listen", "127.0.0.1:99999"}), 2, "--listen"));
  const std::string everywhere = fmt::format("0.0.0.0:{}", FreeDoors().port);
  EXPECT_TRUE(Exited(StartAnother({"--listen", everywhere}), 2, "--insecure"));
  EXPECT_TRUE(Exited(StartAnother({"--redis-listen", everywhere}), 2, "--insecure"));
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "data"));
}

}  // namespace
}  // namespace gyre::harness
