#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "base/check.h"
#include "base/text.h"
#include "membership/phases.h"
#include "server/topology/changes.h"
#include "server/topology/digests.h"
#include "server/topology/driver.h"
#include "server/topology/founding.h"
#include "server/topology/status.h"

namespace gyre::topology {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr uint32_t kVnodes = 64;

// Node 1 is called n1, and is at host1.
v1::NodeRecord& AddNode(View& view, uint64_t id) {
  v1::NodeRecord& node = *view.nodes.emplace_back().mutable_node();
  node.set_id(id);
  node.set_name("n" + std::to_string(id));
  node.set_address("host" + std::to_string(id));
  node.set_weight(1);
  node.mutable_load()->set_free_bytes(kGiB);
  return node;
}

v1::NodeRecord& NodeOf(View& view, uint64_t id) { return *view.nodes[id - 1].mutable_node(); }
void Kill(View& view, uint64_t id) { view.nodes[id - 1].set_health(v1::Rumor::DEAD); }

// As node 1 sees seeds that have all been answering for long enough.
Founding Seeds(uint64_t count) {
  Founding facts{.view = {.self = NodeId{1}}, .uptime = 3s, .replicas = 3, .vnodes = kVnodes};
  for (uint64_t id = 1; id <= count; ++id) {
    facts.seeds.push_back({AddNode(facts.view, id).address(), NodeId{id}});
  }
  return facts;
}

View Cluster(uint64_t members, uint64_t pending = 0) {
  Founding facts = Seeds(members);
  facts.view.ring = FoundOnRequest(facts)->ring;
  for (uint64_t id = 1; id <= pending; ++id) AddNode(facts.view, members + id);
  return facts.view;
}

absl::StatusOr<PlannedChange> Plan(const View& view, const std::string& request_text) {
  v1::ChangeRequest request;
  GYRE_CHECK(google::protobuf::TextFormat::ParseFromString(request_text, &request));
  return PlanChange(view, request);
}

template <typename T>
std::string Refusal(const absl::StatusOr<T>& result) {
  return result.ok() ? "(accepted)" : std::string(MessageOf(result.status()));
}

TEST(Founding, ALoneNodeFoundsOnlyOnLoopback) {
  Founding facts = Seeds(1);
  facts.seeds.clear();
  EXPECT_THAT(Refusal(FoundUnasked(facts)), HasSubstr("gyre init"));
  facts.loopback = true;
  facts.uptime = 0s;
  EXPECT_EQ(FoundUnasked(facts)->ring->members().size(), 1);
}

TEST(Founding, TheLowestSeedFoundsAClusterOfTheSeedsAlone) {
  Founding facts = Seeds(3);
  AddNode(facts.view, 4);
  EXPECT_EQ(FoundUnasked(facts)->ring->members().size(), 3);
  for (const uint64_t other : {2, 3, 4}) {
    facts.view.self = NodeId{other};
    EXPECT_EQ(Refusal(FoundUnasked(facts)), "for n1 to found the cluster");
  }
}

TEST(Founding, AnyDoubtMeansWaiting) {
  Founding facts = Seeds(3);
  facts.seeds[2].answers = kNoNode;
  EXPECT_THAT(Refusal(FoundUnasked(facts)), HasSubstr("an answer from host3"));

  facts = Seeds(3);
  facts.uptime = 2900ms;
  EXPECT_THAT(Refusal(FoundUnasked(facts)), HasSubstr("a few seconds"));

  facts = Seeds(3);
  NodeOf(facts.view, 2).set_seeds(DigestOfSeeds({"host2", "host9"}));
  EXPECT_THAT(Refusal(FoundUnasked(facts)), HasSubstr("n2 has other --seeds"));

  facts = Seeds(3);
  AddNode(facts.view, 4).set_cluster(7);
  EXPECT_THAT(Refusal(FoundUnasked(facts)), HasSubstr("the cluster that n4 is in"));
  EXPECT_THAT(Refusal(FoundOnRequest(facts)), HasSubstr("n4 is in a cluster already"));

  facts = Seeds(3);
  NodeOf(facts.view, 3).set_name("n2");
  EXPECT_THAT(Refusal(FoundUnasked(facts)), HasSubstr("another --name"));
  EXPECT_THAT(Refusal(FoundOnRequest(facts)), HasSubstr("another --name"));

  facts = Seeds(1);
  facts.seeds.push_back({"another-name-for-host1", NodeId{1}});
  EXPECT_THAT(Refusal(FoundUnasked(facts)), HasSubstr("one seed"));
}

TEST(Founding, TheOrderOfSeedsDoesNotMatter) {
  EXPECT_EQ(DigestOfSeeds({"a", "b"}), DigestOfSeeds({"b", "a", "b"}));
  EXPECT_NE(DigestOfSeeds({"a", "b"}), DigestOfSeeds({"a", "b", "c"}));
}

TEST(Founding, InitAtTwoNodesAtOnceMakesOneRing) {
  Founding facts = Seeds(3);
  const RingPtr first = FoundOnRequest(facts)->ring;
  facts.view.self = NodeId{3};
  std::ranges::reverse(facts.view.nodes);
  EXPECT_EQ(FoundOnRequest(facts)->ring->proto().SerializeAsString(),
            first->proto().SerializeAsString());
  EXPECT_NE(Cluster(4).ring->cluster(), first->cluster());
}

TEST(Founding, InitLeavesOutASilentSeedAndWarns) {
  Founding facts = Seeds(2);
  facts.seeds.push_back({"host3"});
  const PlannedChange founded = *FoundOnRequest(facts);
  EXPECT_EQ(founded.ring->members().size(), 2);
  EXPECT_THAT(founded.plan.warnings(), ElementsAre(HasSubstr("host3")));
}

TEST(Changes, AJoinShowsWhatMoves) {
  View view = Cluster(3, /*pending=*/1);
  for (const uint64_t id : {1, 2, 3}) NodeOf(view, id).mutable_load()->set_bytes(kVnodes * kMiB);
  const auto [ring, plan] = *Plan(view, "join { names: 'n4' } id: 9");

  EXPECT_EQ(ring->proto().phase(), v1::Ring::COPYING);
  EXPECT_EQ(ring->proto().change().id(), 9);
  EXPECT_EQ(plan.description(), "join n4");
  EXPECT_EQ(plan.epoch(), 1);
  EXPECT_EQ(plan.bytes_to_copy(), plan.copies() * kMiB);
  ASSERT_EQ(plan.nodes_size(), 4);
  EXPECT_EQ(plan.nodes(3).share_before(), 0);
  EXPECT_DOUBLE_EQ(plan.nodes(3).share_after(), plan.copies() / (3.0 * kVnodes));
  EXPECT_EQ(plan.nodes(3).bytes_after(), plan.bytes_to_copy());
}

TEST(Changes, EachImpossibleChangeSaysWhatToTypeNext) {
  View view = Cluster(3, /*pending=*/1);
  const std::map<std::string, std::string> refusals = {
      {"", "names no change"},
      {"join {}", "at least one"},
      {"join { names: 'n9' }", "gyred --name n9 --seeds host1"},
      {"join { names: 'n\\033' }", Printable("n\033")},
      {"join { names: 'n2' }", "a member already"},
      {"join { names: ['n4', 'n4'] }", "named twice"},
      {"join { names: 'n4' } if_epoch: 7", "has changed"},
      {"decommission { names: 'n4' }", "no member is called n4"},
      {"decommission { names: 'n3' }", "gyre set-replicas 2"},
      {"decommission { names: ['n1', 'n2', 'n3'] }", "no node"},
      {"remove: 'n3'", "gyre decommission n3"},
      {"replace { old_name: 'n3' new_name: 'n4' }", "n3 is up"},
      {"reweight { name: 'n1' weight: 0 }", "positive"},
      {"reweight { name: 'n1' weight: nan }", "positive"},
      {"reweight { name: 'n1' weight: 1 }", "already"},
      {"set_replicas: 0", "at least 1"},
      {"set_replicas: 3", "already"},
      {"set_replicas: 4", "gyre join"},
      {"cancel {}", "no change is under way"},
  };
  for (const auto& [request, remedy] : refusals) {
    EXPECT_THAT(Refusal(Plan(view, request)), HasSubstr(remedy)) << request;
  }
  EXPECT_TRUE(absl::IsNotFound(Plan(view, "join { names: 'n9' }").status()));

  Kill(view, 3);
  EXPECT_THAT(Refusal(Plan(view, "decommission { names: 'n3' }")), HasSubstr("gyre remove n3"));
  EXPECT_THAT(Refusal(Plan(view, "remove: 'n3'")), HasSubstr("gyre replace n3 NEW"));
}

TEST(Changes, RangesGoOnlyToNodesThatAreUpAndHaveRoom) {
  View view = Cluster(4);
  for (const uint64_t id : {1, 2, 3, 4}) NodeOf(view, id).mutable_load()->set_bytes(kGiB);
  ASSERT_TRUE(Plan(view, "decommission { names: 'n4' }").ok());

  NodeOf(view, 2).mutable_load()->set_free_bytes(100 * kMiB);
  EXPECT_THAT(Refusal(Plan(view, "decommission { names: 'n4' }")), HasSubstr("n2 would need"));
  Kill(view, 2);
  EXPECT_THAT(Refusal(Plan(view, "decommission { names: 'n4' }")), HasSubstr("n2 is down"));
}

TEST(Changes, OneRunsAtATimeAndCanBeCancelledInEitherPhase) {
  View view = Cluster(3, /*pending=*/2);
  view.ring = Plan(view, "join { names: 'n4' }")->ring;
  EXPECT_THAT(Refusal(Plan(view, "join { names: 'n5' }")), HasSubstr("\"join n4\" is under way"));

  // The operator approved cancelling at epoch 2, and the change has moved on since.
  view.ring = AdvanceChange(*view.ring);
  EXPECT_THAT(Refusal(Plan(view, "cancel {} if_epoch: 1")), HasSubstr("has changed"));
  view.ring = Plan(view, "cancel {} if_epoch: 2")->ring;
  EXPECT_EQ(view.ring->members().size(), 3);
  EXPECT_TRUE(Plan(view, "join { names: 'n4' }").ok());
}

TEST(Changes, AWipedNodeCanOnlyReplaceItsFormerSelf) {
  View view = Cluster(5, /*pending=*/1);
  Kill(view, 3);
  NodeOf(view, 6).set_address("host3");
  EXPECT_THAT(Refusal(Plan(view, "join { names: 'n6' }")), HasSubstr("gyre replace n3 n6"));
  NodeOf(view, 6).set_name("n3");
  EXPECT_THAT(Refusal(Plan(view, "join { names: 'n3' }")), HasSubstr("gyre replace n3 n3"));

  const RingPtr ring = Plan(view, "replace { old_name: 'n3' new_name: 'n3' }")->ring;
  for (size_t range = 0; range <= kVnodes; ++range) {
    const Placement& placement = ring->PlacementOf(static_cast<RangeId>(range));
    NodeList expected = placement.current;
    std::ranges::replace(expected, NodeId{3}, NodeId{6});
    EXPECT_EQ(placement.moving() ? placement.next : placement.current, expected) << range;
  }
  EXPECT_TRUE(AdvanceChange(*AdvanceChange(*ring))->WasRemoved(NodeId{3}));
}

TEST(Changes, NoNameIsAdmittedTwice) {
  View view = Cluster(4, /*pending=*/3);
  Kill(view, 4);
  NodeOf(view, 5).set_name("n2");
  NodeOf(view, 7).set_name("n6");
  for (const char* request :
       {"join { names: 'n2' }", "join { names: 'n6' }", "replace { old_name: 'n4' new_name: 'n2' }",
        "replace { old_name: 'n4' new_name: 'n6' }"}) {
    EXPECT_THAT(Refusal(Plan(view, request)), HasSubstr("another --name")) << request;
  }
}

TEST(Changes, OnlyTheNamedAreDecommissioned) {
  const RingPtr ring = Plan(Cluster(12), "decommission { names: ['n12', 'n3'] }")->ring;
  EXPECT_TRUE(Decommissions(*ring, "n12"));
  EXPECT_TRUE(Decommissions(*ring, "n3"));
  EXPECT_FALSE(Decommissions(*ring, "n1"));
  EXPECT_FALSE(Decommissions(*CancelChange(*ring), "n3"));
}

v1::Readiness Ready(Epoch epoch, uint32_t first, uint32_t end) {
  v1::Readiness readiness;
  readiness.set_epoch(Raw(epoch));
  for (uint32_t range = first; range < end; ++range) readiness.add_ranges(range);
  return readiness;
}

TEST(Driving, JointEndsOnlyOnReportsOfItsOwnEpochThatCoverTheSystemRange) {
  const RingPtr copying = Plan(Cluster(1, /*pending=*/2), "join { names: ['n2', 'n3'] }")->ring;
  const RingPtr joint = AdvanceChange(*copying);
  std::vector<v1::Readiness> reports = {Ready(copying->epoch(), 0, kVnodes + 1)};
  EXPECT_EQ(CountUnready(*copying, reports), 0);
  EXPECT_EQ(CountUnready(*joint, reports), kVnodes + 1);

  reports.push_back(Ready(joint->epoch(), 0, 40));
  reports.push_back(Ready(joint->epoch(), 30, kVnodes));
  EXPECT_EQ(CountUnready(*joint, reports), 1);
  reports.push_back(Ready(joint->epoch(), kVnodes, kVnodes + 1));
  EXPECT_EQ(CountUnready(*joint, reports), 0);
}

// What the live nodes would report, each range being led by its first replica that can.
std::vector<v1::NodeReport> Reports(const View& view, NodeId behind = kNoNode) {
  std::vector<v1::NodeReport> reports;
  for (const v1::Rumor& rumor : view.nodes) {
    const NodeId id{rumor.node().id()};
    if (!view.IsAlive(id)) continue;
    v1::NodeReport& report = reports.emplace_back();
    report.set_id(Raw(id));
    report.set_epoch(Raw(view.ring->epoch()));
    for (size_t range = 0; range <= kVnodes; ++range) {
      const Placement& placement = view.ring->PlacementOf(static_cast<RangeId>(range));
      const auto fit = [&](NodeId node) { return view.IsAlive(node) && node != behind; };
      if (!placement.HasQuorum(fit) || *std::ranges::find_if(placement.current, fit) != id)
        continue;
      v1::ReplicationReport::Led& led = *report.mutable_replication()->add_led();
      led.set_range(range);
      if (Contains(placement.replicas, behind)) led.add_behind(Raw(behind));
    }
  }
  return reports;
}

TEST(Status, HealthyMeansEveryReplicaIsUpAndInStep) {
  View view = Cluster(3, /*pending=*/1);
  v1::ClusterStatus status = AssembleStatus(view, Reports(view));
  EXPECT_TRUE(status.healthy());
  EXPECT_FALSE(status.has_change());
  ASSERT_EQ(status.nodes_size(), 4);
  EXPECT_EQ(status.nodes(0).leads() + status.nodes(1).leads() + status.nodes(2).leads(), kVnodes);
  EXPECT_DOUBLE_EQ(status.nodes(0).share(), 1.0 / 3);
  EXPECT_EQ(status.nodes(3).state(), v1::NodeStatus::PENDING);

  status = AssembleStatus(view, Reports(view, /*behind=*/NodeId{2}));
  EXPECT_FALSE(status.healthy());
  EXPECT_EQ(status.nodes(1).behind(), kVnodes);

  // Its leaders have not noticed yet.
  Kill(view, 3);
  status = AssembleStatus(view, Reports(view));
  EXPECT_FALSE(status.healthy());
  EXPECT_FALSE(status.nodes(2).up());
  EXPECT_EQ(status.degraded_ranges(), kVnodes);
}

TEST(Status, AChangeLastsUntilEveryLiveMemberHasStoredItsLastRing) {
  View view = Cluster(2, /*pending=*/1);
  view.ring = Plan(view, "join { names: 'n3' }")->ring;
  std::vector<v1::NodeReport> reports = Reports(view, /*behind=*/NodeId{3});
  *reports[0].mutable_readiness() = Ready(view.ring->epoch(), 0, 10);
  *reports[1].mutable_readiness() = Ready(Epoch{1}, 10, 20);
  v1::ClusterStatus status = AssembleStatus(view, reports);
  EXPECT_TRUE(status.healthy());
  EXPECT_EQ(status.nodes(2).state(), v1::NodeStatus::JOINING);
  EXPECT_EQ(status.change().ranges(), kVnodes);
  EXPECT_EQ(status.change().ranges_copied(), 10);

  view.ring = AdvanceChange(*AdvanceChange(*view.ring));
  reports = Reports(view);
  EXPECT_FALSE(AssembleStatus(view, reports).has_change());
  reports[1].set_epoch(3);
  EXPECT_TRUE(AssembleStatus(view, reports).has_change());
}

TEST(SafeToStop, CountsOnlyReplicasThatAreUpAndInStep) {
  View view = Cluster(3, /*pending=*/1);
  const auto judge = [&](const std::vector<std::string>& names, NodeId behind = kNoNode) {
    return JudgeSafeToStop(view, Reports(view, behind), names);
  };
  EXPECT_TRUE(judge({"n1"})->safe());
  EXPECT_TRUE(judge({"n1", "n4"})->safe());
  EXPECT_FALSE(judge({"n1", "n2"})->safe());
  EXPECT_THAT(Refusal(judge({"n9"})), HasSubstr("no node is called n9"));

  EXPECT_TRUE(judge({"n2"}, /*behind=*/NodeId{2})->safe());
  EXPECT_EQ(judge({"n1"}, /*behind=*/NodeId{2})->reason(),
            "Without n1, 64 ranges would lack a quorum, because n2 is down or behind.");
  Kill(view, 3);
  EXPECT_FALSE(judge({"n1"})->safe());
}

using Table = std::map<std::string, std::string>;

class TableCursor : public storage::Cursor {
 public:
  explicit TableCursor(Table rows) : rows_(std::move(rows)) {}
  bool Valid() const override { return !rows_.empty(); }
  void Next() override { rows_.erase(rows_.begin()); }
  std::string_view key() const override { return rows_.begin()->first; }
  std::string_view value() const override { return rows_.begin()->second; }

 private:
  Table rows_;
};

v1::Digests Holding(Table rows, Seq seq = 5, Seq forgotten = 0) {
  replication::Snapshot snapshot{.position = {.seq = seq},
                                 .rows = std::make_unique<TableCursor>(std::move(rows))};
  snapshot.receipts.set_forgotten(forgotten);
  v1::Digests digests;
  *digests.add_digests() = *DigestOf(RangeId{7}, std::move(snapshot), [] { return false; });
  return digests;
}

v1::VerifyProgress Verify(const std::vector<v1::Digests>& live) {
  std::map<NodeId, v1::Digests> digests;
  for (size_t i = 0; i < live.size(); ++i) digests[NodeId{i + 1}] = live[i];
  return CompareDigests(*Cluster(3).ring, std::vector{RangeId{7}}, digests);
}

TEST(Verify, NamesTheReplicaThatDiffers) {
  const v1::Digests good = Holding({{"ab", "c"}});
  EXPECT_EQ(Verify({good, good, good}).ByteSizeLong(), 0);
  for (const v1::Digests& bad : {Holding({{"ab", "d"}}), Holding({{"a", "bc"}}), Holding({}),
                                 Holding({{"ab", "c"}}, 5, /*forgotten=*/1)}) {
    const v1::VerifyProgress progress = Verify({good, bad, good});
    ASSERT_EQ(progress.mismatches_size(), 1);
    EXPECT_EQ(progress.mismatches(0).range(), 7);
    EXPECT_THAT(progress.mismatches(0).names(), ElementsAre("n2"));
    EXPECT_EQ(Verify({good, bad}).mismatches(0).names_size(), 2);
  }
}

TEST(Verify, ALiveReplicaElsewhereIsUncheckedAndNotWrong) {
  const v1::Digests good = Holding({{"a", "b"}});
  for (const v1::Digests& elsewhere : {Holding({}, /*seq=*/4), v1::Digests()}) {
    const v1::VerifyProgress progress = Verify({good, good, elsewhere});
    EXPECT_THAT(progress.mismatches(), IsEmpty());
    EXPECT_THAT(progress.unchecked(), ElementsAre(7));
  }
  EXPECT_THAT(Verify({good, good}).unchecked(), IsEmpty());
  EXPECT_THAT(Verify({}).unchecked(), ElementsAre(7));
}

}  // namespace
}  // namespace gyre::topology
