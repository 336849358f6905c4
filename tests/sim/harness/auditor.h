#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gyre/v1/link.pb.h"
#include "membership/ring.h"
#include "server/node.h"
#include "storage/store.h"
#include "tests/sim/harness/world.h"

namespace gyre::sim {

// Sees every node's state, frames and disk, and fails the run the moment that a rule is broken,
// long before a client might be unlucky enough to notice. It also counts the dangers that arose.
class Auditor {
 public:
  // What it remembers of one process.
  struct Watch {
    struct Range {
      Ballot promised;
      Position position;
      Seq committed = 0;
      bool serving = false;

      bool operator==(const Range&) const = default;
    };

    std::string name;
    Node* node = nullptr;
    storage::Store* store = nullptr;
    RingPtr ring;
    std::vector<std::optional<Range>> audited;  // By range.
    std::vector<Range> sealed;                  // By range, as the batch in flight has them.
    Epoch sealed_epoch{};
  };

  explicit Auditor(World& world) : world_(world) {}

  Watch OnStart(std::string name, Node& node, storage::Store& store);
  void OnTurn(Watch& watch);
  void OnSend(const Watch& watch, const v1::Frame& frame);
  void OnAccepted(const Watch& watch, const v1::Frame& frame);
  void OnSealed(Watch& watch);
  void OnWritten(const Watch& watch);

  // The highest that any node has followed. Null until then.
  RingPtr latest_ring() const { return rings_.empty() ? nullptr : rings_.rbegin()->second; }

  // Reading a whole range after every write is too slow for a test that stores much.
  bool compares_rows = true;

 private:
  // All that ever happened to one range.
  struct Past {
    std::map<Position, uint64_t> digests;
    std::map<Seq, uint64_t> committed_digests;
    std::map<std::pair<uint64_t, uint64_t>, Seq> committed_writes;  // By client and number.
    std::map<NodeId, Ballot> synced_promises;                       // The highest.
    std::map<Ballot, std::map<NodeId, Seq>> synced_positions;       // The highest.
  };

  void CheckRing(const RingPtr& ring);
  void CheckSuccession(const Ring& before, const Ring& after);
  void CheckRange(const Watch& watch, RangeId range, const Watch::Range& now);
  void CheckContents(const Watch& watch, RangeId range);
  void CheckMessage(const Watch& watch, const v1::RangeMessage& message);
  void CountDangers(const v1::RangeMessage& message);

  bool Synced(RangeId range, NodeId node, Position position);
  bool SyncedOnQuorum(const Ring& ring, RangeId range, Position position);
  void Fail(const Watch& watch, RangeId range, std::string_view what);

  World& world_;
  std::map<Epoch, RingPtr> rings_;
  std::map<NodeId, Epoch> synced_epochs_;
  std::map<RangeId, Past> pasts_;
};

// Of a range's rows and receipts. The range must be readable.
uint64_t DigestOf(storage::Store& store, RangeId range);

}  // namespace gyre::sim
