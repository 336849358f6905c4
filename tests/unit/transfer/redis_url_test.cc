#include "client/transfer/redis_url.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace gyre::transfer {
namespace {

std::string Parts(std::string_view text) {
  const absl::StatusOr<RedisUrl> url = ParseRedisUrl(text);
  if (!url.ok()) return url.status().ToString();
  return fmt::format("{}|{}|{}|{}", url->user, url->password.value_or("none"), url->Address(),
                     url->database);
}

TEST(RedisUrl, EveryPartIsOptionalButTheHost) {
  EXPECT_EQ(Parts("redis://cache"), "|none|cache:6379|0");
  EXPECT_EQ(Parts("REDIS://cache:7000/"), "|none|cache:7000|0");
  EXPECT_EQ(Parts("redis://:p%40ss%zz%4@[::1]/3"), "|p@ss%zz%4|[::1]:6379|3");
  EXPECT_EQ(Parts("redis://ada:a/b:c@d@[::1]:7000/15"), "ada|a/b:c@d|[::1]:7000|15");
  EXPECT_EQ(Parts("redis://ada@cache"), "ada|none|cache:6379|0");
  EXPECT_FALSE(IsUrl("./odd://name.csv"));
}

TEST(RedisUrl, ARefusalNeverQuotesThePassword) {
  for (const char* text :
       {"redis://:secret@", "redis://:secret@cache:0", "redis://ada:secret", "redis://::1",
        "redis://:secret@cache/one", "redis://cache?password=secret", "rediss://:secret@cache"}) {
    EXPECT_TRUE(IsUrl(text));
    EXPECT_THAT(Parts(text), testing::AllOf(testing::StartsWith("INVALID_ARGUMENT"),
                                            testing::Not(testing::HasSubstr("secret"))));
  }
}

}  // namespace
}  // namespace gyre::transfer
