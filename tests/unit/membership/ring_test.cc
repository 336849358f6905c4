#include "membership/ring.h"

#include <cmath>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "membership/layout.h"
#include "membership/phases.h"
#include "membership/shares.h"
#include "membership/token.h"
#include "tests/unit/membership/rehearsal.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr ClusterId kCluster{7};

// Member i has the id i + 1, and the i-th letter of `zones` as its zone.
v1::Layout MakeLayout(std::string_view zones, uint32_t replicas,
                      const std::vector<uint32_t>& owners) {
  v1::Layout layout;
  for (size_t i = 0; i < zones.size(); ++i) *layout.add_members() = MakeMember(i + 1, {zones[i]});
  layout.set_replicas(replicas);
  layout.mutable_owners()->Assign(owners.begin(), owners.end());
  layout.add_system_voters(1);
  return layout;
}

std::vector<uint64_t> Ids(std::span<const NodeId> nodes) {
  std::vector<uint64_t> ids;
  for (const NodeId node : nodes) ids.push_back(Raw(node));
  return ids;
}

std::vector<uint64_t> ReplicasOf(const v1::Layout& layout, uint16_t range) {
  return Ids(FirstRing(kCluster, layout)->PlacementOf(RangeId{range}).current);
}

TEST(Token, IsTheKeysRedisClusterSlot) {
  EXPECT_EQ(TokenOf(""), Token{0});
  EXPECT_EQ(TokenOf("123456789"), Token{0x31C3});
  EXPECT_EQ(TokenOf("foo"), Token{12182});
  EXPECT_EQ(TokenOf("bar"), Token{5061});
  EXPECT_EQ(TokenOf("hello"), Token{866});
  EXPECT_EQ(TokenOf(std::string_view("\xff\0\x80", 3)), Token{7915});
}

TEST(Token, FollowsTheFirstTagUnlessThatIsEmptyOrOpen) {
  EXPECT_EQ(TokenOf("{foo}.cart"), TokenOf("foo"));
  EXPECT_EQ(TokenOf("x{bar}{foo}"), TokenOf("bar"));
  EXPECT_EQ(TokenOf("}x{{bar}}"), TokenOf("{bar"));
  EXPECT_EQ(TokenOf("x{}{bar}"), Token{734});
  EXPECT_EQ(TokenOf("x{bar"), Token{4100});
}

TEST(Ring, CutsTheTokensIntoEqualRanges) {
  const RingPtr ring = FirstRing(kCluster, MakeLayout("a", 3, {0, 0, 0, 0}));
  EXPECT_EQ(ring->RangeOf(Token{4095}), RangeId{0});
  EXPECT_EQ(ring->RangeOf(Token{4096}), RangeId{1});
  EXPECT_EQ(ring->RangeOf(Token{16383}), RangeId{3});
  EXPECT_EQ(ring->RangeOf("foo"), RangeId{2});
  EXPECT_EQ(ring->system_range(), RangeId{4});
}

TEST(Ring, ReplicasAreTheNextDistinctNodesClockwise) {
  const v1::Layout layout = MakeLayout("aaaa", 3, {0, 0, 1, 0, 2, 3, 3, 1});
  EXPECT_THAT(ReplicasOf(layout, 0), ElementsAre(1, 2, 3));
  EXPECT_THAT(ReplicasOf(layout, 5), ElementsAre(4, 2, 1));
}

TEST(Ring, SkipsAZoneAlreadyUsedWhileAnotherRemains) {
  EXPECT_THAT(ReplicasOf(MakeLayout("aabc", 3, {0, 1, 2, 3}), 0), ElementsAre(1, 3, 4));
}

TEST(Ring, FiveReplicasInThreeZonesGiveNoZoneAMajority) {
  const v1::Layout layout = MakeLayout("aaabcbcc", 5, {0, 1, 2, 3, 4, 5, 6, 7});
  EXPECT_THAT(ReplicasOf(layout, 0), ElementsAre(1, 2, 4, 5, 6));
}

TEST(Ring, WithTooFewNodesEachHoldsEveryRangeEvenWithoutAVnode) {
  EXPECT_THAT(ReplicasOf(MakeLayout("aa", 3, {1, 1}), 0), ElementsAre(2, 1));
}

// The walk as the documents describe it, however slow.
std::vector<uint64_t> WalkClockwise(const v1::Layout& layout, int range) {
  std::vector<uint32_t> met;
  const auto meet = [&](uint32_t member) {
    if (std::ranges::count(met, member) == 0) met.push_back(member);
  };
  const int vnodes = layout.owners_size();
  for (int step = 0; step < vnodes; ++step) meet(layout.owners((range + step) % vnodes));
  for (int member = 0; member < layout.members_size(); ++member) meet(member);

  std::map<std::string, int> used;
  std::vector<uint32_t> passed_over = met;
  for (uint32_t taken = 0; taken < layout.replicas() && !passed_over.empty(); ++taken) {
    const auto next = std::ranges::min_element(
        passed_over, {}, [&](uint32_t member) { return used[layout.members(member).zone()]; });
    ++used[layout.members(*next).zone()];
    passed_over.erase(next);
  }
  std::vector<uint64_t> ids;
  for (const uint32_t member : met) {
    if (std::ranges::count(passed_over, member) == 0) ids.push_back(layout.members(member).id());
  }
  return ids;
}

TEST(Ring, AgreesWithAPlainWalkOnRandomLayouts) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string zones(1 + random() % 12, 'a');
    const size_t zone_count = 1 + random() % 5;
    for (char& zone : zones) zone += random() % zone_count;
    std::vector<uint32_t> owners(1 << random() % 5);
    for (uint32_t& owner : owners) owner = random() % zones.size();
    const v1::Layout layout = MakeLayout(zones, 1 + random() % kMaxReplicas, owners);

    const RingPtr ring = FirstRing(kCluster, layout);
    for (size_t range = 0; range < owners.size(); ++range) {
      ASSERT_EQ(Ids(ring->PlacementOf(static_cast<RangeId>(range)).current),
                WalkClockwise(layout, range))
          << "range " << range << " of " << layout.ShortDebugString();
    }
  }
}

// Node 3 takes node 2's place in the first two ranges and in the system range. The third range only
// changes the order of its nodes, and the fourth stays as it is.
class Change : public ::testing::Test {
 protected:
  static constexpr RangeId kMoving{0};
  static constexpr RangeId kReordered{2};

  static v1::Layout Before() {
    v1::Layout layout = MakeLayout("aaaa", 2, {0, 1, 0, 3});
    layout.set_system_voters(0, 2);
    layout.mutable_members(2)->set_id(5);
    return layout;
  }

  static v1::Layout After() {
    v1::Layout layout = MakeLayout("aaaa", 2, {0, 2, 3, 3});
    layout.set_system_voters(0, 3);
    layout.mutable_members(1)->set_id(5);
    return layout;
  }

  const RingPtr stable_ = FirstRing(kCluster, Before());
  const RingPtr copying_ = BeginChange(*stable_, After(), {});
  const RingPtr joint_ = AdvanceChange(*copying_);
  const RingPtr done_ = AdvanceChange(*joint_);
};

TEST_F(Change, NewReplicasCopyWithoutAVote) {
  const Placement& placement = copying_->PlacementOf(kMoving);
  EXPECT_THAT(Ids(placement.replicas), ElementsAre(1, 2, 3));
  EXPECT_THAT(Ids(placement.voters()), ElementsAre(1, 2));
  EXPECT_TRUE(placement.HasQuorum([](NodeId node) { return node != NodeId{3}; }));
  EXPECT_EQ(placement.since, Epoch{1});
  EXPECT_EQ(copying_->proto().change().epoch(), 2);
  EXPECT_NE(copying_->FindMember(NodeId{3}), nullptr);
}

TEST_F(Change, AJointQuorumIsAMajorityOfTheOldAndOfTheNew) {
  const Placement& placement = joint_->PlacementOf(kMoving);
  EXPECT_TRUE(placement.HasQuorum([](NodeId) { return true; }));
  EXPECT_FALSE(placement.HasQuorum([](NodeId node) { return node != NodeId{2}; }));
  EXPECT_FALSE(placement.HasQuorum([](NodeId node) { return node != NodeId{3}; }));
  EXPECT_THAT(joint_->proto().voters_since(), ElementsAre(3, 3, 1, 1, 3));
}

TEST_F(Change, EndsWithTheNewVotersAndRemovesWhoeverLeft) {
  EXPECT_TRUE(done_->stable());
  EXPECT_THAT(Ids(done_->PlacementOf(kMoving).replicas), ElementsAre(1, 3));
  EXPECT_THAT(Ids(done_->PlacementOf(done_->system_range()).replicas), ElementsAre(3));
  EXPECT_THAT(done_->proto().voters_since(), ElementsAre(4, 4, 1, 1, 4));
  EXPECT_THAT(done_->proto().removed(), ElementsAre(2));
  EXPECT_TRUE(done_->WasRemoved(NodeId{2}));
  EXPECT_EQ(done_->FindMember(NodeId{2}), nullptr);
}

TEST_F(Change, ANewOrderAloneIsNoMove) {
  EXPECT_FALSE(joint_->PlacementOf(kReordered).moving());
  EXPECT_FALSE(joint_->PlacementOf(kReordered).joint);
  EXPECT_THAT(Ids(joint_->PlacementOf(kReordered).current), ElementsAre(1, 4));
  EXPECT_THAT(Ids(done_->PlacementOf(kReordered).current), ElementsAre(4, 1));
}

TEST_F(Change, CancellingChangesVotersOnlyFromJoint) {
  EXPECT_THAT(CancelChange(*copying_)->proto().voters_since(), ElementsAre(1, 1, 1, 1, 1));

  const RingPtr cancelled = CancelChange(*joint_);
  EXPECT_THAT(cancelled->proto().voters_since(), ElementsAre(4, 4, 1, 1, 4));
  EXPECT_THAT(Ids(cancelled->PlacementOf(kMoving).replicas), ElementsAre(1, 2));
  EXPECT_TRUE(cancelled->proto().change().cancelled());
  EXPECT_FALSE(cancelled->WasRemoved(NodeId{3}));
}

TEST_F(Change, CountsSharesAndCopies) {
  EXPECT_EQ(CountCopies(Before(), After()), 3);
  const Share first = SharesOf(Before()).front();
  EXPECT_EQ(first.replicas, 4);
  EXPECT_EQ(first.leaders, 2);
  EXPECT_EQ(first.fraction, 0.5);
}

TEST_F(Change, ARingThatContradictsItselfIsRefusedWithTheCause) {
  using R = v1::Ring;
  const std::vector<std::pair<std::string, void (*)(R&)>> flaws = {
      {"no cluster", [](R& r) { r.clear_cluster(); }},
      {"phase", [](R& r) { r.set_phase(static_cast<R::Phase>(3)); }},
      {"next layout", [](R& r) { r.set_phase(R::STABLE); }},
      {"next layout", [](R& r) { r.clear_next(); }},
      {"0 replicas", [](R& r) { r.clear_current(); }},
      {"10 replicas", [](R& r) { r.mutable_next()->set_replicas(10); }},
      {"0 vnodes", [](R& r) { r.mutable_current()->clear_owners(); }},
      {"5 vnodes", [](R& r) { r.mutable_current()->add_owners(0); }},
      {"32768 vnodes", [](R& r) { r.mutable_current()->mutable_owners()->Resize(32768, 0); }},
      {"differ", [](R& r) { r.mutable_next()->mutable_owners()->Truncate(2); }},
      {"owner, 4,", [](R& r) { r.mutable_next()->set_owners(1, 4); }},
      {"owner, 4294967295,", [](R& r) { r.mutable_next()->set_owners(1, ~0U); }},
      {"0 members", [](R& r) { r.mutable_next()->clear_members(); }},
      {"no id", [](R& r) { r.mutable_next()->mutable_members(0)->clear_id(); }},
      {"repeats", [](R& r) { r.mutable_next()->mutable_members(0)->set_id(4); }},
      {"weight", [](R& r) { r.mutable_next()->mutable_members(0)->set_weight(NAN); }},
      {"2 voters", [](R& r) { r.mutable_next()->add_system_voters(1); }},
      {"twice", [](R& r) { r.mutable_next()->mutable_system_voters()->Resize(3, 1); }},
      {"not a member", [](R& r) { r.mutable_next()->set_system_voters(0, 2); }},
      {"each range", [](R& r) { r.mutable_voters_since()->RemoveLast(); }},
      {"cannot know", [](R& r) { r.set_voters_since(0, 0); }},
      {"cannot know", [](R& r) { r.set_voters_since(0, 4); }},
      {"cannot know", [](R& r) { r.mutable_change()->set_epoch(4); }},
      {"removed", [](R& r) { r.add_removed(3); }},
  };
  for (const auto& [cause, spoil] : flaws) {
    v1::Ring proto = joint_->proto();
    spoil(proto);
    const absl::Status status = Ring::Create(proto).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << cause;
    EXPECT_THAT(std::string(MessageOf(status)), HasSubstr(cause));
  }
}

TEST_F(Change, ADamagedRingIsRefusedOrElseSafeToRouteBy) {
  std::mt19937 random(1);
  int accepted = 0;
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = joint_->proto().SerializeAsString();
    // Only ASCII, because Protobuf logs each string that is not UTF-8.
    for (int hit = 0; hit < 2; ++hit) bytes[random() % bytes.size()] = random() % 8;
    v1::Ring proto;
    if (!proto.ParseFromString(bytes)) continue;
    const absl::StatusOr<RingPtr> ring = Ring::Create(proto);
    ++(ring.ok() ? accepted : refused);
    if (!ring.ok()) continue;
    for (size_t range = 0; range <= (*ring)->range_count(); ++range) {
      const Placement& placement = (*ring)->PlacementOf(static_cast<RangeId>(range));
      ASSERT_FALSE(placement.current.empty());
      for (const NodeId node : placement.replicas) {
        ASSERT_NE((*ring)->FindMember(node), nullptr);
        ASSERT_EQ(std::ranges::count(placement.replicas, node), 1);
      }
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace gyre
