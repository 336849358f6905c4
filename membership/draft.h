#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "membership/layout.h"

namespace gyre {

// A layout whose owners are being chosen. It tells what handing over one vnode would do, in time
// proportional to the few ranges that would notice.
class Draft {
 public:
  struct Gain {
    MemberIndex member;
    int replicas;  // Negative for a loss.
  };

  // The handing over of one vnode, and what it adds to each count.
  struct Move {
    size_t vnode = 0;
    MemberIndex from = 0;
    MemberIndex to = 0;
    int copies = 0;
    int spares = 0;  // Vnodes whose owner holds the next range too, and so can do without them.
    std::vector<Gain> gains;
    std::vector<Holders> holders;  // Of the ranges that change, counter-clockwise from `vnode`.
  };

  // Copies are counted against `current`, which has no owners if there is no cluster yet.
  Draft(const v1::Layout& current, const v1::Layout& next, std::vector<MemberIndex> owners);

  const std::vector<MemberIndex>& owners() const { return owners_; }
  size_t width() const { return walk_.width(); }
  size_t Wrap(size_t vnode) const { return vnode & (owners_.size() - 1); }
  const Holders& holders(size_t range) const { return holders_[range]; }
  int replicas(MemberIndex member) const { return replicas_[member]; }
  int leaders(MemberIndex member) const { return leaders_[member]; }

  int copies() const { return copies_; }
  bool IsCopy(size_t range, MemberIndex member) const {
    return !held_.empty() && held_[range * leaders_.size() + member] == 0;
  }

  // False if `to` owns the vnode already, or if the owner has no other and all ranges rely on it.
  bool Preview(size_t vnode, MemberIndex to, Move& move) const;
  void Apply(const Move& move);  // Only before any other move is applied.

 private:
  void Compare(size_t range, const Holders& holders, Move& move) const;

  Walk walk_;
  std::vector<MemberIndex> owners_;
  std::vector<Holders> holders_;
  std::vector<uint8_t> held_;  // By range, then member: whether it holds the range today.
  std::vector<int> replicas_;
  std::vector<int> leaders_;
  int copies_ = 0;
};

}  // namespace gyre
