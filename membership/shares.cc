#include "membership/shares.h"

#include <algorithm>

#include "base/check.h"
#include "membership/layout.h"

namespace gyre {

std::vector<Share> SharesOf(const v1::Layout& layout) {
  std::vector<Share> shares(layout.members_size());
  double total = 0;
  for (const Holders& holders : HoldersOf(layout)) {
    ++shares[holders[0]].leaders;
    for (const MemberIndex member : holders) ++shares[member].replicas;
    total += holders.size();
  }
  for (Share& share : shares) share.fraction = share.replicas / total;
  return shares;
}

size_t CountCopies(const v1::Layout& from, const v1::Layout& to) {
  GYRE_CHECK(from.owners_size() == to.owners_size());
  const std::vector<Holders> before = HoldersOf(from);
  const std::vector<Holders> after = HoldersOf(to);
  const auto id_before = [&](MemberIndex member) { return from.members(member).id(); };
  size_t copies = 0;
  for (size_t range = 0; range < after.size(); ++range) {
    for (const MemberIndex member : after[range]) {
      if (std::ranges::count(before[range], to.members(member).id(), id_before) == 0) ++copies;
    }
  }
  return copies;
}

}  // namespace gyre
