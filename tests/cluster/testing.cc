#include "tests/cluster/testing.h"

#include <algorithm>
#include <iostream>

#include <fmt/format.h>

#include "base/check.h"
#include "base/text.h"
#include "membership/token.h"

namespace gyre::harness {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

TestCluster::~TestCluster() {
  for (Node& node : nodes()) EXPECT_FALSE(node.crashed()) << node.name() << " ended by itself.";
  if (!testing::Test::HasFailure()) return;

  constexpr size_t kTailBytes = 8 * kKiB;
  for (const Node& node : nodes()) {
    const std::string log = node.log();
    std::cout << "--- The log of " << node.name() << " at " << node.doors().grpc() << "\n"
              << log.substr(log.size() - std::min(log.size(), kTailBytes));
  }
  if (!endpoints().empty()) std::cout << "--- gyre status\n" << Cli({"status"}) << "\n";
}

LoadOptions TestCluster::EveryDoor() {
  LoadOptions options = {.endpoints = endpoints()};
  for (const Node& node : nodes()) {
    if (node.awake()) options.redis_doors.push_back(node.doors().redis());
  }
  return options;
}

Node& TestCluster::LeaderOf(std::string_view key) {
  return AwaitLeader([&](const v1::ClusterStatus& status) { return RangeOf(status, key); });
}

Node& TestCluster::SystemLeader() {
  return AwaitLeader([](const v1::ClusterStatus& status) { return status.leaders_size() - 1; });
}

Node& TestCluster::AwaitLeader(absl::FunctionRef<int(const v1::ClusterStatus&)> range) {
  std::string name;
  GYRE_CHECK(Eventually([&] {
    const v1::ClusterStatus status = Status();
    if (!status.has_ring()) return false;
    for (const v1::NodeStatus& node : status.nodes()) {
      if (node.id() == status.leaders(range(status))) name = node.name();
    }
    return !name.empty();
  }));
  return (*this)[name];
}

v1::NodeStatus TestCluster::StatusOf(std::string_view name) {
  v1::NodeStatus node;
  EXPECT_TRUE(Eventually([&] { return (node = Find(Status(), name)).up(); })) << name;
  return node;
}

Output TestCluster::Verify() {
  Output output;
  EXPECT_TRUE(Eventually([&] {
    output = Cli({"verify"});
    return !output.out.starts_with("Incomplete");
  }));
  return output;
}

bool TestCluster::BeginStalledJoin(std::string_view name) {
  Node& joiner = (*this)[name];
  v1::ChangeRequest request;
  request.mutable_join()->add_names(joiner.name());
  return Eventually([&] {
    if (!Find(Status(), name).up()) return false;
    joiner.Freeze();
    if (StartChange(endpoints().at(0), request).ok()) return true;
    joiner.Thaw();  // The cluster noticed before it got the request.
    return false;
  });
}

int RangeOf(const v1::ClusterStatus& status, std::string_view key) {
  return Raw(TokenOf(key)) / (kTokenCount / status.ring().current().owners_size());
}

AssertionResult NoticedNothing(Load& load) {
  if (AssertionResult checked = IsOk(load.Finish()); !checked) return checked;
  const Tally tally = load.Count();
  if (tally.failures.empty()) return AssertionSuccess();
  return AssertionFailure() << tally.failures.size() << " requests failed, such as "
                            << tally.failures.front();
}

AssertionResult IsOk(const absl::Status& status) {
  return status.ok() ? AssertionSuccess() : AssertionFailure() << status;
}

AssertionResult Failed(const absl::Status& status, absl::StatusCode code, std::string_view words) {
  if (status.code() == code && Contains(MessageOf(status), words)) {
    return AssertionSuccess();
  }
  return AssertionFailure() << status;
}

AssertionResult Exited(const Output& output, int status, std::string_view words) {
  if (output.status == status && Contains(output.out + output.err, words)) {
    return AssertionSuccess();
  }
  return AssertionFailure() << output;
}

Output OnTerminal(const Words& command, std::string_view typed) {
  return Exec({"script", "--quiet", "--return", "--command",
               fmt::format("'{}'", fmt::join(command, "' '")), "/dev/null"},
              typed);
}

std::string ValueOf(Client& client, std::string_view key) {
  const absl::StatusOr<Entry> entry = client.Get(key);
  return entry.ok() ? entry->value : absl::StatusCodeToString(entry.status().code());
}

}  // namespace gyre::harness
