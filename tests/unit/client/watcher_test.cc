#include "keyspace/watcher.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/client/ranges.h"

namespace gyre::keyspace {
namespace {

using testing::HasSubstr;

absl::StatusOr<std::shared_ptr<Watcher>> Watch(Ranges& ranges, const std::string& prefix,
                                               const std::string& bookmark = "") {
  v1::WatchRequest request;
  request.set_prefix(prefix);
  request.set_bookmark(bookmark);
  return Watcher::Start(ranges, request, [] {});
}

std::shared_ptr<Watcher> WatchInPlace(Ranges& ranges, const std::string& prefix) {
  std::shared_ptr<Watcher> watcher = Watch(ranges, prefix).value();
  EXPECT_FALSE(watcher->in_place());
  ranges.Settle();
  EXPECT_TRUE(watcher->in_place());
  return watcher;
}

TEST(Watcher, EveryChangeComesOnceAndInOrderThroughRefusalsAndResumptions) {
  for (uint64_t seed = 1; seed <= 50; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Ranges ranges(32, seed);
    ranges.Put("in:0", "from before the watch");
    std::shared_ptr<Watcher> watcher = WatchInPlace(ranges, "in:");
    std::map<std::string, std::string> written;
    std::map<std::string, std::string> seen;
    const auto take = [&] {
      for (const v1::Item& change : watcher->Take())
        seen[change.key()] += change.deleted() ? "-" : change.value();
    };

    ranges.percent_refused = 20;
    for (int i = 0; i < 1000; ++i) {
      const std::string key = "in:" + std::to_string(ranges.random() % 20);
      const uint64_t dice = ranges.random() % 100;
      if (dice < 20) {
        ranges.Put(key, std::to_string(i) + ",");
        written[key] += std::to_string(i) + ",";
      } else if (dice < 25) {
        ranges.Delete(key);
        written[key] += "-";
      } else if (dice < 30) {
        ranges.Put("out" + key, "");
      } else if (dice < 35) {
        take();
      } else if (dice < 40) {
        watcher->Tick();
      } else if (dice < 41) {
        watcher = Watch(ranges, "in:", watcher->Bookmark()).value();
      } else {
        ranges.Step();
      }
    }
    ranges.percent_refused = 0;
    watcher->Tick();
    ranges.Settle();
    take();
    ASSERT_EQ(seen, written);
  }
}

TEST(Watcher, ARangeThatRefusesIsAskedOncePerTickUntilItServes) {
  Ranges ranges(4);
  ranges.percent_refused = 100;
  v1::WatchRequest request;
  request.set_key("cart");
  int wakes = 0;
  const auto watcher = Watcher::Start(ranges, request, [&] { ++wakes; }).value();
  for (size_t ticks = 0; ticks < 5; ++ticks) {
    ranges.Settle();
    EXPECT_EQ(ranges.requests, ticks + 1);
    watcher->Tick();
  }
  EXPECT_THAT(watcher->trouble().ToString(), HasSubstr("no quorum"));
  EXPECT_EQ(wakes, 0);

  ranges.percent_refused = 0;
  ranges.Settle();
  EXPECT_EQ(wakes, 1);
  ranges.Put("cart", "pears");
  ranges.Settle();
  EXPECT_EQ(wakes, 2);
  EXPECT_EQ(watcher->Take().size(), 1);
}

TEST(Watcher, AConsumerThatFallsBehindStopsThePollsAndMissesNothing) {
  constexpr int kChanges = 100;
  Ranges ranges(4);
  const std::shared_ptr<Watcher> watcher = WatchInPlace(ranges, "");
  for (int i = 0; i < kChanges; ++i) {
    ranges.Put(std::to_string(i), std::string(kMiB, 'v'));
    ranges.Settle();
  }
  EXPECT_LT(ranges.bytes_answered, 24 * kMiB);

  int taken = 0;
  while (const int more = watcher->Take().size()) {
    EXPECT_LE(more, 3);
    taken += more;
    ranges.Settle();
  }
  EXPECT_EQ(taken, kChanges);
}

TEST(Watcher, ABookmarkDoesNotCoverAPageThatWasTakenInPart) {
  Ranges ranges(4);
  const std::shared_ptr<Watcher> watcher = WatchInPlace(ranges, "{a}");
  for (const char* key : {"{a}1", "{a}2"}) ranges.Put(key, std::string(2 * kMiB, 'v'));
  ranges.Settle();
  ASSERT_EQ(watcher->Take().size(), 1);

  const std::shared_ptr<Watcher> resumed = Watch(ranges, "{a}", watcher->Bookmark()).value();
  ranges.Settle();
  EXPECT_EQ(resumed->Take().at(0).key(), "{a}1");
  EXPECT_EQ(resumed->Take().at(0).key(), "{a}2");
}

TEST(Watcher, ABookmarkThatIsWrongOrTooOldIsRefused) {
  Ranges ranges(4);
  const std::string bookmark = WatchInPlace(ranges, "")->Bookmark();
  Ranges other(4, 1, ClusterId{8});
  const auto refused = [](const char* why) {
    return testing::AllOf(HasSubstr("INVALID_ARGUMENT"), HasSubstr(why));
  };
  EXPECT_THAT(Watch(other, "", bookmark).status().ToString(), refused("another cluster"));
  EXPECT_THAT(Watch(ranges, "", "bookmark").status().ToString(), refused("malformed"));
  EXPECT_THAT(Watch(ranges, "{a}", bookmark).status().ToString(), refused("other keys"));

  ranges.Put("key", "value");
  ranges.Forget();
  const std::shared_ptr<Watcher> late = Watch(ranges, "", bookmark).value();
  ranges.Settle();
  EXPECT_TRUE(absl::IsOutOfRange(late->status()));
}

}  // namespace
}  // namespace gyre::keyspace
