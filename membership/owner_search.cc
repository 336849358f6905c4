// A local search that hands over one vnode at a time. Everything has a price, counted in copies:
// a move is taken if it lowers the total, and now and then if it raises it a little.
//
// Between rounds of moves the prices adapt. Being out of bounds gets dearer for each member that
// still is, so that needless copies are made only once all else has failed. When everybody is in
// bounds, copies get dearer instead, until there are few enough.

#include "membership/owner_search.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "membership/draft.h"
#include "membership/fairness.h"
#include "membership/shares.h"

namespace gyre {
namespace {

// A move that costs this much is taken about one time in three.
constexpr double kTemperature = 0.13;

// The price of one more replica at the edge of the slack. It draws members to the middle, which
// leaves room for later changes, and is too low to pay for a copy.
constexpr double kPull = 0.2;

// Past the edge, that price is multiplied by a pressure, which changes after each round.
constexpr double kPressureRise = 1.5;
constexpr double kPressureFall = 0.99;

// Low pressure finds the fewest copies, so its ceiling rises only until a balance has been found.
constexpr double kFirstCeiling = 5;
constexpr double kCeilingRise = 1.01;

constexpr double kCopyPriceRise = 1.1;
constexpr double kMostCopyPrice = 10;

// A spare vnode can pass between the holders of its range, so it moves a leader without a copy.
// Zones need a stock of them, because leaders must cross from zone to zone and replicas cannot.
constexpr double kSpareReward = 0.17;

// Copies, as a multiple of the minimum, at which the search stops.
constexpr double kGoodEnough = 1.04;

constexpr size_t kLeastRounds = 12;
constexpr size_t kRoundsPerAttempt = 250;
constexpr size_t kMostMovesPerRound = 2048;
constexpr size_t kColdEvery = 4;  // Rounds.

// In holders looked at. This is what bounds the time of a plan that cannot be good enough.
constexpr size_t kMostWork = 20'000'000;

// Not <random>, whose distributions differ between standard libraries.
class Dice {
 public:
  size_t Below(size_t bound) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 32) * bound >> 32;
  }
  bool Chance(double probability) { return Below(kSides) < probability * kSides; }

  template <typename List>
  auto OneOf(const List& list) {
    return list[Below(list.size())];
  }

 private:
  static constexpr size_t kSides = 1 << 24;

  uint64_t state_ = 1;
};

// The price of one member's count of replicas, or of leaders.
class Gauge {
 public:
  explicit Gauge(const Quota& quota) : quota_(quota) {}

  const Quota& quota() const { return quota_; }

  double Price(int count) const {
    const double off = std::abs(count - quota_.fair);
    if (off <= quota_.slack) return kPull * off * off / quota_.slack / 2;
    // The step at the edge makes even the smallest excess worth mending.
    const double step = (pressure_ - 1) / 2;
    return kPull * (quota_.slack / 2 + step + pressure_ * (off - quota_.slack));
  }

  void Adapt(int count, double ceiling) {
    const double factor = quota_.Excess(count) > 0 ? kPressureRise : kPressureFall;
    pressure_ = std::clamp(pressure_ * factor, 1.0, ceiling);
  }

 private:
  Quota quota_;
  double pressure_ = 1;
};

struct Account {
  Gauge replicas;
  Gauge leaders;

  // A member that joins or is reweighted is meant to go from the first count to the second. The
  // copies that take it there are the purpose of the change, so their price is refunded.
  int held = 0;
  int meant_to_hold = 0;

  int Progress(int count) const {
    const auto [low, high] = std::minmax(held, meant_to_hold);
    return std::abs(std::clamp(count, low, high) - held);
  }
};

std::vector<Account> OpenAccounts(const v1::Layout& current, const v1::Layout& next) {
  const bool founding = current.owners_size() == 0;
  const std::vector<Share> today = founding ? std::vector<Share>() : SharesOf(current);
  std::vector<Account> accounts;
  for (const FairShare& share : FairSharesOf(next)) {
    const v1::Member& member = next.members(accounts.size());
    Account account{Gauge(share.replicas), Gauge(share.leaders)};
    const MemberIndex was = IndexOf(current, member.id());
    if (!founding && (was == kNobody || current.members(was).weight() != member.weight())) {
      account.held = was == kNobody ? 0 : today[was].replicas;
      account.meant_to_hold = std::lround(share.replicas.fair);
    }
    accounts.push_back(account);
  }
  return accounts;
}

// Gives the vnodes of nobody, in a random order, each to the member that is furthest short.
void AdoptOrphans(const std::vector<Account>& accounts, Dice& dice,
                  std::vector<MemberIndex>& owners) {
  std::vector<double> short_by;
  short_by.reserve(accounts.size());
  for (const Account& account : accounts) short_by.push_back(account.leaders.quota().fair);
  std::vector<size_t> orphans;
  for (size_t vnode = 0; vnode < owners.size(); ++vnode) {
    if (owners[vnode] == kNobody) {
      orphans.push_back(vnode);
    } else {
      --short_by[owners[vnode]];
    }
  }
  for (; !orphans.empty(); orphans.pop_back()) {
    std::swap(orphans[dice.Below(orphans.size())], orphans.back());
    const auto neediest = std::ranges::max_element(short_by);
    owners[orphans.back()] = neediest - short_by.begin();
    --*neediest;
  }
}

// Lower is better, and earlier fields count first.
struct Score {
  double excess = 0;
  double copies = 0;  // Fewer than the minimum are no better: they only put copies off.
  double spread = 0;

  auto operator<=>(const Score&) const = default;
};

class Attempt {
 public:
  Attempt(Draft draft, std::vector<Account> accounts, double minimum, Dice& dice)
      : draft_(std::move(draft)),
        first_owners_(draft_.owners()),
        accounts_(std::move(accounts)),
        minimum_(minimum),
        dice_(dice) {}

  const std::vector<MemberIndex>& owners() const { return draft_.owners(); }

  Score Judge() const {
    Score score{.copies = std::max<double>(draft_.copies(), minimum_)};
    const auto add = [&](const Quota& quota, int count) {
      score.excess += quota.Excess(count);
      score.spread += std::pow((count - quota.fair) / quota.slack, 2);
    };
    for (size_t member = 0; member < accounts_.size(); ++member) {
      add(accounts_[member].replicas.quota(), draft_.replicas(member));
      add(accounts_[member].leaders.quota(), draft_.leaders(member));
    }
    return score;
  }

  // A cold round takes no move that costs anything. Ends early if the work allowed runs out.
  void RunRound(bool cold, int64_t& work_left) {
    AdaptPrices();
    FindTrouble();
    const size_t moves = std::min(2 * owners().size(), kMostMovesPerRound);
    for (size_t i = 0; i < moves && work_left > 0; ++i) {
      const size_t vnode = ProposeVnode();
      const bool possible = draft_.Preview(vnode, ProposeOwner(vnode), move_);
      work_left -= possible ? (move_.holders.size() + 1) * draft_.width() : 1;
      if (!possible) continue;
      const double price = PriceOf(move_);
      if (price <= 0 || (!cold && dice_.Chance(std::exp(-price / kTemperature)))) {
        draft_.Apply(move_);
      }
    }
  }

 private:
  void AdaptPrices() {
    const bool balanced = Judge().excess == 0;
    was_ever_balanced_ |= balanced;
    if (!was_ever_balanced_) ceiling_ *= kCeilingRise;

    const bool only_copies_are_wrong = balanced && draft_.copies() > kGoodEnough * minimum_;
    const double factor = only_copies_are_wrong ? kCopyPriceRise : 1 / kCopyPriceRise;
    copy_price_ = std::clamp(copy_price_ * factor, 1.0, kMostCopyPrice);
    for (size_t member = 0; member < accounts_.size(); ++member) {
      accounts_[member].replicas.Adapt(draft_.replicas(member), ceiling_);
      accounts_[member].leaders.Adapt(draft_.leaders(member), ceiling_);
    }
  }

  void FindTrouble() {
    needy_.clear();
    std::vector<bool> out_of_bounds(accounts_.size());
    for (size_t member = 0; member < accounts_.size(); ++member) {
      const Account& account = accounts_[member];
      const auto check = [&](const Quota& quota, int count) {
        if (quota.Excess(count) == 0) return;
        out_of_bounds[member] = true;
        if (count < quota.fair) needy_.push_back(member);
      };
      check(account.replicas.quota(), draft_.replicas(member));
      check(account.leaders.quota(), draft_.leaders(member));
      if (account.meant_to_hold > account.held) needy_.push_back(member);
    }

    troubled_.clear();
    for (size_t range = 0; range < owners().size(); ++range) {
      const auto is_trouble = [&](MemberIndex member) {
        return out_of_bounds[member] || draft_.IsCopy(range, member);
      };
      if (std::ranges::any_of(draft_.holders(range), is_trouble)) troubled_.push_back(range);
    }
  }

  size_t ProposeVnode() {
    if (troubled_.empty() || dice_.Below(2) == 0) return dice_.Below(owners().size());
    const size_t range = dice_.OneOf(troubled_);
    return draft_.Wrap(range - 1 + dice_.Below(3));
  }

  // Mostly a member that is near already, or short: any other would cost copies for nothing.
  MemberIndex ProposeOwner(size_t vnode) {
    const size_t roll = dice_.Below(8);
    if (roll < 3) return dice_.OneOf(draft_.holders(draft_.Wrap(vnode + 1)));
    if (roll < 4) return owners()[draft_.Wrap(vnode - 1 - dice_.Below(draft_.width() + 1))];
    if (roll < 5) return first_owners_[vnode];
    if (roll < 7 && !needy_.empty()) return dice_.OneOf(needy_);
    return dice_.Below(accounts_.size());
  }

  double PriceOf(const Draft::Move& move) const {
    double price = copy_price_ * move.copies - kSpareReward * move.spares;
    price += PriceOfLeaders(move.from, -1) + PriceOfLeaders(move.to, +1);
    for (const Draft::Gain& gain : move.gains) {
      const Account& account = accounts_[gain.member];
      const int before = draft_.replicas(gain.member);
      const int after = before + gain.replicas;
      price += account.replicas.Price(after) - account.replicas.Price(before);
      price -= copy_price_ * (account.Progress(after) - account.Progress(before));
    }
    return price;
  }

  // A leader weighs as much as a vnode's worth of replicas.
  double PriceOfLeaders(MemberIndex member, int gain) const {
    const Gauge& gauge = accounts_[member].leaders;
    const int before = draft_.leaders(member);
    return draft_.width() * (gauge.Price(before + gain) - gauge.Price(before));
  }

  Draft draft_;
  std::vector<MemberIndex> first_owners_;
  std::vector<Account> accounts_;
  double minimum_;
  Dice& dice_;

  double copy_price_ = 1;
  double ceiling_ = kFirstCeiling;
  bool was_ever_balanced_ = false;
  std::vector<MemberIndex> needy_;  // Members that should get more.
  std::vector<size_t> troubled_;    // Ranges that are copied, or have a holder out of bounds.
  Draft::Move move_;                // Reused, so that a move allocates nothing.
};

}  // namespace

std::vector<MemberIndex> SearchForOwners(const v1::Layout& current, const v1::Layout& next,
                                         std::vector<MemberIndex> inherited) {
  Dice dice;
  const std::vector<Account> accounts = OpenAccounts(current, next);
  const double minimum = current.owners_size() == 0 ? 0 : MinimumCopies(current, next);
  AdoptOrphans(accounts, dice, inherited);
  const Draft start(current, next, inherited);

  // A small ring has few layouts, and deserves little work.
  int64_t work_left = std::min(kMostWork, 64 * inherited.size() * inherited.size());
  std::vector<MemberIndex> best = std::move(inherited);
  Score best_score = Attempt(start, accounts, minimum, dice).Judge();

  // An attempt can get stuck with copies that it cannot undo, so the next starts afresh.
  while (work_left > 0) {
    Attempt attempt(start, accounts, minimum, dice);
    for (size_t round = 1; round <= kRoundsPerAttempt && work_left > 0; ++round) {
      attempt.RunRound(round % kColdEvery == 0, work_left);
      if (const Score score = attempt.Judge(); score <= best_score) {
        best_score = score;
        best = attempt.owners();
      }
      const bool good = best_score.excess == 0 && best_score.copies <= kGoodEnough * minimum;
      if (good && round >= kLeastRounds) return best;
    }
  }
  return best;
}

}  // namespace gyre
