#include "membership/planner.h"

#include <cmath>
#include <random>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "membership/draft.h"
#include "membership/fairness.h"
#include "membership/layout.h"
#include "membership/shares.h"
#include "tests/unit/membership/rehearsal.h"

namespace gyre {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;
using ::testing::UnorderedElementsAre;

// Ids count from 1. Each letter is a member's zone, and weights left out are 1.
std::vector<v1::Member> Members(std::string_view zones, const std::vector<double>& weights = {}) {
  std::vector<v1::Member> members;
  members.reserve(zones.size());
  for (size_t i = 0; i < zones.size(); ++i) {
    members.push_back(MakeMember(i + 1, {zones[i]}, i < weights.size() ? weights[i] : 1));
  }
  return members;
}

PlannedLayout Found(const std::vector<v1::Member>& members, uint32_t vnodes = 64) {
  return PlanFirstLayout(members, 3, vnodes).value();
}

v1::Layout Next(const v1::Layout& current, const std::vector<v1::Member>& members) {
  return PlanNextLayout(current, members, current.replicas()).value().layout;
}

void ExpectFairReplicas(const std::vector<v1::Member>& members, const std::vector<double>& wanted) {
  std::vector<double> fair;
  for (const FairShare& share : FairSharesOf(Found(members).layout)) {
    fair.push_back(share.replicas.fair);
  }
  EXPECT_THAT(fair, Pointwise(DoubleNear(1e-6), wanted));
}

void ExpectAllInBounds(const Rehearsal& rehearsal) {
  for (const Outcome& outcome : rehearsal.outcomes()) {
    EXPECT_TRUE(outcome.balanced()) << outcome.change << ": " << outcome.slack_used;
    EXPECT_TRUE(outcome.frugal()) << outcome.change << ": " << outcome.copies << " copies, where "
                                  << outcome.minimum << " would do";
  }
}

TEST(FairShares, FollowWeightsUntilANodeHoldsEveryRange) {
  ExpectFairReplicas(Members("aaaaa", {2}), {64, 32, 32, 32, 32});
  ExpectFairReplicas(Members("aaaaaa", {50, 3}),
                     {64, 384. / 7, 128. / 7, 128. / 7, 128. / 7, 128. / 7});
  ExpectFairReplicas(Members("aa", {9}), {64, 64});
}

TEST(FairShares, FollowWeightsAsFarAsZonesAllow) {
  ExpectFairReplicas(Members("aabc", {3}), {48, 16, 64, 64});
  ExpectFairReplicas(Members("aaaab"), {32, 32, 32, 32, 64});
  ExpectFairReplicas(Members("aaaabcde"), {16, 16, 16, 16, 32, 32, 32, 32});
}

TEST(FairShares, HaveASlackOfTwoPercentOrOneVnode) {
  const FairShare large = FairSharesOf(Found(Members("aaaa"), 1024).layout).front();
  EXPECT_EQ(large.replicas.least(), 753);
  EXPECT_EQ(large.leaders.most(), 261);
  const FairShare small = FairSharesOf(Found(Members("aaaa")).layout).front();
  EXPECT_EQ(small.replicas.least(), 45);
  EXPECT_EQ(small.leaders.most(), 17);
}

TEST(FairShares, TheMinimumIsWhatANewcomerIsDueOrWhatALeaverHeld) {
  const v1::Layout five = Found(Members("aaaaa")).layout;
  const v1::Layout six = Next(five, Members("aaaaaa"));
  EXPECT_NEAR(MinimumCopies(five, six), 32, 1e-6);
  EXPECT_EQ(FewestPossibleCopies(five, six), 29);  // The newcomer's slack spares a vnode.
  EXPECT_EQ(FewestPossibleCopies(six, five), SharesOf(six).back().replicas);
}

TEST(Draft, KeepsCountExactlyThroughRandomMoves) {
  std::mt19937 random(1);
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Rehearsal rehearsal({.zones = static_cast<int>(1 + seed % 4),
                         .replicas = 1 + seed % 5,
                         .vnodes = 1U << random() % 5});
    rehearsal.Join(1 + random() % 7);
    const v1::Layout& before = rehearsal.layout();
    v1::Layout after = before;
    Draft draft(before, after, {before.owners().begin(), before.owners().end()});
    Draft::Move move;
    for (int step = 0; step < 30; ++step) {
      if (!draft.Preview(draft.Wrap(random()), random() % after.members_size(), move)) continue;
      draft.Apply(move);
      after.set_owners(move.vnode, move.to);
      ASSERT_EQ(draft.copies(), CountCopies(before, after)) << "seed " << seed;
      const std::vector<Share> shares = SharesOf(after);
      for (size_t member = 0; member < shares.size(); ++member) {
        ASSERT_EQ(draft.replicas(member), shares[member].replicas) << "seed " << seed;
        ASSERT_EQ(draft.leaders(member), shares[member].leaders) << "seed " << seed;
      }
    }
  }
}

class PlannerBounds : public ::testing::TestWithParam<Scenario> {};

TEST_P(PlannerBounds, HoldWhileASmallClusterGrowsAndShrinks) {
  Rehearsal rehearsal(GetParam());
  rehearsal.ResizeTo(8);
  rehearsal.ResizeTo(1);
  ExpectAllInBounds(rehearsal);
}

TEST_P(PlannerBounds, HoldAroundAHundredNodes) {
  Rehearsal rehearsal(GetParam());
  rehearsal.Join(98);
  rehearsal.ResizeTo(100);
  rehearsal.ResizeTo(98);
  ExpectAllInBounds(rehearsal);
}

TEST_P(PlannerBounds, HoldForSeveralNodesAtOnceForReweightsAndForANewReplicaCount) {
  Rehearsal rehearsal(GetParam());
  rehearsal.Join(9);
  rehearsal.MixChanges();
  ExpectAllInBounds(rehearsal);
}

INSTANTIATE_TEST_SUITE_P(, PlannerBounds,
                         ::testing::Values(Scenario{}, Scenario{.weighted = true},
                                           Scenario{.zones = 3},
                                           Scenario{.zones = 3, .weighted = true}),
                         [](const ::testing::TestParamInfo<Scenario>& scenario) {
                           return std::string(scenario.param.weighted ? "Weighted" : "Equal") +
                                  (scenario.param.zones > 1 ? "InZones" : "");
                         });

TEST(Planner, BalancesTinyRingsEvenWithMoreNodesThanVnodes) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Rehearsal rehearsal({.zones = static_cast<int>(1 + seed % 3),
                         .weighted = seed % 2 == 1,
                         .vnodes = 1U << seed % 5,
                         .seed = seed});
    rehearsal.ResizeTo(7);
    rehearsal.ResizeTo(1);
    for (const Outcome& outcome : rehearsal.outcomes()) {
      EXPECT_TRUE(outcome.balanced()) << "seed " << seed << ": " << outcome.change;
    }
  }
}

TEST(Planner, GivesTheSameAnswerEveryTime) {
  const auto plan = [] { return Next(Found(Members("abca")).layout, Members("abcab")); };
  EXPECT_EQ(plan().SerializeAsString(), plan().SerializeAsString());
}

TEST(Planner, AReplacementCopiesExactlyWhatTheOldNodeHeld) {
  for (const uint32_t vnodes : {2, 256}) {
    const v1::Layout before = Found(Members("abcabca", {2, 1, 3}), vnodes).layout;
    for (int old = 0; old < before.members_size(); ++old) {
      std::vector<v1::Member> members = MembersOf(before);
      members.push_back(MakeMember(99, members[old].zone(), members[old].weight()));
      members.erase(members.begin() + old);

      const v1::Layout after = Next(before, members);
      EXPECT_TRUE(CheckLayout(after).ok());
      EXPECT_EQ(CountCopies(before, after), SharesOf(before)[old].replicas);
      EXPECT_EQ(SharesOf(after)[IndexOf(after, 99)].replicas, SharesOf(before)[old].replicas);
    }
  }
}

TEST(Planner, ANodesRangesAreSharedWithAllOthersSoThatAllHelpWhenItFails) {
  Rehearsal rehearsal({});
  rehearsal.ResizeTo(10);
  std::vector<std::set<MemberIndex>> partners(10);
  for (const Holders& holders : HoldersOf(rehearsal.layout())) {
    for (const MemberIndex member : holders)
      partners[member].insert(holders.begin(), holders.end());
  }
  for (const std::set<MemberIndex>& of_one : partners) EXPECT_EQ(of_one.size(), 10);
}

TEST(Planner, SystemVotersAreOneThreeOrFiveAndKeepTheirSeats) {
  v1::Layout layout = Found(Members("aa")).layout;
  EXPECT_THAT(layout.system_voters(), ElementsAre(1));
  layout = Next(layout, Members("aaaa"));
  EXPECT_THAT(layout.system_voters(), ElementsAre(1, 2, 3));

  std::vector<v1::Member> members = Members("aaaaaaa");
  std::ranges::reverse(members);
  layout = Next(layout, members);
  EXPECT_THAT(layout.system_voters(), ElementsAre(1, 2, 3, 7, 6));
  members.pop_back();
  EXPECT_THAT(Next(layout, members).system_voters(), ElementsAre(2, 3, 7, 6, 5));
}

TEST(Planner, SystemVotersSurviveTheLossOfAZone) {
  const v1::Layout one_zone = Found(Members("aaa")).layout;
  EXPECT_THAT(Next(one_zone, Members("aaabc")).system_voters(), UnorderedElementsAre(1, 4, 5));
  EXPECT_THAT(Next(one_zone, Members("aaabcb")).system_voters(),
              UnorderedElementsAre(1, 2, 4, 5, 6));
}

TEST(Planner, WarnsOnlyWhenWeightsCannotBeFollowed) {
  EXPECT_THAT(Found(Members("a")).warnings, IsEmpty());
  EXPECT_THAT(Found(Members("abcabc")).warnings, IsEmpty());
  EXPECT_THAT(Found(Members("aabbc")).warnings,
              ElementsAre(AllOf(HasSubstr("n5 gets 33.3%"), HasSubstr("asks for 20.0%"),
                                HasSubstr("Add nodes to zone c"))));
  EXPECT_THAT(Found(Members("aaaa", {3})).warnings,
              ElementsAre(AllOf(HasSubstr("n1 asks for 50.0%"), HasSubstr("gets 33.3%"))));
}

// The three light nodes must share the third replicas, but are due no vnodes to do it with.
TEST(Planner, SaysSoWhenExtremeWeightsLeaveNoEvenLayout) {
  const PlannedLayout plan = Found(Members("aaaaa", {1e308, 1e308, 1e-308}));
  EXPECT_TRUE(CheckLayout(plan.layout).ok());
  EXPECT_THAT(plan.warnings, ::testing::Contains(HasSubstr("No even layout was found")));
}

TEST(Planner, RefusesWhatNoRingCanBe) {
  const auto refuses = [](const std::vector<v1::Member>& members, int replicas, int vnodes) {
    return absl::IsInvalidArgument(PlanFirstLayout(members, replicas, vnodes).status());
  };
  EXPECT_TRUE(refuses({}, 3, 8));
  EXPECT_TRUE(refuses({MakeMember(1), MakeMember(1)}, 3, 8));
  EXPECT_TRUE(refuses(Members(std::string(kMaxMembers + 1, 'a')), 3, 8));
  for (const double weight : {0.0, -1.0, double{NAN}, double{INFINITY}}) {
    EXPECT_TRUE(refuses(Members("a", {weight}), 3, 8));
  }
  EXPECT_TRUE(refuses(Members("a"), 0, 8));
  EXPECT_TRUE(refuses(Members("a"), 3, 1000));
  EXPECT_TRUE(absl::IsInvalidArgument(PlanNextLayout({}, Members("a"), 3).status()));
}

}  // namespace
}  // namespace gyre
