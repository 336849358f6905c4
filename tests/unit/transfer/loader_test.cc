#include "client/transfer/loader.h"

#include <future>
#include <map>
#include <random>

#include <gtest/gtest.h>

namespace gyre::transfer {
namespace {

using Outcomes = std::vector<absl::StatusOr<Revision>>;

TEST(Loader, TheLastOfEachKeyWinsThroughAnyFailures) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    std::map<std::string, std::string> stored;
    std::mt19937_64 faults(seed);
    const auto put = [&](const std::vector<Item>& items) {
      EXPECT_LE(items.size(), 16);
      Outcomes outcomes;
      for (const Item& item : items) {
        const uint64_t fate = faults() % 6;
        if (fate > 1) stored[item.key] = item.value;
        outcomes.push_back(fate == 0   ? absl::StatusOr<Revision>(absl::AbortedError(""))
                           : fate <= 2 ? absl::StatusOr<Revision>(absl::UnknownError(""))
                                       : Revision{1});
      }
      return outcomes;
    };

    Loader loader(put, {.batch_items = 16, .linger = 1h, .patience = 1h, .pause = 0s});
    std::map<std::string, std::string> expected;
    std::mt19937_64 random(~seed);
    for (int i = 0; i < 100; ++i) {
      const Item item{.key = std::to_string(random() % 20), .value = std::to_string(i)};
      expected[item.key] = item.value;
      ASSERT_TRUE(loader.Add(item).ok());
    }
    ASSERT_TRUE(loader.Finish().ok());
    ASSERT_EQ(stored, expected) << "seed " << seed;
  }
}

TEST(Loader, BatchesAreBoundedInBytes) {
  std::vector<size_t> sizes;
  const auto put = [&](const std::vector<Item>& items) {
    sizes.push_back(items.size());
    return Outcomes(items.size(), Revision{1});
  };
  Loader loader(put, {.batch_bytes = 100, .linger = 1h});
  for (int i = 0; i < 7; ++i) ASSERT_TRUE(loader.Add({.value = std::string(40, 'v')}).ok());
  ASSERT_TRUE(loader.Finish().ok());
  EXPECT_EQ(sizes, (std::vector<size_t>{3, 3, 1}));
  EXPECT_EQ(loader.written(), 7);
}

TEST(Loader, ASlowSourceDoesNotHoldBackWhatItHasGiven) {
  std::promise<std::string> written;
  const auto put = [&](const std::vector<Item>& items) {
    written.set_value(items.at(0).key);
    return Outcomes(1, Revision{1});
  };
  Loader loader(put, {.linger = 1ms});
  ASSERT_TRUE(loader.Add({.key = "a"}).ok());
  EXPECT_EQ(written.get_future().get(), "a");
}

TEST(Loader, GivingUpTellsWhetherAnythingMayBeWritten) {
  const auto ending = [](int successes, const absl::Status& failure) {
    const auto put = [&](const std::vector<Item>&) {
      return successes-- > 0 ? Outcomes(1, Revision{1}) : Outcomes(1, failure);
    };
    Loader loader(put, {.batch_items = 1, .patience = 2ms, .pause = 1ms});
    absl::Status status;
    while (status.ok()) status = loader.Add({.key = "a"});
    EXPECT_EQ(loader.Finish(), status);
    return status;
  };
  EXPECT_EQ(ending(0, absl::AbortedError("not applied: down")), absl::AbortedError("down"));
  EXPECT_EQ(ending(2, absl::AbortedError("not applied: down")), absl::UnknownError("down"));
  EXPECT_EQ(ending(0, absl::UnknownError("outcome unknown: down")), absl::UnknownError("down"));
  EXPECT_EQ(ending(0, absl::InvalidArgumentError("odd")), absl::AbortedError("odd"));
}

}  // namespace
}  // namespace gyre::transfer
