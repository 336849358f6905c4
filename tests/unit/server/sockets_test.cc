// The link and the doors, over real sockets on loopback.

#include <array>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>

#include "base/limits.h"
#include "base/text.h"
#include "server/runtime/door.h"
#include "server/runtime/http.h"
#include "server/runtime/link.h"
#include "server/runtime/link_format.h"
#include "server/runtime/socket.h"

namespace gyre::runtime {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

// A listening socket on a port of the kernel's choosing.
struct Port {
  Port() : socket(*Listen(*ResolveNumeric({"127.0.0.1", 0}))) {
    sockaddr_in bound{};
    socklen_t length = sizeof(bound);
    ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &length);
    address = {"127.0.0.1", ntohs(bound.sin_port)};
  }

  Descriptor socket;
  Address address;
};

// Ticks come ten times as fast as in gyred, so that timeouts are quickly reached.
class Sockets : public testing::Test {
 protected:
  struct Station final : Link::Host {
    Station(Sockets& test, NodeId self)
        : id(self), link(test.poller_, std::move(port.socket), {}, self, *this) {}

    replication::Replicator::Reception OnFrame(v1::Frame& frame) override {
      heard.push_back(frame.number());
      if (!frame.rejection().empty()) rejection = frame.rejection();
      if (!rejects) return {.accepted = frame.rejection().empty()};
      auto answer = std::make_unique<v1::Frame>();
      answer->set_rejection("a copy");
      return {.rejection = std::move(answer)};
    }
    void OnLinkDown(NodeId peer, uint32_t /*lane*/) override { lost.push_back(peer); }
    std::optional<std::string> LinkAddressOf(NodeId /*peer*/) override { return peer_address; }

    void Send(const Station& to, size_t padding = 0) {
      v1::Frame frame;
      frame.set_from(Raw(id));
      frame.set_number(++sent);
      if (padding > 0) frame.add_responses()->set_reason(std::string(padding, 'x'));
      link.Send(to.id, frame);
    }

    NodeId id;
    Port port;
    std::optional<std::string> peer_address;
    bool rejects = false;
    bool frozen = false;  // It still reads, but writes nothing.
    uint64_t sent = 0;
    std::vector<uint64_t> heard;
    std::vector<NodeId> lost;
    std::string rejection;
    Link link;
  };

  Station& NewStation(uint64_t id) {
    return *stations_.emplace_back(std::make_unique<Station>(*this, NodeId{id}));
  }

  template <typename Condition>
  [[nodiscard]] bool TurnUntil(Condition condition) {
    for (int turn = 0; turn < 100'000; ++turn) {
      if (condition()) return true;
      poller_.Poll();
      for (const auto& station : stations_) {
        if (!station->frozen) station->link.Flush();
      }
      poller_.RunDeferred();
    }
    return false;
  }

  // Sends heartbeats until one of them arrives.
  [[nodiscard]] bool Reach(Station& from, Station& to) {
    const uint64_t before = from.sent;
    return TurnUntil([&] {
      if (!to.heard.empty() && to.heard.back() > before) return true;
      from.Send(to);
      return false;
    });
  }

  // Writes all the bytes before it reads, then reads until the other end closes.
  std::string Talk(const Address& address, std::string_view bytes) {
    const Descriptor socket = Connect(*ResolveNumeric(address));
    std::string answer;
    std::array<char, 4096> room{};
    EXPECT_TRUE(TurnUntil([&] {
      bytes.remove_prefix(WriteSome(socket, bytes).value_or(bytes.size()));
      if (!bytes.empty()) return false;
      const std::optional<size_t> count = ReadSome(socket, room);
      answer.append(room.data(), count.value_or(0));
      return !count.has_value();
    }));
    return answer;
  }

  Door& NewHttpDoor(Port& port, Admission admission) {
    return door_.emplace(poller_, std::move(port.socket), admission, "full",
                         [this](const Session::Wake& /*wake*/) { return pages_.NewSession(); });
  }

  Poller poller_{1ms};
  std::vector<std::unique_ptr<Station>> stations_;
  absl::Status readiness_;
  HttpPages pages_{[this] { return readiness_; }};
  std::optional<Door> door_;
};

size_t OpenDescriptors() {
  size_t count = 0;
  for (int number = 0; number < 256; ++number) count += ::fcntl(number, F_GETFD) != -1 ? 1 : 0;
  return count;
}

TEST_F(Sockets, APeerThatWasDialledByNameAnswersOnTheSameConnection) {
  Station& a = NewStation(1);
  Station& b = NewStation(2);
  a.peer_address = fmt::format("localhost:{}", b.port.address.port);
  ASSERT_TRUE(Reach(a, b));
  b.Send(a, 3 * kMiB);
  b.Send(a);
  ASSERT_TRUE(TurnUntil([&] { return a.heard.size() == 2; }));
  EXPECT_THAT(a.heard, ElementsAre(1, 2));
}

TEST_F(Sockets, PeersThatDialAtOnceSettleOnOneConnection) {
  Station& a = NewStation(1);
  Station& b = NewStation(2);
  a.peer_address = b.port.address.ToString();
  b.peer_address = a.port.address.ToString();
  const size_t before = OpenDescriptors();
  a.Send(b);
  b.Send(a);
  a.link.Flush();
  b.link.Flush();
  ASSERT_EQ(OpenDescriptors(), before + 2);

  for (int round = 0; round < 5; ++round) ASSERT_TRUE(Reach(a, b) && Reach(b, a));
  EXPECT_TRUE(TurnUntil([&] { return OpenDescriptors() == before + 2; }));
  EXPECT_THAT(a.lost, IsEmpty());
  EXPECT_THAT(b.lost, IsEmpty());
}

TEST_F(Sockets, ASilentPeerIsDroppedAndFoundAtItsNewAddress) {
  Station& a = NewStation(1);
  Station& b = NewStation(2);
  a.peer_address = b.port.address.ToString();
  ASSERT_TRUE(Reach(a, b) && Reach(b, a));

  b.frozen = true;
  Station& moved = NewStation(2);
  a.peer_address = moved.port.address.ToString();
  ASSERT_TRUE(Reach(a, moved));
  EXPECT_THAT(a.lost, ElementsAre(b.id));
}

TEST_F(Sockets, ARestartedPeersConnectionReplacesTheOneThatItLeftBehind) {
  Station& a = NewStation(1);
  Station& b = NewStation(2);
  a.peer_address = b.port.address.ToString();
  ASSERT_TRUE(Reach(a, b) && Reach(b, a));

  Station& again = NewStation(2);
  again.sent = b.sent;
  again.peer_address = a.port.address.ToString();
  ASSERT_TRUE(Reach(again, a) && Reach(a, again));
  EXPECT_THAT(a.lost, IsEmpty());
}

TEST_F(Sockets, AQueuePastItsBoundBreaksTheLinkAndBothEndsHearAtOnce) {
  Station& a = NewStation(1);
  Station& b = NewStation(2);
  a.peer_address = b.port.address.ToString();
  ASSERT_TRUE(Reach(a, b) && Reach(b, a));

  for (size_t queued = 0; queued <= 2 * kMaxMessageBytes; queued += 32 * kMiB) a.Send(b, 32 * kMiB);
  a.Send(b);
  a.link.Flush();
  EXPECT_THAT(a.lost, ElementsAre(b.id));
  // Silence would take hundreds of turns.
  int turns = 0;
  EXPECT_TRUE(TurnUntil([&] { return !b.lost.empty() || ++turns == 100; }));
  EXPECT_THAT(b.lost, ElementsAre(a.id));
}

TEST_F(Sockets, ARejectionReachesTheSenderOnItsOwnConnection) {
  Station& a = NewStation(1);
  Station& b = NewStation(2);
  a.peer_address = b.port.address.ToString();
  b.rejects = true;
  ASSERT_TRUE(Reach(a, b));
  EXPECT_TRUE(TurnUntil([&] { return a.rejection == "a copy"; }));
}

TEST_F(Sockets, AStrangerOnTheLinkIsDroppedUnheard) {
  Station& a = NewStation(1);
  EXPECT_EQ(Talk(a.port.address, "GET / HTTP/1.1\r\n\r\n"), "");
  EXPECT_THAT(a.heard, IsEmpty());
}

TEST_F(Sockets, TasksFromAnotherThreadRunInOrder) {
  int last = 0;
  const std::jthread other([&] {
    for (int i = 1; i <= 1000; ++i) poller_.Post([&last, i] { EXPECT_EQ(++last, i); });
  });
  EXPECT_TRUE(TurnUntil([&] { return last == 1000; }));
}

TEST_F(Sockets, HttpTellsAliveFromReady) {
  Port port;
  NewHttpDoor(port, {});
  const auto get = [&](std::string_view path) {
    return Talk(port.address, fmt::format("GET {} HTTP/1.1\r\nHost: n1\r\n\r\n", path));
  };
  EXPECT_THAT(get("/readyz"), StartsWith("HTTP/1.1 200"));
  readiness_ = absl::UnavailableError("it is stopping");
  EXPECT_THAT(get("/readyz"), AllOf(StartsWith("HTTP/1.1 503"), EndsWith("it is stopping\n")));
  EXPECT_THAT(get("/healthz"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(get("/other"), StartsWith("HTTP/1.1 404"));
  EXPECT_THAT(Talk(port.address, "POST /healthz HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 405"));
  EXPECT_THAT(Talk(port.address, "PING\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(Talk(port.address, std::string(16 * kKiB, 'x')), StartsWith("HTTP/1.1 400"));
}

TEST_F(Sockets, SilentConnectionsCannotKeepOthersOut) {
  Port port;
  Door& door = NewHttpDoor(port, {.lobby = 2});
  const size_t before = OpenDescriptors();
  std::vector<Descriptor> silent(20);
  for (Descriptor& socket : silent) socket = Connect(*ResolveNumeric(port.address));
  EXPECT_THAT(Talk(port.address, "GET /healthz HTTP/1.0\r\n\r\n"), StartsWith("HTTP/1.1 200"));
  ASSERT_TRUE(TurnUntil([&] { return door.empty(); }));
  EXPECT_LE(OpenDescriptors(), before + silent.size() + 2);
}

TEST_F(Sockets, AConnectionPastTheCeilingIsToldWhy) {
  Port port;
  NewHttpDoor(port, {.ceiling = 0});
  EXPECT_EQ(Talk(port.address, ""), "full");
}

std::string WireOf(size_t frames) {
  ByteQueue wire;
  FrameWriter writer;
  for (size_t i = 1; i <= frames; ++i) {
    v1::Frame frame;
    frame.set_number(i);
    frame.set_rejection(std::string(i * 7, 'x'));
    EXPECT_TRUE(writer.Append(frame, wire));
  }
  return std::string(wire.view());
}

TEST(LinkFormat, EveryFlippedBitIsCaughtBeforeItsFrameIsDelivered) {
  constexpr size_t kFrames = 4;
  const std::string intact = WireOf(kFrames);
  std::mt19937 random(1);
  // The last round flips nothing.
  for (size_t bit = 0; bit <= 8 * intact.size(); ++bit) {
    std::string wire = intact;
    const bool damaged = bit < 8 * wire.size();
    if (damaged) wire[bit / 8] ^= 1 << (bit % 8);

    FrameReader reader;
    ByteQueue input;
    absl::StatusOr<bool> taken = false;
    size_t delivered = 0;
    for (std::string_view rest = wire; !rest.empty() && taken.ok();) {
      const std::string_view piece = rest.substr(0, 1 + random() % 50);
      rest.remove_prefix(piece.size());
      input.Append(piece);
      for (v1::Frame frame; (taken = reader.Take(input, frame)).value_or(false);) {
        ASSERT_EQ(frame.number(), ++delivered);
        ASSERT_EQ(frame.rejection(), std::string(delivered * 7, 'x'));
      }
    }
    ASSERT_EQ(taken.ok(), !damaged) << bit;
    ASSERT_EQ(delivered == kFrames, !damaged) << bit;
  }
}

TEST(LinkFormat, RefusalsNameTheirCause) {
  const auto refusal = [](const std::string& bytes) {
    ByteQueue input;
    input.Append(bytes);
    v1::Frame frame;
    return std::string(MessageOf(FrameReader().Take(input, frame).status()));
  };
  EXPECT_THAT(refusal("*"), HasSubstr("not a Gyre node"));
  EXPECT_THAT(refusal("GYRELNK\x09"), HasSubstr("version 9"));
  EXPECT_THAT(refusal("GYRELNK\x01" + std::string(16, '\x7f')), HasSubstr("limit of 80 MiB"));
}

}  // namespace
}  // namespace gyre::runtime
