#include "membership/fairness.h"

#include "membership/layout.h"
#include "membership/shares.h"

namespace gyre {
namespace {

constexpr double kSlack = 0.02;
constexpr double kRoundingError = 1e-6;

// Beside the heaviest member, a lighter one than this gets no range anyway.
constexpr double kLeastWeight = 1e-6;

// Scaled so that the heaviest is 1, and no sum overflows.
std::vector<double> WeightsOf(const v1::Layout& layout) {
  double heaviest = 0;
  for (const v1::Member& member : layout.members()) heaviest = std::max(heaviest, member.weight());
  std::vector<double> weights;
  weights.reserve(layout.members_size());
  for (const v1::Member& member : layout.members()) {
    weights.push_back(std::max(member.weight() / heaviest, kLeastWeight));
  }
  return weights;
}

// The level at which `filled(level)`, which never falls, reaches `total`.
template <typename Filled>
double LevelThatFills(double total, Filled filled) {
  double low = 0;
  double high = 1 / kLeastWeight;
  for (int step = 0; step < 64; ++step) {
    const double middle = (low + high) / 2;
    (filled(middle) < total ? low : high) = middle;
  }
  return high;
}

struct Zone {
  // Each member holds the fraction level * weight of the ranges, but at most all of them.
  double ReplicasAt(double level) const {
    double replicas = 0;
    for (const double weight : weights) replicas += std::min(1.0, level * weight);
    return replicas;
  }
  double AllowedReplicasAt(double level) const {
    return std::clamp<double>(ReplicasAt(level), seats.least, seats.most);
  }

  std::vector<double> weights;
  ZoneSeats seats;
};

// The fraction of all ranges that each member should hold.
std::vector<double> FairFractions(std::span<const double> weights,
                                  std::span<const uint16_t> zone_of, size_t width) {
  std::vector<Zone> zones;
  for (const ZoneSeats& seats : DealSeats(zone_of, width)) zones.push_back({.seats = seats});
  for (size_t member = 0; member < weights.size(); ++member) {
    zones[zone_of[member]].weights.push_back(weights[member]);
  }

  const double common_level = LevelThatFills(width, [&](double level) {
    double replicas = 0;
    for (const Zone& zone : zones) replicas += zone.AllowedReplicasAt(level);
    return replicas;
  });
  std::vector<double> levels;
  levels.reserve(zones.size());
  for (const Zone& zone : zones) {
    levels.push_back(LevelThatFills(zone.AllowedReplicasAt(common_level),
                                    [&](double level) { return zone.ReplicasAt(level); }));
  }

  std::vector<double> fractions(weights.size());
  for (size_t member = 0; member < weights.size(); ++member) {
    fractions[member] = std::min(1.0, levels[zone_of[member]] * weights[member]);
  }
  return fractions;
}

Quota QuotaOf(double fair, double one_vnode) {
  return {.fair = fair, .slack = std::max(kSlack * fair, one_vnode) + kRoundingError};
}

}  // namespace

// The walk deals a range's replicas to the zones in rounds. Only the last can leave a zone out.
std::vector<ZoneSeats> DealSeats(std::span<const uint16_t> zone_of, size_t width) {
  std::vector<size_t> sizes(std::ranges::max(zone_of) + 1);
  for (const uint16_t zone : zone_of) ++sizes[zone];
  std::vector<ZoneSeats> seats(sizes.size());
  for (size_t round = 0, dealt = 0; dealt < width; ++round) {
    for (size_t zone = 0; zone < sizes.size(); ++zone) {
      seats[zone] = {std::min(sizes[zone], round), std::min(sizes[zone], round + 1)};
      dealt += seats[zone].most - seats[zone].least;
    }
  }
  return seats;
}

std::vector<FairShare> FairSharesOf(const v1::Layout& layout) {
  const std::vector<double> weights = WeightsOf(layout);
  const size_t width = Walk(layout).width();
  const std::vector<uint16_t> one_zone(weights.size());
  const std::vector<double> held = FairFractions(weights, NumberZones(layout), width);
  const std::vector<double> held_without_zones = FairFractions(weights, one_zone, width);
  const std::vector<double> led = FairFractions(weights, one_zone, 1);

  const double ranges = layout.owners_size();
  std::vector<FairShare> shares(weights.size());
  for (size_t member = 0; member < shares.size(); ++member) {
    shares[member] = {.replicas = QuotaOf(held[member] * ranges, width),
                      .leaders = QuotaOf(led[member] * ranges, 1),
                      .replicas_without_zones = held_without_zones[member] * ranges};
  }
  return shares;
}

double MinimumCopies(const v1::Layout& from, const v1::Layout& to) {
  const std::vector<Share> held = SharesOf(from);
  const std::vector<FairShare> fair_before = FairSharesOf(from);
  const std::vector<FairShare> fair_after = FairSharesOf(to);

  double fair_gains = 0;
  double must_gain = 0;
  double must_not_stay = Walk(to).width() * to.owners_size();
  for (int member = 0; member < to.members_size(); ++member) {
    const MemberIndex was = IndexOf(from, to.members(member).id());
    const double has = was == kNobody ? 0 : held[was].replicas;
    const Quota& quota = fair_after[member].replicas;
    fair_gains += std::max(0.0, quota.fair - (was == kNobody ? 0 : fair_before[was].replicas.fair));
    must_gain += std::max(0.0, quota.least() - has);
    must_not_stay -= std::min<double>(has, quota.most());
  }
  return std::max({fair_gains, must_gain, must_not_stay});
}

}  // namespace gyre
