// What commands answer. tests/clients compares many more replies with a real server's.

#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/limits.h"
#include "proto/operation.h"
#include "server/redis/table.h"
#include "tests/unit/server/redis_conversation.h"

namespace gyre::redis {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using namespace std::string_literals;

constexpr const char* kWrongType =
    "-WRONGTYPE Operation against a key holding the wrong kind of value";
constexpr const char* kCrossSlot = "-CROSSSLOT Keys in request don't hash to the same slot";

class RedisCommands : public testing::Test, protected Lone {
 protected:
  void Expect(const std::vector<std::pair<std::string, std::string>>& script) {
    for (const auto& [line, reply] : script) EXPECT_EQ(talk(line), reply) << line;
  }

  Conversation other_{core, shared};
};

TEST_F(RedisCommands, OnStrings) {
  Expect({
      {"GET a", "$-1"},
      {"SET a ''", "+OK"},
      {"GET a", "$0 "},
      {"SET a x nx", "$-1"},
      {"SET a pear XX GET", "$0 "},
      {"SET a b NX XX", "-ERR syntax error"},
      {"SET a b EX 1 KEEPTTL", "-ERR syntax error"},
      {"SET a b EX 0", "-ERR invalid expire time in 'set' command"},
      {"APPEND a s", ":5"},
      {"SETRANGE a 0 b", ":5"},
      {"GETRANGE a 0 -2", "$4 bear"},
      {"INCR a", "-ERR value is not an integer or out of range"},
      {"GETEX a EX 0", "-ERR invalid expire time in 'getex' command"},
      {"GETDEL a", "$5 bears"},
      {"GETEX a EX 0", "$-1"},
      {"DECRBY n -15", ":15"},
      {"INCRBY n 9223372036854775807", "-ERR increment or decrement would overflow"},
      {"DECRBY n -9223372036854775808", "-ERR decrement would overflow"},
      {"INCRBYFLOAT n 0.5", "$4 15.5"},
      {"MSETNX {n}1 a {n}1 b", ":1"},
      {"MSETNX {n}2 a n b", ":0"},
      {"HSET h f v", ":1"},
      {"MGET {n}1 h {n}2 n", "*4 $1 b $-1 $-1 $4 15.5"},
      {"STRLEN h", kWrongType},
  });
}

TEST_F(RedisCommands, OnHashes) {
  Expect({
      {"HMGET h a b", "*2 $-1 $-1"},
      {"HSET h b 1 a x b 2", ":2"},
      {"HSET h a 1 b", "-ERR wrong number of arguments for 'hset' command"},
      {"HGETALL h", "*4 $1 b $1 2 $1 a $1 x"},
      {"HSCAN h 0 MATCH a*", "*2 $1 0 *2 $1 a $1 x"},
      {"HINCRBY h a 1", "-ERR hash value is not an integer"},
      {"HINCRBYFLOAT h a 1", "-ERR hash value is not a float"},
      {"HINCRBYFLOAT h b x", "-ERR value is not a valid float"},
      {"HRANDFIELD h 5", "*2 $1 b $1 a"},
      {"HDEL h a c", ":1"},
      {"HRANDFIELD h -2 WITHVALUES", "*4 $1 b $1 2 $1 b $1 2"},
      {"HRANDFIELD none -1000000000", "*0"},
      {"GET h", kWrongType},
  });
  EXPECT_THAT(talk("HRANDFIELD h -1000000000"), HasSubstr("100000 fields"));
  ASSERT_THAT(talk("HELLO 3"), StartsWith("%7"));
  Expect({{"HGETALL h", "%1 $1 b $1 2"}, {"HRANDFIELD h 1 WITHVALUES", "*1 *2 $1 b $1 2"}});
}

TEST_F(RedisCommands, OnDeadlines) {
  Expect({
      {"SET a 1 PX 1500", "+OK"},
      {"TTL a", ":2"},
      {"PEXPIRETIME a", ":2000000001500"},
      {"EXPIRE a 1 GT", ":0"},
      {"EXPIRE a 9223372036854775", "-ERR invalid expire time in 'expire' command"},
      {"RENAME a {a}b", "+OK"},
      {"RENAME a {a}b", "-ERR no such key"},
      {"COPY {a}b a", ":1"},
      {"PERSIST a", ":1"},
  });
  core.clock += 1500ms;
  Expect({{"TTL a", ":-1"}, {"TTL {a}b", ":-2"}, {"EXPIREAT a 0", ":1"}, {"DBSIZE", ":0"}});
}

TEST_F(RedisCommands, ThatWriteSeveralRangesAreRefusedWhole) {
  Expect({
      {"SET a 1", "+OK"},
      {"MSET a 2 b 2", kCrossSlot},
      {"DEL a b", kCrossSlot},
      {"RENAME a b", kCrossSlot},
      {"MULTI\nDEL a\nGET b\nEXEC", "+OK +QUEUED +QUEUED "s + kCrossSlot},
      {"WATCH b\nMULTI\nDEL a\nEXEC", "+OK +OK +QUEUED "s + kCrossSlot},
      {"EXISTS a b a", ":2"},
      {"DEL a {a}b a", ":1"},
  });
}

TEST_F(RedisCommands, ThatReadSeveralRangesFailIfOneDoes) {
  talk.session().Receive("EXISTS a b\n");
  talk.Complete(0);
  talk.Fail(0, v1::Response::NOT_APPLIED, "no quorum");
  EXPECT_EQ(talk.TakeOutput(), "-TRYAGAIN not applied: no quorum\r\n");
}

TEST_F(RedisCommands, ThatAreNoneOfOursSayWhy) {
  Expect({
      {"GET", "-ERR wrong number of arguments for 'get' command"},
      {"client", "-ERR wrong number of arguments for 'client' command"},
      {"CLIENT ID 1", "-ERR wrong number of arguments for 'client|id' command"},
      {"client frob", "-ERR unknown subcommand 'frob'. Try CLIENT HELP."},
      {"client|id", "-ERR unknown command 'client|id', with args beginning with: "},
      {"\"a\\r\\nb\" c", "-ERR unknown command 'a\\r\\nb', with args beginning with: 'c' "},
      {"LPUSH l x", "-ERR 'lpush' is not supported: Gyre has strings and hashes, and no lists"},
  });
}

TEST_F(RedisCommands, OnTheConnection) {
  Expect({
      {"ECHO \"a\\x00\\n\"", "$3 a\0\n"s},
      {"ECHO 'it\\'s \\n'", "$7 it's \\n"},
      {"HELLO 3 SETNAME 'a b'",
       "-ERR Client names cannot contain spaces, newlines or special characters."},
      {"CLIENT GETNAME", "$-1"},
      {"CLIENT SETNAME shop", "+OK"},
      {"CONFIG GET SAV? save", "*2 $4 save $0 "},
      {"COMMAND GETKEYS MSET a 1 b 2", "*2 $1 a $1 b"},
      {"COMMAND GETKEYS MEMORY USAGE k", "*1 $1 k"},
      {"WAIT 2 0", ":0"},
  });
  EXPECT_THAT(other_("CLIENT LIST"), AllOf(HasSubstr("id=1 name=shop "), HasSubstr("id=2 name= ")));
  EXPECT_THAT(other_("INFO clients"),
              AllOf(HasSubstr("connected_clients:2 "), Not(HasSubstr("role"))));
  EXPECT_EQ(talk("QUIT\nSET a 1"), "+OK");
  EXPECT_TRUE(talk.session().finished());
}

TEST_F(RedisCommands, InATransactionAreOneRequestAndFailAlone) {
  EXPECT_THAT(talk("MULTI\nSET a x\nINCR a\nPING\nSET a b c\nMSETNX a 1\nGET a\nEXEC"),
              EndsWith("+QUEUED *6 +OK -ERR value is not an integer or out of range +PONG "
                       "-ERR syntax error :0 $1 x"));
  EXPECT_EQ(talk.requests, 1);
  Expect({{"MULTI\nEXEC", "+OK *0"}, {"MULTI\nDEL a\nDISCARD\nGET a", "+OK +QUEUED +OK $1 x"}});
}

TEST_F(RedisCommands, ThatCannotBeQueuedAbortTheirTransaction) {
  const std::string large = Resp({"SET", "a", std::string(kMaxValueBytes, 'v')});
  for (const std::string& refused :
       {"FROB\n"s, "GET\n"s, "FLUSHALL\n"s, Resp({"GET", std::string(kMaxKeyBytes + 1, 'k')}),
        fmt::format("{0}{0}{0}{0}", large)}) {
    EXPECT_THAT(talk.Say(fmt::format("MULTI\nSET a 1\n{}SET a 2\nEXEC\nEXISTS a\n", refused)),
                EndsWith("-EXECABORT Transaction discarded because of previous errors.\r\n:0\r\n"));
  }
}

TEST_F(RedisCommands, AfterWatchApplyOnlyIfTheKeyIsUnchanged) {
  const auto exec_after = [&](std::string_view meddling) {
    EXPECT_EQ(talk("WATCH a"), "+OK");
    other_(meddling);
    return talk("WATCH a\nMULTI\nSET a 1 PX 10\nEXEC").substr("+OK +OK +QUEUED "s.size());
  };
  EXPECT_EQ(exec_after("SET a 1\nDEL a"), "*-1");
  EXPECT_EQ(exec_after("SET {a}b 1"), "*1 +OK");
  EXPECT_EQ(exec_after("GET a"), "*1 +OK");
  EXPECT_EQ(exec_after("FLUSHALL"), "*-1");

  ASSERT_EQ(talk("SET a 1 PX 10\nWATCH a"), "+OK +OK");
  core.clock += 10ms;
  EXPECT_EQ(talk("MULTI\nEXEC"), "+OK *-1");
}

TEST_F(RedisCommands, AfterAWatchThatFailedAreNotApplied) {
  talk.session().Receive("WATCH a\nMULTI\nSET a 1\nEXEC\n");
  talk.Fail(0, v1::Response::NOT_APPLIED, "no quorum");
  EXPECT_EQ(talk("EXISTS a"), "-TRYAGAIN not applied: no quorum +OK +QUEUED *-1 :0");
}

// With distinct words for arguments, the keys that a row declares are those that it works on.
TEST(RedisTable, DeclaresTheKeysThatEachOperationTouches) {
  for (const Row& row : Rows()) {
    const Command& command = *row.command;
    if (command.handler.parse == nullptr) continue;
    Args args = {std::string(command.name)};
    const size_t count =
        command.arity.least + (row.is_subcommand() ? 1 : 0) + (command.keys.last < 0 ? 2 : 0);
    std::set<std::string> declared;
    for (size_t index = 1; index <= count; ++index) {
      args.push_back(std::to_string(index));
      if (command.keys.Include(index)) declared.insert(args.back());
    }
    EXPECT_EQ(command.keys.CountAmong(args.size()), declared.size()) << command.name;

    v1::Operation operation;
    ASSERT_TRUE(command.handler.parse(args, operation).ok()) << command.name;
    std::set<std::string> touched;
    ForEachKey(operation, [&](std::string_view key) { touched.emplace(key); });
    EXPECT_EQ(touched, declared) << command.name;
    EXPECT_TRUE(command.access == Access::kWrite || !IsWrite(operation)) << command.name;
  }
}

std::string TableForTheManual() {
  std::string table = "| Command | What it does |\n|---|---|\n";
  for (const Row& row : Rows()) {
    const Command& command = *row.command;
    if (command.usage == "subcommand" || command.name.ends_with("|help")) continue;
    const std::string name =
        absl::StrReplaceAll(absl::AsciiStrToUpper(ToAbsl(command.name)), {{"|", " "}});
    const std::string usage = absl::StrReplaceAll(ToAbsl(command.usage), {{"|", "\\|"}});
    table +=
        fmt::format("| `{}{}{}` | {} |\n", name, usage.empty() ? "" : " ", usage, command.summary);
  }
  return table;
}

TEST(RedisTable, IsTheOneInTheManual) {
  const std::string path = GYRE_DOCS "/redis.md";
  std::string manual = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  const size_t start = manual.find("| Command | What it does |");
  ASSERT_NE(start, std::string::npos);
  const size_t size = manual.find("\n\n", start) + 1 - start;
  if (std::getenv("GYRE_UPDATE_MANUAL") != nullptr) {
    std::ofstream(path) << manual.replace(start, size, TableForTheManual());
    GTEST_SKIP() << "Rewrote " << path;
  }
  EXPECT_EQ(manual.substr(start, size), TableForTheManual())
      << "To rewrite the manual's table, run this test with GYRE_UPDATE_MANUAL=1.";
}

}  // namespace
}  // namespace gyre::redis
