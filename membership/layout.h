#pragma once

// What a layout means: which members hold each range. Members are named by their index here.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "gyre/v1/ring.pb.h"

namespace gyre {

inline constexpr size_t kMaxReplicas = 9;
inline constexpr size_t kMaxMembers = 1024;

using MemberIndex = uint16_t;
inline constexpr MemberIndex kNobody = kMaxMembers;

// Each is InvalidArgument, naming the cause. All that takes a layout needs one that passes.
absl::Status CheckCounts(size_t replicas, size_t vnodes);
absl::Status CheckMembers(std::span<const v1::Member> members);
absl::Status CheckLayout(const v1::Layout& layout);

std::vector<v1::Member> MembersOf(const v1::Layout& layout);
MemberIndex IndexOf(const v1::Layout& layout, uint64_t id);  // kNobody if it is not a member.

// For each member, the number of its zone, counted from 0. Those without a zone share one.
std::vector<uint16_t> NumberZones(const v1::Layout& layout);

// The members that hold one range, clockwise from its vnode.
class Holders {
 public:
  const MemberIndex* begin() const { return members_.data(); }
  const MemberIndex* end() const { return members_.data() + size_; }
  size_t size() const { return size_; }
  MemberIndex operator[](size_t index) const { return members_[index]; }
  bool contains(MemberIndex member) const { return std::find(begin(), end(), member) != end(); }

  bool operator==(const Holders&) const = default;

 private:
  friend class Walk;

  std::array<MemberIndex, kMaxReplicas> members_{};
  uint16_t size_ = 0;
};

// The walk that finds a range's holders: the next distinct members clockwise, skipping a zone
// while another has fewer of them. Members that own no vnode come after all that do.
class Walk {
 public:
  explicit Walk(const v1::Layout& layout);  // Reads only `members` and `replicas`.

  // How many members hold each range.
  size_t width() const { return width_; }

  // The holders of the range just before one held by `after`, if `owner` owns its vnode. Going
  // counter-clockwise like this costs the same however far the walk would have had to look.
  Holders Before(const Holders& after, MemberIndex owner) const;

  // The holders of every range.
  std::vector<Holders> Around(std::span<const MemberIndex> owners) const;

 private:
  size_t FarthestInFullestZone(std::span<const MemberIndex> members) const;

  std::vector<uint16_t> zones_;
  size_t width_;
};

std::vector<Holders> HoldersOf(const v1::Layout& layout);  // By range.

}  // namespace gyre
