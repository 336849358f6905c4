#include "keyspace/scanner.h"

#include <gtest/gtest.h>

#include "base/check.h"
#include "tests/unit/client/ranges.h"

namespace gyre::keyspace {
namespace {

std::shared_ptr<Scanner> NewScanner(Ranges& ranges, const v1::ScanRequest& request = {}) {
  return std::make_shared<Scanner>(ranges, request, 0ms);
}

absl::StatusOr<Items> Next(Ranges& ranges, Scanner& scanner) {
  std::optional<absl::StatusOr<Items>> page;
  scanner.Next([&](absl::StatusOr<Items> got) { page = std::move(got); });
  while (!page) GYRE_CHECK(ranges.Step());
  return *std::move(page);
}

std::string RandomKey(std::mt19937_64& random) {
  constexpr std::string_view kBytes("ab\0\xff{}", 6);
  std::string key(random() % 7, ' ');
  for (char& byte : key) byte = kBytes[random() % kBytes.size()];
  return key;
}

TEST(Scanner, GivesExactlyTheKeysAskedForThroughRefusalsAndShortPages) {
  int errors = 0;
  size_t seen = 0;
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Ranges ranges(seed % 2 == 0 ? 4 : 64, seed);
    ranges.percent_refused = 10;
    ranges.percent_cut_short = 50;
    std::mt19937_64& random = ranges.random;
    std::map<std::string, std::string> all;
    for (int i = 0; i < 300; ++i) {
      const std::string key = RandomKey(random);
      ranges.Put(key, all[key] = std::string(random() % 50 == 0 ? 600 * kKiB : random() % 9, 'v'));
    }

    v1::ScanRequest request;
    request.set_prefix(RandomKey(random).substr(0, random() % 3));
    if (random() % 2 == 0) request.set_after(RandomKey(random));
    if (random() % 2 == 0) request.set_limit(random() % 100);
    request.set_keys_only(random() % 4 == 0);
    std::vector<std::pair<std::string, size_t>> wanted;
    for (const auto& [key, value] : all) {
      if (!key.starts_with(request.prefix()) || (request.has_after() && key <= request.after()))
        continue;
      if (request.limit() != 0 && wanted.size() == request.limit()) break;
      wanted.emplace_back(key, request.keys_only() ? 0 : value.size());
    }

    std::vector<std::pair<std::string, size_t>> got;
    const std::shared_ptr<Scanner> scanner = NewScanner(ranges, request);
    for (;;) {
      const absl::StatusOr<Items> page = Next(ranges, *scanner);
      errors += !page.ok();
      if (!page.ok()) continue;
      if (page->empty()) break;
      for (const v1::Item& item : *page) got.emplace_back(item.key(), item.value().size());
    }
    ASSERT_EQ(got, wanted);
    seen += got.size();
  }
  EXPECT_GT(errors, 100);
  EXPECT_GT(seen, 2000);
}

TEST(Scanner, TheFirstPageTakesOneSmallRoundAndLaterRoundsGrow) {
  constexpr int kKeys = 60'000;
  Ranges ranges(1024);
  for (int i = 0; i < kKeys; ++i) ranges.Put(std::to_string(i), "value");
  const std::shared_ptr<Scanner> scanner = NewScanner(ranges);
  int keys = Next(ranges, *scanner)->size();
  EXPECT_GE(keys, 100);
  EXPECT_LT(ranges.bytes_answered, 128 * kKiB);

  while (const int more = Next(ranges, *scanner)->size()) keys += more;
  EXPECT_EQ(keys, kKeys);
  EXPECT_LE(ranges.requests, 4 * 1024);
}

TEST(Scanner, LargeValuesAreFetchedOnlyAsTheyAreGivenAndKeysGoneByThenAreSkipped) {
  Ranges ranges(64);
  for (int i = 10; i < 50; ++i) ranges.Put(std::to_string(i), std::string(kMiB, 'v'));
  v1::ScanRequest request;
  request.set_limit(5);
  const std::shared_ptr<Scanner> scanner = NewScanner(ranges, request);
  ASSERT_EQ(Next(ranges, *scanner)->size(), 2);
  ranges.Settle();
  EXPECT_LT(ranges.bytes_answered, 3 * kMiB);

  for (const char* key : {"12", "13", "15"}) ranges.Delete(key);
  ranges.Put("130", "a longer key is not the one that went");
  ranges.Put("14", std::string(5 * kMiB, 'w'));
  std::map<std::string, size_t> rest;
  for (Items page; !(page = Next(ranges, *scanner).value()).empty();) {
    for (const v1::Item& item : page) rest[item.key()] = item.value().size();
  }
  EXPECT_EQ(rest, (std::map<std::string, size_t>{{"14", 5 * kMiB}, {"16", kMiB}, {"17", kMiB}}));
}

TEST(Scanner, OneThatIsDroppedNeitherRepliesNorAsksAgain) {
  Ranges ranges(16);
  ranges.Put("key", "value");
  NewScanner(ranges)->Next([](const absl::StatusOr<Items>&) { ADD_FAILURE(); });
  ranges.Settle();
  EXPECT_EQ(ranges.requests, 16);
}

}  // namespace
}  // namespace gyre::keyspace
