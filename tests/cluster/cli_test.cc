// What scripts and people rely on from `gyre`: its output and its exit status.

#include <csignal>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/limits.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using namespace std::string_literals;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

// Runs the command on a terminal, where the user types `typed`.
Output OnTerminal(const Words& command, std::string_view typed = "") {
  return Exec({"script", "--quiet", "--return", "--command",
               fmt::format("'{}'", fmt::join(command, "' '")), "/dev/null"},
              typed);
}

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
