// gyre import redis://, from real Redis servers and from Gyre's own Redis ports.

#include <deque>
#include <fstream>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include "base/limits.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using namespace std::string_literals;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

class RedisServer {
 public:
  explicit RedisServer(const Words& flags = {})
      : doors_(FreeDoors()),
        process_(Words{"redis-server", "--bind", doors_.host, "--port", port(), "--dir", data_ / "",
                       "--save", "", "--protected-mode", "no", "--cluster-port", bus_port(),
                       "--cluster-announce-ip", doors_.host} +
                 flags) {
    EXPECT_TRUE(Eventually([&] { return RedisClient(address()).open(); })) << process_.out();
  }

  const std::string& host() const { return doors_.host; }
  std::string port() const { return std::to_string(doors_.port); }
  std::string bus_port() const { return std::to_string(doors_.port + 400); }
  std::string address() const { return doors_.At(0); }
  std::string url() const { return "redis://" + address(); }

  std::string Call(const Words& command) const { return RedisClient(address()).Call(command); }
  std::string id() const { return Call({"CLUSTER", "MYID"}).substr(1); }

 private:
  TempDir data_;
  Doors doors_;
  Process process_;
};

std::set<std::string> KeysIn(std::istream&& lines) {
  std::set<std::string> keys;
  for (std::string line; std::getline(lines, line);) {
    keys.insert(json::parse(line).at("key").get<std::string>());
  }
  return keys;
}

TEST(RedisImport, TakesStringsAndHashesWithTheirTtlsAndCountsTheRest) {
  const RedisServer redis;
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  Client client = cluster.Connect();

  RedisClient source(redis.address());
  for (const Words& command : std::vector<Words>{
           {"SET", "", ""},
           {"SET", "\xFF\0"s, "007\0"s, "EX", "100000"},
           {"HSET", "user", "z", "1", "a", "\xFE"},
           {"EXPIRE", "user", "100000"},
           {"RPUSH", "queue", "x"},
           {"SADD", "seen", "x"},
           {"SADD", "unseen", "x"},
           {"EVAL", "for i = 1, 2500 do redis.call('SET', 'n' .. i, i) end", "0"},
           {"SELECT", "2"},
           {"SET", "small", "1"},
           {"SETRANGE", "huge", std::to_string(kMaxValueBytes), "x"},
           {"ACL", "SETUSER", "ada", "on", ">p@ss", "~*", "+@read", "+@transaction", "+info"},
           {"CONFIG", "SET", "requirepass", "hunter2"}}) {
    ASSERT_THAT(source.Call(command), Not(testing::StartsWith("-"))) << command[0];
  }
  const auto url = [&](std::string_view user, std::string_view database = "") {
    return fmt::format("redis://{}@{}{}", user, redis.address(), database);
  };

  EXPECT_TRUE(Exited(cluster.Cli({"import", redis.url()}), 3, "GYRE_REDIS_PASSWORD"));
  const Output refused = cluster.Cli({"import", url(":hunter3")});
  EXPECT_TRUE(Exited(refused, 3, "refused the user or the password"));
  EXPECT_THAT(refused.err, Not(HasSubstr("hunter3")));
  EXPECT_TRUE(Exited(cluster.Cli({"import", "redis://" + FreeDoors().redis()}), 3, "cannot reach"));

  const Output imported = cluster.Cli({"import", url("ada:p%40ss"), "--json"});
  ASSERT_TRUE(Exited(imported, 0));
  EXPECT_EQ(json::parse(imported.out),
            json::parse(R"({"imported": 2503, "strings": 2502, "hashes": 1, "expired": 0,
                            "skipped": {"list": 1, "set": 2}, "vanished": 0, "too_large": 0})"));
  EXPECT_EQ(client.CountPrefix("").value(), 2503);
  EXPECT_EQ(ValueOf(client, "\xFF\0"s), "007\0"s);
  EXPECT_EQ(client.GetFields("user")->fields, (Fields{{"z", "1"}, {"a", "\xFE"}}));
  EXPECT_EQ(client.Inspect("").value().ttl, std::nullopt);
  for (const std::string& key : {"user"s, "\xFF\0"s}) {
    EXPECT_GT(client.Inspect(key).value().ttl, 90'000s);
    EXPECT_LE(client.Inspect(key).value().ttl, 100'000s);
  }

  const Output second = Exec(Words{"env", "GYRE_REDIS_PASSWORD=hunter2"} +
                             cluster.CliCommand({"import", redis.url() + "/2"}));
  EXPECT_TRUE(Exited(second, 2, "beginning with \"huge\""));
  EXPECT_THAT(second.out, HasSubstr("Other databases hold keys too: 0."));
  EXPECT_EQ(ValueOf(client, "small"), "1");
}

TEST(RedisImport, MissesNoKeyOfAClusterWhileASlotMoves) {
  std::deque<RedisServer> nodes;
  for (int i = 0; i < 3; ++i) nodes.emplace_back(Words{"--cluster-enabled", "yes"});
  const RedisServer& replica = nodes[2];
  // The import takes primaries in the order of their ids.
  const bool in_order = nodes[0].id() < nodes[1].id();
  const RedisServer& first = nodes[in_order ? 0 : 1];
  const RedisServer& second = nodes[in_order ? 1 : 0];
  // The tags {b} and {a} are in slots 3300 and 15495.
  ASSERT_EQ(first.Call({"CLUSTER", "ADDSLOTSRANGE", "0", "8191"}), "+OK");
  ASSERT_EQ(second.Call({"CLUSTER", "ADDSLOTSRANGE", "8192", "16383"}), "+OK");
  for (size_t i = 0; i < nodes.size(); ++i) {
    const RedisServer& next = nodes[(i + 1) % nodes.size()];
    ASSERT_EQ(nodes[i].Call({"CLUSTER", "MEET", next.host(), next.port(), next.bus_port()}), "+OK");
  }
  ASSERT_TRUE(
      Eventually([&] { return replica.Call({"CLUSTER", "REPLICATE", first.id()}) == "+OK"; }));
  for (const RedisServer& node : nodes) {
    ASSERT_TRUE(Eventually([&] {
      return Contains(node.Call({"CLUSTER", "INFO"}), "cluster_state:ok") &&
             Contains(node.Call({"CLUSTER", "NODES"}), "slave");
    }));
  }

  // More than a pipe holds, so that an import which nobody reads stalls on the first node.
  ASSERT_EQ(first.Call({"SET", "{b}large", std::string(2 * kMiB, 'v')}), "+OK");
  ASSERT_EQ(second.Call({"MSET", "{a}1", "1", "{a}2", "2"}), "+OK");
  const std::set<std::string> all = {"{a}1", "{a}2", "{b}large"};
  const Output settled = Exec({kGyre, "import", "--dry-run", replica.url()});
  EXPECT_THAT(settled.err, HasSubstr("Would import 3 keys."));
  EXPECT_EQ(KeysIn(std::istringstream(settled.out)), all);

  // A key moves to the node that has been listed already, and its slot stays open.
  const TempDir files;
  const std::string pipe = files / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  Process import(
      {"bash", "-c", R"(exec "$0" import --dry-run "$1" > "$2")", kGyre, second.url(), pipe});
  std::ifstream lines(pipe);
  ASSERT_EQ(lines.peek(), '{');
  ASSERT_EQ(first.Call({"CLUSTER", "SETSLOT", "15495", "IMPORTING", second.id()}), "+OK");
  ASSERT_EQ(second.Call({"CLUSTER", "SETSLOT", "15495", "MIGRATING", first.id()}), "+OK");
  ASSERT_EQ(second.Call({"MIGRATE", first.host(), first.port(), "{a}1", "0", "60000"}), "+OK");
  EXPECT_EQ(KeysIn(std::move(lines)), all);
  EXPECT_TRUE(Exited(import.Wait(), 0, "Would import 3 keys."));
}

TEST(RedisImport, BothOfGyresOwnPortsAreSources) {
  TestCluster cluster(2, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(2));
  std::string table = "id,n,m\n";
  for (int i = 0; i < 200; ++i) table += fmt::format("user:{},{},\n", i, i);
  ASSERT_TRUE(Exited(cluster.Cli({"import"}, table), 0));
  ASSERT_TRUE(Exited(cluster.Cli({"put", "cart", "pears"}), 0));
  const std::string exported = cluster.Cli({"export"}).out;

  for (const int distance : {100, 200}) {
    const Output read =
        Exec({kGyre, "import", "--dry-run", "redis://" + cluster["n1"].doors().At(distance)});
    EXPECT_TRUE(Exited(read, 0, "201 keys: 1 string and 200 hashes."));
    EXPECT_EQ(KeysIn(std::istringstream(read.out)), KeysIn(std::istringstream(exported)));
    EXPECT_THAT(read.out, HasSubstr(R"({"key":"user:7","fields":{"n":"7","m":""}})"));
  }
}

}  // namespace
}  // namespace gyre::harness
