#pragma once

// The words that scripted tests are told in.

#include <ostream>
#include <string>

#include <gmock/gmock.h>

#include "base/text.h"
#include "tests/sim/harness/changes.h"
#include "tests/sim/harness/cluster.h"
#include "tests/sim/harness/load.h"

namespace gyre::checker {
inline void PrintTo(const Operation& operation, std::ostream* out) { *out << Describe(operation); }
}  // namespace gyre::checker

namespace gyre::sim {

using checker::Code;
using checker::Outcome;
using Fate = Network::Fate;
using Message = v1::RangeMessage;

MATCHER_P(IsAnsweredWith, code, "") {
  return arg.outcome == Outcome::kAnswered && arg.result.code == code;
}
MATCHER_P(Holds, value, "") {
  return testing::Value(arg, IsAnsweredWith(Code::kOk)) && arg.result.value == value;
}
MATCHER(IsUnanswered, "") { return arg.outcome != Outcome::kAnswered; }
MATCHER(IsUnknown, "") { return arg.outcome == Outcome::kUnknown; }
inline auto IsApplied() { return IsAnsweredWith(Code::kOk); }
inline auto IsAbsent() { return IsAnsweredWith(Code::kAbsent); }

// For the answer to a change.
MATCHER(IsAccepted, "") {
  *result_listener << arg.status();
  return arg.ok();
}
MATCHER_P(IsRefused, reason, "") {
  *result_listener << arg.status();
  return MessageOf(arg.status()).find(reason) != std::string_view::npos;
}

inline Condition Leads(const Machine& machine, RangeId range) {
  return [&machine, range](Cluster& cluster) { return cluster.LeaderOf(range) == &machine; };
}

inline Condition LedByAnotherThan(const Machine& machine, RangeId range) {
  return [&machine, range](Cluster& cluster) {
    return cluster.LeaderOf(range) != nullptr && cluster.LeaderOf(range) != &machine;
  };
}

inline Condition Exits(const Machine& machine) {
  return [&machine](Cluster&) { return machine.exit().has_value(); };
}

inline Condition Reaches(v1::Ring::Phase phase) {
  return [phase](Cluster& cluster) { return cluster.ring().proto().phase() == phase; };
}

// A cluster in which "cart" holds "pears" on every replica.
struct Shop {
  explicit Shop(const Settings& settings = {}) : cluster(settings) {
    EXPECT_THAT(Via(leader).Do(Put("cart", "pears")), IsApplied());
    cluster.Settle();
  }

  Client& Via(Machine& machine) { return cluster.NewClient({.via = &machine}); }

  Cluster cluster;
  Network& network = cluster.network();
  const RangeId range = cluster.RangeOf("cart");
  // The range's replicas, clockwise: the order in which they run.
  const Machines replicas = cluster.ReplicasOf(range);
  Machine& leader = *replicas.at(0);
  Machine& second = *replicas.at(1);
  Machine& third = *replicas.at(2);
};

// Starts a node that is not a member, and runs until all have heard of it.
inline Machine& AddPendingNode(Cluster& cluster) {
  Machine& machine = cluster.AddMachine();
  machine.Start();
  cluster.RunFor(2s);
  return machine;
}

// Stores `count` values of `bytes` each, under keys that begin with the prefix.
inline void Fill(Client& client, const std::string& prefix, int count, size_t bytes) {
  for (int number = 0; number < count; ++number) {
    const std::string value = std::to_string(number) + std::string(bytes, '.');
    ASSERT_THAT(client.Do(Put(prefix + std::to_string(number), value)), IsApplied());
  }
}

}  // namespace gyre::sim
