#include "membership/gossip.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "membership/phases.h"
#include "membership/planner.h"

namespace gyre {
namespace {

constexpr Duration kStep = 20ms;

// Gossipers on a network that takes one step to deliver. Each has a host name, "host7", that stays
// and an address that does not.
class Network {
 public:
  struct Host {
    std::unique_ptr<Gossiper> gossiper;  // Null while it is down.
    NodeId id{};
    std::string address;
    RingPtr ring;
    bool paused = false;
    double loss = 0;
    int side = 0;  // Of a partition.
    std::vector<v1::GossipMessage> inbox;
  };

  Network(size_t size, uint64_t seed) : hosts_(size), random_(seed) {
    for (size_t i = 0; i < size; ++i) hosts_[i].id = NodeId{random_()};
  }

  Host& operator[](size_t index) { return hosts_[index]; }
  size_t size() const { return hosts_.size(); }

  void MoveAndStart(size_t index, const std::vector<std::string>& seeds = {"host0"}) {
    routes_.erase(hosts_[index].address);
    hosts_[index].address = "10.0.0." + std::to_string(++last_address_);
    Start(index, seeds);
  }

  void Start(size_t index, const std::vector<std::string>& seeds = {"host0"}) {
    Host& host = hosts_[index];
    routes_[host.address] = routes_["host" + std::to_string(index)] = index;
    v1::NodeRecord self;
    self.set_id(Raw(host.id));
    self.set_boot(random_());
    self.set_address(host.address);
    host.gossiper = std::make_unique<Gossiper>(self, seeds, random_());
    host.inbox.clear();
    if (host.ring != nullptr) host.gossiper->SetRing(host.ring);
    host.gossiper->Tick(now_);
  }

  // Starts hosts [first, last) as one cluster, and lets the news of that die down.
  void Found(size_t first, size_t last, ClusterId cluster = ClusterId{1}) {
    std::vector<v1::Member> members;
    for (size_t i = first; i < last; ++i) {
      hosts_[i].address = "10.0.0." + std::to_string(++last_address_);
      v1::Member& member = members.emplace_back();
      member.set_id(Raw(hosts_[i].id));
      member.set_name("n" + std::to_string(i));
      member.set_weight(1);
      member.set_address(hosts_[i].address);
    }
    const RingPtr ring = FirstRing(cluster, PlanFirstLayout(members, 1, 128)->layout);
    for (size_t i = first; i < last; ++i) {
      hosts_[i].ring = ring;
      Start(i, {"host" + std::to_string(first)});
      // Out of step with each other, as real nodes are.
      if (i % 10 == 9 || last - first < 10) Step();
    }
    ASSERT_TRUE(RunUntil(20s, [&] {
      return std::all_of(&hosts_[first], &hosts_[last - 1] + 1, [&](const Host& host) {
        const Roster& roster = host.gossiper->roster();
        return roster.entries().size() == last - first - 1 && !roster.has_news();
      });
    }));
  }

  void Step() {
    now_ += kStep;
    for (Host& host : hosts_) {
      if (host.gossiper == nullptr || host.paused) continue;
      host.gossiper->Tick(now_);
      for (const v1::GossipMessage& message : std::exchange(host.inbox, {})) Receive(host, message);
      for (const Roster::Event& event : host.gossiper->TakeEvents()) {
        if (!event.up) buried.insert(NodeId{event.node.id()});
      }
    }
    for (Host& host : hosts_) {
      if (host.gossiper == nullptr) continue;
      for (Gossiper::Datagram& datagram : host.gossiper->TakeDatagrams()) Carry(host, datagram);
    }
  }

  bool RunUntil(Duration limit, const std::function<bool()>& done) {
    for (const Instant end = now_ + limit; now_ < end && !done();) Step();
    return done();
  }

  void Run(Duration time) {
    RunUntil(time, [] { return false; });
  }

  // Whether every other running host has an entry for this one, of which `holds` is true.
  bool AllBelieve(size_t index, const std::function<bool(const Roster::Entry&)>& holds) const {
    return std::ranges::all_of(hosts_, [&](const Host& host) {
      if (host.gossiper == nullptr || &host == &hosts_[index]) return true;
      const Roster::Entry* entry = host.gossiper->roster().Find(hosts_[index].id);
      return entry != nullptr && holds(*entry);
    });
  }

  bool AllKnowWhereAllAre() const {
    for (size_t i = 0; i < hosts_.size(); ++i) {
      const auto current = [&](const Roster::Entry& entry) {
        return entry.alive() && entry.node().address() == hosts_[i].address;
      };
      if (!AllBelieve(i, current)) return false;
    }
    return true;
  }

  double loss = 0;
  std::set<std::pair<NodeId, NodeId>> cuts;  // From, to.
  std::set<NodeId> buried;                   // Whom anybody has declared dead.
  size_t sent = 0;
  size_t accusations = 0;

 private:
  bool Chance(double probability) { return std::bernoulli_distribution(probability)(random_); }

  void Carry(const Host& from, Gossiper::Datagram& datagram) {
    ++sent;
    const auto route = routes_.find(datagram.address);
    if (route == routes_.end()) return;
    Host& to = hosts_[route->second];
    if (to.gossiper == nullptr || to.side != from.side || cuts.contains({from.id, to.id})) return;
    if (Chance(loss) || Chance(from.loss) || Chance(to.loss)) return;
    to.inbox.push_back(std::move(datagram.message));
  }

  void Receive(Host& host, const v1::GossipMessage& message) {
    accusations += std::ranges::count(message.rumors(), v1::Rumor::SUSPECT, &v1::Rumor::health);
    if (!host.gossiper->OnMessage(message) || !message.has_ring()) return;
    if (host.ring != nullptr && Epoch{message.ring().epoch()} <= host.ring->epoch()) return;
    host.ring = *Ring::Create(message.ring());
    host.gossiper->SetRing(host.ring);
  }

  std::vector<Host> hosts_;
  std::map<std::string, size_t> routes_;
  std::mt19937_64 random_;
  Instant now_;
  int last_address_ = 0;
};

bool IsDead(const Roster::Entry& entry) { return !entry.up(); }

RingPtr NextRing(const Ring& ring) { return BeginChange(ring, ring.proto().current(), {}); }

// One cluster serves all three figures, because starting it is most of the work. For more seeds:
// --gtest_shuffle --gtest_random_seed=1 --gtest_repeat=50
TEST(Gossip, AHundredNodesSpreadNewsFindTheDeadAndRideOutLoss) {
  const int seed = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 1;
  Network network(100, seed);
  network.Found(0, 100);

  for (const size_t source : {7, 42, 99}) {
    Gossiper& gossiper = *network[source].gossiper;
    gossiper.SetRing(network[source].ring);  // Any change to its record is news.
    const auto heard = [&](const Roster::Entry& entry) {
      return entry.node().incarnation() == gossiper.self().incarnation();
    };
    ASSERT_FALSE(network.AllBelieve(source, heard));
    EXPECT_TRUE(
        network.RunUntil(10 * kGossipRound, [&] { return network.AllBelieve(source, heard); }));
  }

  network.loss = 0.1;
  network.Run(20s);
  EXPECT_GT(network.accusations, 0);
  EXPECT_TRUE(network.buried.empty());

  network.loss = 0;
  for (const size_t victim : {0, 63}) {
    network[victim].gossiper.reset();
    EXPECT_TRUE(network.RunUntil(5s, [&] { return network.AllBelieve(victim, IsDead); }));
  }
  EXPECT_EQ(network.buried, (std::set{network[0].id, network[63].id}));
}

TEST(Gossip, SmallClustersFindTheDeadAsSoon) {
  for (const size_t size : {2, 3, 5, 12}) {
    Network network(size, /*seed=*/size);
    network.Found(0, size);
    network[1].gossiper.reset();
    EXPECT_TRUE(network.RunUntil(5s, [&] { return network.AllBelieve(1, IsDead); })) << size;
  }
}

TEST(Gossip, AnIdleNodeSendsAboutTenDatagramsASecond) {
  Network network(10, /*seed=*/1);
  network.Found(0, 10);
  network.sent = 0;
  network.Run(10s);
  EXPECT_LE(network.sent / 10.0 / network.size(), 11);
}

TEST(Gossip, AFlappingNodeGetsNoHealthyNodeDeclaredDead) {
  for (uint64_t seed = 1; seed <= 12; ++seed) {
    const size_t size = seed % 4 == 0 ? 10 : 3;
    Network network(size, seed);
    network.Found(0, size);
    network[1].loss = 0.2;
    for (int flap = 0; flap < 12; ++flap) {
      network[1].paused = true;
      network.Run(2s);
      network[1].paused = false;
      network.Run(3s);
    }
    EXPECT_GT(network.accusations, 0);
    network.buried.erase(network[1].id);
    EXPECT_TRUE(network.buried.empty()) << "seed " << seed;
  }
}

TEST(Gossip, OthersVouchForANodeBehindOneCutLink) {
  Network network(3, /*seed=*/1);
  network.Found(0, 3);
  network.cuts = {{network[0].id, network[1].id}, {network[1].id, network[0].id}};
  network.Run(20s);
  EXPECT_EQ(network.accusations, 0);
}

TEST(Gossip, ANodeThatWasCutOffReturnsWithoutBuryingTheOthers) {
  Network network(8, /*seed=*/1);
  network.Found(0, 8);
  network[5].side = 1;
  ASSERT_TRUE(network.RunUntil(120s, [&] { return network.buried.size() == 8; }));

  network.buried.clear();
  network[5].side = 0;
  EXPECT_TRUE(network.RunUntil(2s, [&] { return network.AllKnowWhereAllAre(); }));
  network.Run(10s);
  EXPECT_TRUE(network.buried.empty());
}

TEST(Gossip, ARestartedNodeAndItsPeersFindEachOtherInTwoRoundTrips) {
  Network network(20, /*seed=*/1);
  network.Found(0, 20);
  network.MoveAndStart(13);
  EXPECT_TRUE(network.RunUntil(5 * kStep, [&] { return network.AllKnowWhereAllAre(); }));
}

TEST(Gossip, OneSeedsNameIsEnoughWhenEveryAddressChangesAtOnce) {
  Network network(12, /*seed=*/1);
  network.Found(0, 12);
  for (size_t i = 0; i < network.size(); ++i) network[i].gossiper.reset();
  for (size_t i = 1; i < network.size(); ++i) network.MoveAndStart(i);
  network.Run(30s);

  network.MoveAndStart(0);
  EXPECT_TRUE(network.RunUntil(1500ms, [&] { return network.AllKnowWhereAllAre(); }));
}

TEST(Gossip, AWipedNodeHearsOfItsClusterThoughItKnowsNobody) {
  Network network(3, /*seed=*/1);
  network.Found(0, 3);
  network[2].gossiper.reset();
  ASSERT_TRUE(network.RunUntil(5s, [&] { return network.AllBelieve(2, IsDead); }));
  network.Run(120s);

  const NodeId lost = std::exchange(network[2].id, NodeId{42});
  network[2].ring = nullptr;
  network.Start(2, /*seeds=*/{});
  EXPECT_TRUE(network.RunUntil(2s, [&] { return network[2].ring != nullptr; }));
  // Answering at the old address does not bring the old node back.
  network.Run(5s);
  EXPECT_FALSE(network[0].gossiper->roster().Find(lost)->up());
}

TEST(Gossip, TheHighestRingAndEveryLoadReachAll) {
  Network network(12, /*seed=*/1);
  network.Found(0, 12);
  const RingPtr next = NextRing(*network[4].ring);
  network[4].ring = next;
  network[4].gossiper->SetRing(next);
  EXPECT_TRUE(network.RunUntil(10 * kGossipRound, [&] {
    for (size_t i = 0; i < network.size(); ++i) {
      if (network[i].ring->epoch() != next->epoch()) return false;
    }
    return true;
  }));

  network[4].gossiper->SetLoad(/*keys=*/5, /*bytes=*/500, /*free_bytes=*/9);
  const auto loaded = [](const Roster::Entry& entry) { return entry.node().load().bytes() == 500; };
  EXPECT_TRUE(network.RunUntil(5s, [&] { return network.AllBelieve(4, loaded); }));
}

TEST(Gossip, TwoClustersStayApartThoughAPendingNodeHasSeedsInBoth) {
  Network network(7, /*seed=*/1);
  network.Found(0, 3, ClusterId{1});
  network.Found(3, 6, ClusterId{2});
  network.MoveAndStart(6, {"host0", "host3"});
  network.Run(80s);

  ASSERT_NE(network[6].ring, nullptr);
  for (size_t i = 0; i < network.size(); ++i) {
    const ClusterId cluster = network[i].ring->cluster();
    EXPECT_EQ(cluster, i == 6 ? cluster : ClusterId{1 + i / 3});
    for (size_t j = 0; j < network.size(); ++j) {
      const bool known = network[i].gossiper->roster().Find(network[j].id) != nullptr;
      EXPECT_EQ(known, i != j && network[j].ring->cluster() == cluster) << i << " of " << j;
    }
  }
}

TEST(Gossip, ANodeThatLeavesIsDownAtOnceAndMayReturn) {
  Network network(5, /*seed=*/1);
  network.Found(0, 5);
  network[3].gossiper->Leave();
  EXPECT_TRUE(network.RunUntil(2 * kStep, [&] { return network.AllBelieve(3, IsDead); }));
  network.Run(1s);
  EXPECT_TRUE(network.AllBelieve(3, IsDead));

  network.Start(3);
  EXPECT_TRUE(network.RunUntil(5 * kStep, [&] { return network.AllKnowWhereAllAre(); }));
}

TEST(Gossip, SeedsAreToldApartByWhoAnswersAtTheirNames) {
  Network network(3, /*seed=*/1);
  const std::vector<std::string> seeds = {"host0", "host1", "host2"};
  network.MoveAndStart(0, seeds);
  network.MoveAndStart(1, seeds);
  network.Run(2s);
  const Gossiper& gossiper = *network[0].gossiper;
  EXPECT_EQ(gossiper.WhoAnswersAt("host0"), network[0].id);
  EXPECT_EQ(gossiper.WhoAnswersAt("host1"), network[1].id);
  EXPECT_EQ(gossiper.WhoAnswersAt("host2"), kNoNode);

  network[1].gossiper.reset();
  network.Run(3s);
  EXPECT_EQ(gossiper.WhoAnswersAt("host1"), kNoNode);
}

}  // namespace
}  // namespace gyre
