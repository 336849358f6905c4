#include "server/runtime/config.h"

#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "tests/support/temporary_directory.h"

namespace gyre::runtime {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

absl::StatusOr<Config> Parse(std::vector<const char*> flags) {
  flags.insert(flags.begin(), "gyred");
  return ParseConfig(flags);
}

std::string RefusalOf(const std::vector<const char*>& flags) {
  return std::string(MessageOf(Parse(flags).status()));
}

TEST(Config, WithNoFlagsEverythingIsOnLoopback) {
  const Config config = Parse({}).value();
  EXPECT_TRUE(config.node.loopback);
  EXPECT_EQ(config.node.address, "127.0.0.1:7400");
  EXPECT_EQ(config.node.client_address, "127.0.0.1:7400");
  EXPECT_EQ(config.node.link_address, "127.0.0.1:7800");
  EXPECT_EQ(config.redis->address.ToString(), "127.0.0.1:7500");
  EXPECT_EQ(config.node.redis_address, "127.0.0.1:7600");
  EXPECT_EQ(config.http->address.ToString(), "127.0.0.1:7700");
  EXPECT_EQ(config.memory_bytes, kGiB);
}

TEST(Config, OtherDoorsFollowTheGrpcDoorUnlessMovedOrClosed) {
  const Config config = Parse({"--listen", "[::1]:9000", "--redis-listen", "off", "--http-listen",
                               "127.0.0.2", "--seeds", "a, b:1,a:7400"})
                            .value();
  EXPECT_EQ(config.node.link_address, "[::1]:9400");
  EXPECT_FALSE(config.redis.has_value());
  EXPECT_EQ(config.http->address.ToString(), "127.0.0.2:9300");
  EXPECT_THAT(config.node.seeds, ElementsAre("a:7400", "b:1"));
}

TEST(Config, NoDoorOpensOutsideLoopbackWithoutInsecure) {
  for (const char* flag :
       {"--listen", "--redis-listen", "--redis-cluster-listen", "--http-listen", "--peer-listen"}) {
    for (const char* address : {"0.0.0.0:9000", "[::]:9000", "[::ffff:10.0.0.1]:9000"}) {
      EXPECT_THAT(RefusalOf({flag, address}), AllOf(HasSubstr(flag), HasSubstr("--insecure")));
      EXPECT_THAT(RefusalOf({flag, address, "--insecure=false"}), HasSubstr("--insecure"));
      EXPECT_FALSE(Parse({flag, address, "--insecure"}).value().node.loopback);
    }
  }
}

TEST(Config, AWildcardIsNeverAdvertised) {
  const NodeOptions guessed = Parse({"--listen", "0.0.0.0:9000", "--insecure"}).value().node;
  EXPECT_THAT(guessed.address, AllOf(EndsWith(":9000"), Not("0.0.0.0:9000")));
  EXPECT_THAT(guessed.link_address, AllOf(EndsWith(":9400"), Not("0.0.0.0:9400")));

  const NodeOptions told =
      Parse({"--listen", "0.0.0.0:9000", "--insecure", "--advertise", "n1"}).value().node;
  EXPECT_EQ(told.address, "n1:9000");
  EXPECT_EQ(told.client_address, "n1:9000");
  EXPECT_EQ(told.link_address, "n1:9400");
}

TEST(Config, TheRedisClusterPortIsNoMoreOpenThanTheRedisDoorUnlessAsked) {
  const auto advertised = [](const std::vector<const char*>& flags) {
    const Config config = Parse(flags).value();
    EXPECT_EQ(config.redis_cluster.has_value(), !config.node.redis_address.empty());
    return config.node.redis_address;
  };
  EXPECT_EQ(advertised({"--redis-cluster-listen", "off"}), "");
  EXPECT_EQ(advertised({"--redis-listen", "off"}), "");
  EXPECT_EQ(advertised({"--redis-listen", "off", "--redis-cluster-listen", "[::1]"}), "[::1]:7600");
  EXPECT_EQ(advertised({"--listen", "0.0.0.0", "--insecure", "--redis-listen", "127.0.0.1:6379"}),
            "127.0.0.1:7600");
  EXPECT_EQ(advertised({"--listen", "0.0.0.0", "--insecure", "--advertise", "n1"}), "n1:7600");
  EXPECT_EQ(advertised({"--advertise-client", "gate:17401"}), "gate:17601");
  EXPECT_THAT(RefusalOf({"--advertise-client", "gate:65500"}), HasSubstr("65700"));
}

TEST(Config, AFlagWinsOverAVariableAndThatOverTheFile) {
  const TemporaryDirectory directory;
  const std::string file = directory.path() / "gyre.toml";
  std::ofstream(file) << "name = \"file\"\nzone = \"file\"\ndata-dir = \"file\"\n"
                         "auto_join = true\nmemory = \"256MiB\"\nseeds = [\"a:1\", \"b:2\"]\n";
  const absl::Cleanup restore = [] {
    for (const char* variable : {"GYRE_CONFIG", "GYRE_NAME", "GYRE_DATA_DIR"}) ::unsetenv(variable);
  };
  ::setenv("GYRE_CONFIG", file.c_str(), 1);
  ::setenv("GYRE_NAME", "variable", 1);
  ::setenv("GYRE_DATA_DIR", "variable", 1);

  const Config config = Parse({"--name", "flag"}).value();
  EXPECT_EQ(config.node.name, "flag");
  EXPECT_EQ(config.data_directory, "variable");
  EXPECT_EQ(config.node.zone, "file");
  EXPECT_TRUE(config.node.auto_join);
  EXPECT_EQ(config.memory_bytes, 256 * kMiB);
  EXPECT_THAT(config.node.seeds, ElementsAre("a:1", "b:2"));

  std::ofstream(file) << "replica = 5\n";
  EXPECT_THAT(RefusalOf({}), HasSubstr("replica"));
}

TEST(Config, ABadValueIsRefusedUnderItsFlagsName) {
  const std::vector<std::vector<const char*>> cases = {
      {"--lisen", "x"},     {"--listen", "7400"},       {"--listen", "127.0.0.1:0"},
      {"--listen", "::1"},  {"--listen", "[::1"},       {"--listen", "127.0.0.1:65536"},
      {"--listen", "off"},  {"--advertise", "0.0.0.0"}, {"--seeds", "a b"},
      {"--name", ""},       {"--name", "a\x1b[2J"},     {"--zone", "a,b"},
      {"--weight", "0"},    {"--weight", "nan"},        {"--replicas", "0"},
      {"--replicas", "-1"}, {"--vnodes", "1000"},       {"--memory", "1024"},
      {"--memory", "-1"},   {"--memory", "\x1blots"},   {"--data-dir", ""},
  };
  for (const std::vector<const char*>& flags : cases) {
    EXPECT_THAT(RefusalOf(flags), AllOf(HasSubstr(flags[0]), Not(HasSubstr("\x1b")))) << flags[1];
  }
  EXPECT_THAT(RefusalOf({"--listen", "127.0.0.1:65535"}), HasSubstr("--peer-listen"));
  EXPECT_THAT(RefusalOf({"--config", "missing.toml"}), HasSubstr("missing.toml"));
}

}  // namespace
}  // namespace gyre::runtime
