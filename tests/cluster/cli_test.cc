// What scripts and people rely on from `gyre`: its output and its exit status.

#include <csignal>

#include <nlohmann/json.hpp>

#include "base/limits.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using namespace std::string_literals;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

TEST(Cli, ValuesPassThroughByteForByte) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  const std::string bytes = "\0\xff\r\nlast line\n"s;
  ASSERT_TRUE(Exited(cluster.Cli({"put", "logo"}, bytes), 0));
  EXPECT_EQ(cluster.Cli({"get", "logo"}).out, bytes);

  ASSERT_TRUE(Exited(cluster.Cli({"put", "[a,b]", ""}, "not this"), 0));
  const Output empty = cluster.Cli({"get", "[a,b]"});
  EXPECT_EQ(empty.status, 0);
  EXPECT_EQ(empty.out, "");

  EXPECT_EQ(cluster.Cli({"incr", "stock", "-3"}).out, "-3\n");
  EXPECT_EQ(cluster.Cli({"get", "stock"}).out, "-3");
  EXPECT_THAT(OnTerminal(cluster.CliCommand({"get", "stock"})).out, testing::EndsWith("-3\r\n"));
}

TEST(Cli, ExitStatusTellsNoFromWrongUsageFromUnreachable) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  const Output absent = cluster.Cli({"get", "cart\x1b[2J"});
  EXPECT_TRUE(Exited(absent, 1, "not found"));
  EXPECT_EQ(absent.out, "");
  EXPECT_THAT(absent.err, Not(HasSubstr("\x1b")));

  const json put = json::parse(cluster.Cli({"put", "cart", "pears", "--if-absent", "--json"}).out);
  const std::string revision = put.at("revision").dump();
  EXPECT_TRUE(Exited(cluster.Cli({"put", "cart", "plums", "--if-absent"}), 1));
  EXPECT_TRUE(Exited(cluster.Cli({"put", "cart", "figs", "--if-revision", revision}), 0));
  EXPECT_TRUE(Exited(cluster.Cli({"put", "cart", "plums", "--if-revision", revision}), 1));

  EXPECT_TRUE(Exited(cluster.Cli({"frobnicate"}), 2, "frobnicate"));
  EXPECT_TRUE(Exited(cluster.Cli({"get"}), 2, "KEY"));
  EXPECT_TRUE(Exited(cluster.Cli({"incr", "cart", "1e3"}), 2, "1e3"));
  EXPECT_TRUE(
      Exited(cluster.Cli({"put", "cart"}, std::string(kMaxValueBytes + 1, 'v')), 3, "16 MiB"));

  const std::string nobody = FreeDoors().grpc();
  EXPECT_TRUE(Exited(Exec({kGyre, "--endpoints", nobody, "put", "cart", "plums"}), 3, nobody));
  EXPECT_TRUE(Exited(Exec({"env", "GYRE_ENDPOINTS=" + nobody, kGyre, "status"}), 3, nobody));

  EXPECT_EQ(cluster.Cli({"get", "cart"}).out, "figs");
  EXPECT_TRUE(Exited(cluster.Cli({"delete", "cart", "no-such-key"}), 0));
  EXPECT_TRUE(Exited(cluster.Cli({"get", "cart"}), 1));
}

TEST(Cli, DeadlinesConditionsAndHashes) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  ASSERT_TRUE(Exited(cluster.Cli({"put", "lock", "", "--ttl", "2000h"}), 0));
  EXPECT_TRUE(json::parse(cluster.Cli({"get", "lock", "--json"}).out).contains("expires_at"));
  EXPECT_TRUE(Exited(cluster.Cli({"ttl", "lock"}), 0, "Expires in "));
  EXPECT_TRUE(Exited(cluster.Cli({"persist", "lock"}), 0));
  EXPECT_EQ(cluster.Cli({"ttl", "lock", "--json"}).out, "{\"ttl_ms\":null}\n");
  EXPECT_TRUE(Exited(cluster.Cli({"put", "lock", "a", "--ttl", "30"}), 2, "30s"));
  EXPECT_TRUE(Exited(cluster.Cli({"put", "lock", "a", "--if-value", ""}), 0));
  EXPECT_TRUE(Exited(cluster.Cli({"delete", "lock", "--if-value", "b"}), 1));
  EXPECT_TRUE(Exited(cluster.Cli({"expire", "lock", "1ms"}), 0));
  EXPECT_TRUE(Eventually([&] { return cluster.Cli({"get", "lock"}).status == 1; }));
  EXPECT_TRUE(Exited(cluster.Cli({"expire", "lock", "1h"}), 1, "not found"));

  ASSERT_TRUE(Exited(cluster.Cli({"put", "user", "A\tda", "--field", "name"}), 0));
  EXPECT_EQ(cluster.Cli({"incr", "user", "36", "--field", "age"}).out, "36\n");
  EXPECT_EQ(cluster.Cli({"get", "user"}).out, "name\tA\\x09da\nage\t36\n");
  EXPECT_EQ(cluster.Cli({"get", "user", "--field", "name"}).out, "A\tda");
  EXPECT_THAT(cluster.Cli({"get", "user", "--json"}).out,
              HasSubstr(R"("fields":{"name":"A\tda","age":"36"})"));
  EXPECT_TRUE(Exited(cluster.Cli({"delete", "user", "--field", "age"}), 0, "Deleted 1 field."));
  EXPECT_TRUE(Exited(cluster.Cli({"get", "user", "--field", "age"}), 1, "not found"));
}

TEST(Cli, ScanWatchAndDeleteByPrefix) {
  TestCluster cluster(1, kFewRanges);
  Client client = cluster.Connect();
  ASSERT_TRUE(IsOk(client.MultiPut({{"u:2", "b"}, {"u:1", "a"}, {"u:\x1b[2J\n", ""}, {"v", ""}})));
  EXPECT_EQ(cluster.Cli({"scan"}).out, "u:\x1b[2J\\x0a\nu:1\nu:2\nv\n");
  EXPECT_THAT(OnTerminal(cluster.CliCommand({"scan", "u:"})).out,
              testing::StartsWith("u:\\x1b[2J"));
  EXPECT_EQ(cluster.Cli({"scan", "--after", "u:1", "--limit", "1", "--values"}).out, "u:2\tb\n");
  EXPECT_EQ(cluster.Cli({"scan", "v", "--json"}).out, "{\"key\":\"v\"}\n");

  const TempDir files;
  const Words watch = cluster.CliCommand({"watch", "u:", "--bookmark", files / "mark"});
  {
    const Process first(watch);
    ASSERT_TRUE(Eventually([&] { return Contains(first.err(), "Watching"); }));
    ASSERT_TRUE(IsOk(client.Put("u:3", "c")));
    ASSERT_TRUE(Eventually([&] { return first.out() == "put\tu:3\tc\n"; }));
  }

  EXPECT_TRUE(Exited(cluster.Cli({"delete", "--prefix", "u:"}), 3, "--yes"));
  EXPECT_TRUE(Exited(cluster.Cli({"delete", "--prefix", "u:", "--dry-run"}), 0, "delete 4 keys"));
  EXPECT_TRUE(Exited(OnTerminal(cluster.CliCommand({"delete", "--prefix", "u:"}), "n\n"), 3));
  EXPECT_TRUE(Exited(cluster.Cli({"delete", "--prefix", "", "--yes"}), 2, "--everything"));
  EXPECT_TRUE(Exited(cluster.Cli({"delete", "v", "--dry-run"}), 2, "--prefix"));
  EXPECT_TRUE(Exited(cluster.Cli({"delete"}), 2, "KEY"));
  EXPECT_EQ(cluster.Cli({"delete", "--prefix", "u:", "--yes", "--json"}).out, "{\"deleted\":4}\n");
  EXPECT_EQ(cluster.Cli({"scan"}).out, "v\n");

  const Process second(watch + Words{"--json"});
  EXPECT_TRUE(Eventually([&] { return Contains(second.out(), R"({"key":"u:1","deleted":true)"); }));
  WriteFile(files / "notes", "not a bookmark");
  EXPECT_TRUE(Exited(cluster.Cli({"watch", "u:", "--bookmark", files / "notes"}), 2, "malformed"));
  EXPECT_EQ(ReadFile(files / "notes"), "not a bookmark");
}

TEST(Cli, BenchMeasuresConditionalPutsScansAndWatches) {
  TestCluster cluster(1, kFewRanges);
  Client client = cluster.Connect();
  const auto bench = [&](const Words& more) {
    const Output output =
        cluster.Cli(Words{"bench", "--keys", "1", "--duration", "100ms", "--json"} + more);
    EXPECT_TRUE(Exited(output, 0));
    return json::parse(output.out);
  };
  EXPECT_GT(bench({"--workload", "put-if", "--ttl", "1h"}).at("put").at("count"), 0);
  EXPECT_TRUE(client.Scan("gyre-bench:").Next().value().at(0).expires_at);
  EXPECT_EQ(bench({"--workload", "scan"}).at("keys"), 1);
  EXPECT_GT(bench({"--workload", "watch"}).at("from_start").at("p99_ms"), 0);
}

TEST(Cli, JsonOfStatusRingAndLocateDescribesOneCluster) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(cluster.AddPending("n4"));
  // A leader may change at any time on a busy machine, so each answer is checked on its own.
  json status;
  ASSERT_TRUE(Eventually([&] {
    status = json::parse(cluster.Cli({"status", "--json"}).out);
    return status.at("healthy") == true && status.at("nodes").back().at("up") == true;
  }));
  EXPECT_EQ(status.at("epoch"), 1);
  EXPECT_TRUE(status.at("change").is_null());
  double shares = 0;
  int leads = 0;
  for (const json& node : status.at("nodes")) {
    EXPECT_EQ(node.at("state"), node.at("name") == "n4" ? "pending" : "normal");
    EXPECT_EQ(node.at("up"), true);
    EXPECT_TRUE(node.at("keys").is_number());
    shares += node.at("share").get<double>();
    leads += node.at("leads").get<int>();
  }
  EXPECT_NEAR(shares, 1, 1e-9);
  EXPECT_EQ(leads, 64);

  const json ring = json::parse(cluster.Cli({"ring", "--json"}).out);
  int next_slot = 0;
  for (const json& range : ring.at("ranges")) {
    EXPECT_EQ(range.at("first_slot"), next_slot);
    next_slot = range.at("last_slot").get<int>() + 1;
    EXPECT_EQ(range.at("replicas").size(), 3);
    EXPECT_TRUE(range.contains("leader"));
  }
  EXPECT_EQ(next_slot, 16384);

  constexpr int kSlotOfFoo = 12182;  // As CLUSTER KEYSLOT has it.
  const json location = json::parse(cluster.Cli({"locate", "{foo}:bar", "--json"}).out);
  EXPECT_EQ(location.at("slot"), kSlotOfFoo);
  EXPECT_EQ(location.at("replicas"), ring.at("ranges").at(kSlotOfFoo / 256).at("replicas"));
}

TEST(Cli, StatusNamesWhatIsWrongAndWhatToType) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(cluster.AddPending("n4"));
  EXPECT_THAT(cluster.Cli({"status"}).out, HasSubstr("gyre join n4"));

  cluster["n3"].Kill();
  ASSERT_TRUE(cluster.AwaitKnownDown("n3"));
  const Output status = cluster.Cli({"status"});
  EXPECT_TRUE(Exited(status, 1, "n3 is down"));
  EXPECT_THAT(status.out, Not(HasSubstr("\x1b")));
}

TEST(Cli, ChangeShowsItsPlanAndAsksOnATerminal) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  ASSERT_TRUE(cluster.AddPending("n2"));
  const Words join = cluster.CliCommand({"join", "n2"});

  EXPECT_TRUE(Exited(OnTerminal(join, "\n"), 3, "Proceed? [y/N]"));
  EXPECT_EQ(cluster.Status().ring().epoch(), 1);
  EXPECT_TRUE(Exited(OnTerminal(join, "y\n"), 0, "50.0%"));
  EXPECT_EQ(cluster.StatusOf("n2").state(), v1::NodeStatus::NORMAL);
}

TEST(Cli, EveryCommandHasHelpWithAnExample) {
  for (const char* command : {"get", "put", "delete", "incr", "status", "ring", "locate", "verify",
                              "safe-to-stop", "init", "join", "decommission", "remove", "replace",
                              "reweight", "set-replicas", "cancel", "dev"}) {
    EXPECT_TRUE(Exited(Exec({kGyre, command, "--help"}), 0, "Example:\n  gyre "s + command));
  }
}

TEST(Cli, DevRunsAClusterThatKeepsItsDataFromOneRunToTheNext) {
  const TempDir files;
  const Doors first = FreeDoors(3, "127.0.0.1");
  const auto run_dev = [&](const Words& command, std::string_view expected) {
    Process dev({kGyre, "dev", "--port", std::to_string(first.port), "--data-dir", files / "dev"});
    ASSERT_TRUE(Eventually([&] { return !dev.running() || Contains(dev.out(), "Ctrl-C"); }));
    EXPECT_TRUE(Exited(Exec(Words{kGyre, "--endpoints", first.grpc()} + command), 0, expected));
    dev.Signal(SIGINT);
    EXPECT_TRUE(Exited(dev.Wait(), 0, first.redis()));
    EXPECT_FALSE(Connection(first.grpc()).open());
  };
  run_dev({"put", "cart", "three pears"}, "");
  run_dev({"get", "cart"}, "three pears");
}

}  // namespace
}  // namespace gyre::harness
