#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

#include "base/units.h"

namespace gyre::sim {

// The standard fixes an engine's output but not a distribution's, and a seed must replay anywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Next() { return engine_(); }
  int Below(int bound) { return static_cast<int>(Next() % bound); }
  int Between(int least, int most) { return least + Below(most - least + 1); }
  bool OneIn(int count) { return Below(count) == 0; }
  bool Percent(int chance) { return chance > 0 && Below(100) < chance; }

  Duration UpTo(Duration most) { return Duration(Next() % (most.count() + 1)); }
  // From half to one and a half times as long.
  Duration Around(Duration mean) { return mean / 2 + UpTo(mean); }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return Pick(choices);
  }
  auto& Pick(auto& choices) { return std::begin(choices)[Next() % std::size(choices)]; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace gyre::sim
