#include "membership/draft.h"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

void AddGain(MemberIndex member, int replicas, std::vector<Draft::Gain>& gains) {
  for (Draft::Gain& gain : gains) {
    if (gain.member == member) {
      gain.replicas += replicas;
      return;
    }
  }
  gains.push_back({member, replicas});
}

}  // namespace

Draft::Draft(const v1::Layout& current, const v1::Layout& next, std::vector<MemberIndex> owners)
    : walk_(next),
      owners_(std::move(owners)),
      holders_(walk_.Around(owners_)),
      replicas_(next.members_size()),
      leaders_(next.members_size()) {
  if (current.owners_size() > 0) {
    std::vector<MemberIndex> in_next;
    for (const v1::Member& member : current.members())
      in_next.push_back(IndexOf(next, member.id()));
    const std::vector<Holders> today = HoldersOf(current);
    held_.resize(today.size() * leaders_.size());
    for (size_t range = 0; range < today.size(); ++range) {
      for (const MemberIndex member : today[range]) {
        if (in_next[member] != kNobody) held_[range * leaders_.size() + in_next[member]] = 1;
      }
    }
  }
  for (size_t range = 0; range < owners_.size(); ++range) {
    ++leaders_[owners_[range]];
    for (const MemberIndex member : holders_[range]) {
      ++replicas_[member];
      if (IsCopy(range, member)) ++copies_;
    }
  }
}

bool Draft::Preview(size_t vnode, MemberIndex to, Move& move) const {
  const MemberIndex from = owners_[vnode];
  const Holders& after = holders_[Wrap(vnode + 1)];
  // In the second case `after` reaches `from` by going all the way round, so it would change too.
  if (from == to || (leaders_[from] == 1 && after.contains(from))) return false;

  move.vnode = vnode;
  move.from = from;
  move.to = to;
  move.copies = 0;
  move.spares = int{after.contains(to)} - int{after.contains(from)};
  move.gains.clear();
  move.holders.clear();

  // Once a range keeps its holders, so do all before it.
  Holders holders = walk_.Before(after, to);
  for (size_t range = vnode; holders != holders_[range];) {
    Compare(range, holders, move);
    range = Wrap(range - 1);
    if (range == vnode) break;
    holders = walk_.Before(holders, owners_[range]);
  }
  return true;
}

void Draft::Compare(size_t range, const Holders& holders, Move& move) const {
  const auto count_those_missing = [&](const Holders& these, const Holders& from, int sign) {
    for (const MemberIndex member : these) {
      if (from.contains(member)) continue;
      AddGain(member, sign, move.gains);
      if (IsCopy(range, member)) move.copies += sign;
      if (member == owners_[Wrap(range - 1)]) move.spares += sign;
    }
  };
  count_those_missing(holders, holders_[range], +1);
  count_those_missing(holders_[range], holders, -1);
  move.holders.push_back(holders);
}

void Draft::Apply(const Move& move) {
  owners_[move.vnode] = move.to;
  --leaders_[move.from];
  ++leaders_[move.to];
  copies_ += move.copies;
  for (const Gain& gain : move.gains) replicas_[gain.member] += gain.replicas;
  for (size_t i = 0; i < move.holders.size(); ++i) holders_[Wrap(move.vnode - i)] = move.holders[i];
}

}  // namespace gyre
