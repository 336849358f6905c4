#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gyre/v1/kv.pb.h"
#include "membership/ring.h"

namespace gyre::redis {

// The ring as cluster-aware clients see it: one node for each range, and no replicas. That is the
// first replica that is up and has its cluster port open, which as a rule leads the range. Any node
// will do if there is none, since all forward. Immutable, so threads share it freely.
class SlotMap {
 public:
  struct Node {
    bool open() const { return port != 0; }
    bool operator==(const Node&) const = default;

    NodeId id{};
    std::string host;
    uint16_t port = 0;
    bool up = false;
  };

  // Adjacent slots of one node, both ends included.
  struct Run {
    size_t first;
    size_t last;
    const Node* node;
  };

  SlotMap(const Ring& ring, const v1::Routes& routes);
  bool operator==(const SlotMap&) const = default;

  ClusterId cluster() const { return cluster_; }
  Epoch epoch() const { return epoch_; }
  // Those whose ranges have no majority up.
  size_t failed_slots() const { return failed_slots_; }

  // This node, member or not, and then the members whose cluster ports are open.
  std::span<const Node> nodes() const { return nodes_; }
  const Node& self() const { return nodes_.front(); }

  // It is open, unless no node is.
  const Node& OwnerOf(RangeId range) const { return nodes_[owners_[Raw(range)]]; }
  bool IsOwn(RangeId range) const { return owners_[Raw(range)] == 0; }
  std::vector<Run> Runs() const;

 private:
  ClusterId cluster_;
  Epoch epoch_;
  size_t failed_slots_ = 0;
  std::vector<Node> nodes_;
  std::vector<uint32_t> owners_;  // By range, an index into `nodes_`.
};

using SlotMapPtr = std::shared_ptr<const SlotMap>;

}  // namespace gyre::redis
