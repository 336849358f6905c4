// deploy/docker-compose.yml, through scripts/compose, as docs/operating.md drives it.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>

#include <fmt/format.h>
#include <unistd.h>

#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

bool HasDocker() {
  return Exec({"docker", "version"}).status == 0 &&
         (Exec({"docker", "compose", "version"}).status == 0 ||
          Exec({"docker-compose", "version"}).status == 0);
}

std::string FirstLine(const Output& output) { return output.out.substr(0, output.out.find('\n')); }

// A compose project of its own, on a loopback address of its own, beside any that the user runs.
class Containers : public testing::Test {
 protected:
  void SetUp() override {
    if (!HasDocker()) GTEST_SKIP() << "Docker or Docker Compose is missing, or out of reach.";
  }

  void TearDown() override {
    if (IsSkipped()) return;
    if (HasFailure()) std::cout << Compose({"logs", "--no-color", "--tail", "60"}) << "\n";
    EXPECT_TRUE(Exited(Compose({"down", "--volumes", "--rmi", "local", "--timeout", "1"}), 0));
  }

  Output Compose(const Words& arguments) const {
    Words command = {"env", "COMPOSE_PROJECT_NAME=" + project_, "GYRE_LOOPBACK=" + OwnLoopback()};
    for (const char* name : {"GYRE_BASE", "GYRE_BINARIES"}) {
      if (const char* value = std::getenv(name))
        command.push_back(fmt::format("{}={}", name, value));
    }
    // The first `up` may compile everything.
    return Process(command + Words{COMPOSE_PATH} + arguments).Wait(50min);
  }

  Output GyreInside(const std::string& service, const Words& arguments) const {
    return Compose(Words{"exec", "-T", service, "gyre"} + arguments);
  }

  std::string IdOf(const std::string& service) const {
    return FirstLine(Exec({"docker", "ps", "--all", "--quiet", "--filter",
                           "label=com.docker.compose.project=" + project_, "--filter",
                           "label=com.docker.compose.service=" + service}));
  }

  std::string Inspect(const std::string& service, const std::string& format) const {
    return FirstLine(Exec({"docker", "inspect", "--format", format, IdOf(service)}));
  }

  std::string AddressOf(const std::string& service) const {
    return Inspect(service, "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}");
  }

  static Doors Published(int node) { return {OwnLoopback(), 7400 + node - 1}; }

  static bool AwaitSettled(int members) {
    return Eventually([&] { return IsSettled(GetStatus(Published(2).grpc()), members); });
  }

  // Runs the fault while the Redis doors of those nodes may fail, until the cluster has recovered.
  void Endure(std::initializer_list<int> nodes, absl::FunctionRef<void()> fault) {
    for (const int node : nodes) load_->Excuse(Published(node).redis());
    ASSERT_NO_FATAL_FAILURE(fault());
    ASSERT_TRUE(AwaitSettled(3));
    for (const int node : nodes) load_->Expect(Published(node).redis());
    ASSERT_TRUE(load_->AwaitProgress());
  }

  void KillOne() {
    ASSERT_TRUE(Exited(Compose({"kill", "n1"}), 0));
    ASSERT_TRUE(load_->AwaitProgress());
    ASSERT_TRUE(Exited(Compose({"start", "n1"}), 0));
  }

  void CutOneOff() {
    const std::string network = project_ + "_default";
    const std::string id = IdOf("n3");
    ASSERT_TRUE(Exited(Exec({"docker", "network", "disconnect", network, id}), 0));
    ASSERT_TRUE(load_->AwaitProgress());
    ASSERT_TRUE(Eventually([] { return !Find(GetStatus(Published(2).grpc()), "n3").up(); }));
    ASSERT_TRUE(Exited(Exec({"docker", "network", "connect", "--alias", "n3", network, id}), 0));
  }

  // Docker hands out the lowest free address, so each node gets one that another node had.
  void RestartAllOnNewAddresses() {
    std::map<std::string, std::string> by_address;
    for (const char* service : {"n1", "n2", "n3"}) by_address[AddressOf(service)] = service;
    std::vector<std::pair<std::string, std::string>> order(by_address.begin(), by_address.end());
    std::ranges::rotate(order, order.begin() + 1);

    ASSERT_TRUE(Exited(Compose({"stop"}), 0));
    for (const auto& [old_address, service] : order) {
      EXPECT_EQ(Inspect(service, "{{.State.ExitCode}}"), "0");
      ASSERT_TRUE(Exited(Compose({"start", service}), 0));
      ASSERT_NE(AddressOf(service), old_address);
    }
  }

  void TradeTheFirstNodeForAFourth() {
    ASSERT_TRUE(Exited(Compose({"up", "-d", "n4"}), 0));
    ASSERT_TRUE(Eventually([] { return Find(GetStatus(Published(2).grpc()), "n4").up(); }));
    ASSERT_TRUE(Exited(GyreInside("n2", {"join", "n4", "--yes"}), 0));
    ASSERT_TRUE(AwaitSettled(4));

    load_->Excuse(Published(1).redis());
    ASSERT_TRUE(Exited(GyreInside("n2", {"decommission", "n1", "--yes"}), 0));
    ASSERT_TRUE(Eventually([&] { return Inspect("n1", "{{.State.Status}}") == "exited"; }));
    EXPECT_EQ(Inspect("n1", "{{.State.ExitCode}} {{.RestartCount}}"), "0 0");
  }

  void DownAndUp() {
    ASSERT_TRUE(Exited(Compose({"down"}), 0));
    EXPECT_EQ(IdOf("n4"), "");
    ASSERT_TRUE(Exited(Compose({"up", "-d", "n2", "n3", "n4"}), 0));
  }

  const std::string project_ = fmt::format("gyre-test-{}", getpid());
  std::optional<Load> load_;
};

TEST_F(Containers, ClusterKeepsItsPromisesThroughAnOperatorsWorstDay) {
  ASSERT_TRUE(Exited(Compose({"up", "-d"}), 0));
  ASSERT_TRUE(AwaitSettled(3));
  EXPECT_TRUE(Eventually([&] { return Inspect("n1", "{{.State.Health.Status}}") == "healthy"; }));
  EXPECT_EQ(FirstLine(Compose({"exec", "-T", "n1", "id", "-un"})), "gyre");
  EXPECT_TRUE(Exited(GyreInside("n1", {"status"}), 0, "n3"));

  // The names that the nodes advertise mean nothing out here, so one port must serve every key.
  const Words endpoints = {Published(2).grpc()};
  Client client = Client::Connect({.endpoints = endpoints, .timeout = kPatience}).value();
  const Dataset data = {.keys = 10'000, .value_bytes = 1000};
  ASSERT_TRUE(IsOk(data.Write(client)));
  EXPECT_TRUE(Exited(GyreInside("n1", {"put", "cart", "three pears"}), 0));
  EXPECT_EQ(Exec({kGyre, "--endpoints", Published(3).grpc(), "get", "cart"}).out, "three pears");

  load_.emplace(LoadOptions{
      .endpoints = endpoints,
      .redis_doors = {Published(1).redis(), Published(2).redis(), Published(3).redis()}});
  ASSERT_TRUE(load_->AwaitProgress());
  ASSERT_NO_FATAL_FAILURE(Endure({1}, [&] { KillOne(); }));
  ASSERT_NO_FATAL_FAILURE(Endure({3}, [&] { CutOneOff(); }));
  ASSERT_NO_FATAL_FAILURE(Endure({1, 2, 3}, [&] { RestartAllOnNewAddresses(); }));
  ASSERT_NO_FATAL_FAILURE(Endure({}, [&] { TradeTheFirstNodeForAFourth(); }));
  ASSERT_NO_FATAL_FAILURE(Endure({2, 3}, [&] { DownAndUp(); }));

  EXPECT_TRUE(NoticedNothing(*load_));
  EXPECT_TRUE(IsOk(data.CheckPresent(client)));
  EXPECT_TRUE(Exited(GyreInside("n4", {"verify"}), 0));
}

}  // namespace
}  // namespace gyre::harness
