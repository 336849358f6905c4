#include "server/runtime/link.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "base/limits.h"
#include "base/text.h"
#include "server/runtime/link_format.h"
#include "server/runtime/socket.h"

namespace gyre::runtime {
namespace {

using replication::kTickInterval;

// Replication notices silence sooner. These only make way for a connection that might work.
constexpr int kConnectTicks = 1s / kTickInterval;
constexpr int kSilenceTicks = 3s / kTickInterval;

constexpr Duration kBackOffStep = 25ms;
constexpr Duration kMaxBackOff = 250ms;
constexpr Duration kComplaintInterval = 10s;

constexpr size_t kMaxUnsentBytes = 2 * kMaxMessageBytes;
constexpr size_t kReadBytes = 128 * kKiB;
constexpr size_t kIdleBufferBytes = 512 * kKiB;
constexpr size_t kArenaBlockBytes = 512 * kKiB;

}  // namespace

struct Link::Connection final : Poller::Watcher {
  Connection(Link& owner, PeerLane dialled_peer, Descriptor accepted)
      : link(owner),
        peer(std::move(dialled_peer)),
        dialled(peer.first != kNoNode),
        socket(std::move(accepted)) {}
  ~Connection() { Watch({}); }

  // Writing waits for the flush at the end of the turn.
  void OnReady(bool readable) override {
    if (readable) link.Read(*this);
  }

  void Watch(Poller::Interest interest) {
    if (socket.valid()) link.poller_.Watch(socket.get(), this, interest);
  }

  Link& link;
  PeerLane peer;  // Of an accepted connection, unknown until it is proven.
  const bool dialled;
  Descriptor socket;  // Invalid until it is dialled, and after it is closed.
  ByteQueue input;
  ByteQueue output;
  FrameReader reader;
  FrameWriter writer;

  bool due = false;         // The output holds something that cannot wait.
  bool written = false;     // The other end may have seen it.
  bool proven = false;      // The host has accepted a frame from it.
  bool rejected = false;    // Its last frame is queued, and its input is ignored.
  bool overflowed = false;  // A frame did not fit.
  bool closed = false;
  int quiet_ticks = 0;

  // Of the last frame that the host accepted.
  uint64_t boot = 0;
  uint64_t number = 0;
};

Link::Link(Poller& poller, Descriptor listening, Admission admission, NodeId self, Host& host)
    : poller_(poller),
      self_(self),
      host_(host),
      arena_block_(kArenaBlockBytes),
      arena_(arena_block_.data(), arena_block_.size()),
      resolver_(poller),
      listener_(poller, std::move(listening), admission, "", [this](Descriptor socket) {
        connections_.emplace_back(*this, PeerLane(), std::move(socket)).Watch({.read = true});
      }) {
  poller_.OnTick([this] { OnTick(); });
}

Link::~Link() = default;

void Link::Send(NodeId peer, const v1::Frame& frame) {
  const PeerLane to = {peer, frame.to_lane()};
  Connection*& connection = peers_[to].connection;
  if (connection == nullptr) connection = &connections_.emplace_back(*this, to, Descriptor());
  if (connection->output.size() > kMaxUnsentBytes ||
      !connection->writer.Append(frame, connection->output)) {
    connection->overflowed = true;
  }
  if (!frame.can_wait() || connection->output.size() >= kReadBytes) connection->due = true;
}

void Link::Flush() {
  for (Connection& connection : connections_) {
    if (connection.closed) continue;
    if (connection.overflowed) {
      Break(connection, "more was waiting than the connection may hold");
      continue;
    }
    if (!connection.socket.valid()) Dial(connection);
    if (connection.socket.valid() && connection.due) Write(connection);
  }
}

void Link::Dial(Connection& connection) {
  Peer& peer = peers_[connection.peer];
  if (peer.resolving || poller_.now() < peer.next_dial) return;
  const std::optional<std::string> text = host_.LinkAddressOf(connection.peer.first);
  if (!text.has_value()) {
    peer.next_dial = poller_.now() + kTickInterval;
    return;
  }

  ++peer.dials;
  peer.next_dial = poller_.now() + std::min(kBackOffStep * peer.dials, kMaxBackOff);
  absl::StatusOr<Address> address = Address::Parse(*text);
  if (!address.ok()) return Close(connection);
  if (const std::optional<Endpoint> endpoint = ResolveNumeric(*address)) {
    return Connect(connection, {*endpoint});
  }

  // Never cached: a container that restarts keeps its name, but not its address.
  peer.resolving = true;
  resolver_.LookUp(*std::move(address), [this, &peer](const std::vector<Endpoint>& endpoints) {
    peer.resolving = false;
    if (peer.connection != nullptr && !peer.connection->socket.valid()) {
      Connect(*peer.connection, endpoints);
    }
  });
}

void Link::Connect(Connection& connection, const std::vector<Endpoint>& endpoints) {
  if (endpoints.empty()) return Close(connection);
  const unsigned failures = std::max(peers_[connection.peer].dials, 1U) - 1;
  connection.socket = runtime::Connect(endpoints[failures % endpoints.size()]);
  if (!connection.socket.valid()) return Close(connection);
  connection.quiet_ticks = 0;
}

void Link::Write(Connection& connection) {
  const std::optional<size_t> bytes = WriteSome(connection.socket, connection.output.view());
  if (!bytes.has_value()) return Break(connection, "the connection broke");
  if (*bytes > 0) connection.written = true;
  connection.output.Consume(*bytes);
  connection.due = !connection.output.empty();
  connection.Watch({.read = true, .write = !connection.output.empty()});
  if (connection.rejected && connection.output.empty()) EndWriting(connection.socket);
}

void Link::Read(Connection& connection) {
  ByteQueue& input = connection.input;
  const std::optional<size_t> bytes = ReadSome(connection.socket, input.Reserve(kReadBytes));
  if (!bytes.has_value()) return Break(connection, "the connection was closed");
  if (connection.rejected) return;
  input.Commit(*bytes);
  // Whoever has not shown who it is cannot keep a connection by talking.
  if (connection.proven && *bytes > 0) connection.quiet_ticks = 0;

  while (!input.empty() && !connection.closed && !connection.rejected) {
    arena_.Reset();
    v1::Frame& frame = *google::protobuf::Arena::CreateMessage<v1::Frame>(&arena_);
    const absl::StatusOr<bool> taken = connection.reader.Take(input, frame);
    if (!taken.ok()) {
      if (!connection.proven && poller_.now() >= next_complaint_) {
        next_complaint_ = poller_.now() + kComplaintInterval;
        spdlog::warn("dropped a connection on the replication link: {}", MessageOf(taken.status()));
      }
      return Break(connection, MessageOf(taken.status()));
    }
    if (!*taken) return;
    if (!lanes_.empty() && frame.to_lane() != 0) return PassOn(connection, frame.to_lane());
    Deliver(connection, frame);
  }
}

// The frame that named the lane is lost, like any other may be.
void Link::PassOn(Connection& connection, uint32_t lane) {
  if (connection.peer.first != kNoNode || lane >= lanes_.size()) {
    return Break(connection, "it spoke to another lane");
  }
  connection.Watch({});
  Link& link = *lanes_[lane];
  link.poller_.Post([&link, socket = std::move(connection.socket), reader = connection.reader,
                     input = std::string(connection.input.view())]() mutable {
    Connection& taken = link.connections_.emplace_back(link, PeerLane(), std::move(socket));
    taken.reader = reader;
    taken.input.Append(input);
    taken.Watch({.read = true});
  });
  Close(connection);
}

void Link::Deliver(Connection& connection, v1::Frame& frame) {
  const PeerLane from = {NodeId{frame.from()}, frame.lane()};
  const uint64_t boot = frame.boot();
  const uint64_t number = frame.number();
  const replication::Replicator::Reception reception = host_.OnFrame(frame);

  if (reception.rejection != nullptr) {
    // Closing now could reset the connection, and the reason with it.
    connection.writer.Append(*reception.rejection, connection.output);
    connection.rejected = connection.due = true;
    StopUsing(connection);
    return;
  }
  if (!reception.accepted) return;
  if (connection.peer.first != kNoNode && connection.peer != from) {
    return Break(connection, "another node answered");
  }

  connection.peer = from;
  connection.proven = true;
  connection.quiet_ticks = 0;
  connection.boot = boot;
  connection.number = number;

  Peer& peer = peers_[from];
  peer.dials = 0;
  if (peer.connection == &connection) return;
  if (peer.connection != nullptr) {
    if (!Supersedes(connection, *peer.connection)) return;
    Close(*peer.connection);
  }
  peer.connection = &connection;
}

bool Link::Supersedes(const Connection& challenger, const Connection& holder) const {
  // A peer sends on one connection at a time, so its latest frame shows which.
  if (holder.proven) return challenger.boot != holder.boot || challenger.number > holder.number;
  // Both ends dialled at once. The lower id's connection wins, unless it never got through.
  return !holder.written || challenger.peer.first < self_;
}

void Link::Break(Connection& connection, std::string_view why) {
  const bool in_use = StopUsing(connection) && connection.proven;
  Close(connection);
  if (!in_use) return;
  spdlog::info("lost the link to {}: {}",
               Printable(host_.LinkAddressOf(connection.peer.first).value_or("a peer")), why);
  host_.OnLinkDown(connection.peer.first, connection.peer.second);
  poller_.StayAwake();
}

bool Link::StopUsing(const Connection& connection) {
  const auto found = peers_.find(connection.peer);
  if (found == peers_.end() || found->second.connection != &connection) return false;
  found->second.connection = nullptr;
  return true;
}

void Link::Close(Connection& connection) {
  StopUsing(connection);
  connection.Watch({});
  connection.socket = {};
  connection.closed = true;
}

void Link::OnTick() {
  connections_.remove_if([](const Connection& connection) { return connection.closed; });
  for (Connection& connection : connections_) {
    connection.due = !connection.output.empty();
    connection.input.Shrink(kIdleBufferBytes);
    connection.output.Shrink(kIdleBufferBytes);
    const bool connecting = connection.dialled && !connection.written;
    if (++connection.quiet_ticks > (connecting ? kConnectTicks : kSilenceTicks)) {
      Break(connection, "it fell silent");
    }
  }
}

}  // namespace gyre::runtime
