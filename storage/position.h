#pragma once

#include <compare>
#include <cstdint>

#include "base/units.h"
#include "gyre/v1/range.pb.h"
#include "membership/ids.h"

namespace gyre {

// Counts a range's writes, across ballots. A key's revision is the seq of its last write.
using Seq = uint64_t;

// One node's claim to lead a range.
struct Ballot {
  Epoch epoch{};  // When the range's voters last changed.
  uint64_t round = 0;
  NodeId node{};

  auto operator<=>(const Ballot&) const = default;
};

// Names one state of a range: replicas at equal positions hold equal rows and receipts.
struct Position {
  Ballot ballot;
  Seq seq = 0;

  auto operator<=>(const Position&) const = default;
};

inline Ballot Decode(const v1::Ballot& ballot) {
  return {Epoch{ballot.epoch()}, ballot.round(), NodeId{ballot.node()}};
}

inline Position Decode(const v1::Position& position) {
  return {Decode(position.ballot()), position.seq()};
}

inline void Encode(const Ballot& ballot, v1::Ballot* out) {
  out->set_epoch(Raw(ballot.epoch));
  out->set_round(ballot.round);
  out->set_node(Raw(ballot.node));
}

inline void Encode(const Position& position, v1::Position* out) {
  Encode(position.ballot, out->mutable_ballot());
  out->set_seq(position.seq);
}

}  // namespace gyre
