// Bytes in and bytes out: the protocol, pipelines and the bounds on a connection.

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/limits.h"
#include "tests/unit/server/redis_conversation.h"

namespace gyre::redis {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using namespace std::string_literals;

class RedisSession : public testing::Test, protected Lone {};

TEST_F(RedisSession, OnlyWhatWasNotAppliedSaysTryAgain) {
  talk.session().Receive("SET a 1\nSET b 2\n");
  ASSERT_EQ(talk.pending.size(), 2);
  const size_t first = talk.pending[0].request.operations(0).put().key() == "a" ? 0 : 1;
  talk.Fail(first, v1::Response::NOT_APPLIED, "no\r\nquorum");
  talk.Fail(0, v1::Response::UNKNOWN, "no answer");
  EXPECT_EQ(talk.TakeOutput(),
            "-TRYAGAIN not applied: no  quorum\r\n-UNKNOWN outcome unknown: no answer\r\n");
}

TEST_F(RedisSession, RunsOfReadsOrWritesOnOneRangeShareARequest) {
  talk.session().Receive("INCR a\nINCR a\nINCR a\nGET a\nGET a\nDEL a\n");
  for (const int size : {3, 2, 1}) {
    ASSERT_THAT(talk.RequestSizes(), ElementsAre(size));
    talk.Complete(0);
  }
  EXPECT_EQ(talk.TakeOutput(), ":1\r\n:2\r\n:3\r\n$1\r\n3\r\n$1\r\n3\r\n:1\r\n");
}

TEST_F(RedisSession, RangesRunTogetherUpToACommandWithoutKeys) {
  talk.session().Receive("INCR a\nINCR b\nPING\nINCR c\n");
  ASSERT_THAT(talk.RequestSizes(), ElementsAre(1, 1));
  talk.Complete(0);
  ASSERT_THAT(talk.RequestSizes(), ElementsAre(1));
  talk.Complete(0);
  EXPECT_EQ(talk.TakeOutput(), ":1\r\n:1\r\n+PONG\r\n");
  EXPECT_THAT(talk.RequestSizes(), ElementsAre(1));
}

TEST_F(RedisSession, AClientThatTakesNoRepliesIsHeldToItsBoundsAndLosesNothing) {
  constexpr int kReads = 60;
  std::string pipeline;
  std::string expected;
  for (int i = 0; i < kReads; ++i) {
    const std::string value(kMiB, static_cast<char>('A' + i));
    ASSERT_EQ(talk.Say(Resp({"SET", std::to_string(i), value})), "+OK\r\n");
    expected += Bulk(value);
    pipeline += fmt::format("GET {}\n", i);
  }
  talk.session().Receive(pipeline);
  int answered = 0;
  for (; !talk.pending.empty(); ++answered) talk.Complete(talk.pending.size() - 1);
  EXPECT_LT(answered, kReads / 2);
  EXPECT_LT(talk.session().output().size(), Pipeline::kOutputBytes + 2 * kMiB);

  // It may go on writing for a while, as clients do that read only at the end.
  const std::string blank_lines = std::string(32 * kKiB - 1, ' ') + "\n";
  size_t written = 0;
  for (; talk.session().wants_input(); written += blank_lines.size()) {
    talk.session().Receive(blank_lines);
    ASSERT_LE(written, Session::kBacklogBytes);
  }
  EXPECT_GE(written, Session::kBacklogBytes);

  EXPECT_TRUE(talk.Say("") == expected);
}

TEST_F(RedisSession, FewWritesThatReturnValuesRunAhead) {
  std::string pipeline;
  for (int i = 0; i < 100; ++i) pipeline += fmt::format("GETDEL {}\n", i);
  talk.session().Receive(pipeline);
  while (talk.pending.size() > 1) talk.Complete(1);
  EXPECT_LE(talk.requests, Pipeline::kMaxFetchingWrites);
  EXPECT_EQ(Leaves(talk.Say("")), Words(100, "-1"));
}

TEST_F(RedisSession, WritesThatARequestStoppedBeforeAreSentAgain) {
  ASSERT_EQ(talk(fmt::format("SETRANGE log {} x", 3 * kMiB - 1)), fmt::format(":{}", 3 * kMiB));
  talk.requests = 0;
  EXPECT_EQ(talk("APPEND log a\nAPPEND log b\nAPPEND log c\nAPPEND log d"),
            ":3145729 :3145730 :3145731 :3145732");
  EXPECT_GT(talk.requests, 1);
  EXPECT_EQ(talk("GETRANGE log -5 -1"), "$5 xabcd");
}

TEST_F(RedisSession, EachReplyInAPipelineHasTheProtocolOfItsTurn) {
  EXPECT_THAT(talk("GET a\nGET b\nHELLO 3\nGET a\nGET b\nRESET\nGET a"),
              AllOf(StartsWith("$-1 $-1 %7 "), testing::EndsWith(" _ _ +RESET $-1")));
}

TEST_F(RedisSession, ANodeInNoClusterAnswersForNoData) {
  talk.in_cluster = false;
  for (const char* line : {"GET a", "MGET a b", "SCAN 0", "KEYS *", "DBSIZE", "FLUSHALL", "WATCH a",
                           "WAIT 0 0", "CLUSTER SLOTS"}) {
    EXPECT_THAT(talk(line), StartsWith("-TRYAGAIN not applied: this node is not in a")) << line;
  }
  EXPECT_THAT(talk("UNWATCH\nMULTI\nGET a\nEXEC"), StartsWith("+OK +OK +QUEUED -TRYAGAIN"));
}

TEST_F(RedisSession, LimitsAreRefusedBeforeTheBytesArriveAndTheConnectionGoesOn) {
  struct Case {
    std::string head;
    std::string rest;
    std::string limit;
  };
  const std::string largest(kMaxValueBytes, 'v');
  std::string many_keys;
  for (size_t i = 0; i <= kMaxRequestKeys; ++i) many_keys += Bulk("k");
  const std::vector<Case> cases = {
      {"*2\r\n$3\r\nGET\r\n$65537\r\n", std::string(65537, 'k') + "\r\n", "64 KiB"},
      {"*4\r\n$3\r\nSET\r\n$1\r\nk\r\n$16777217\r\n", largest + "v\r\n" + Bulk("NX"), "16 MiB"},
      {"*5\r\n" + Bulk("MSET") + Bulk("k") + Bulk("v") + "$65537\r\n",
       std::string(65537, 'k') + "\r\n" + Bulk("v"), "64 KiB"},
      {"*100002\r\n" + Bulk("DEL") + "$1\r\n", many_keys.substr(4), "100000"},
      {"*200003\r\n", Bulk("MSET") + many_keys + many_keys, "100000"},
      {"*6\r\n" + Bulk("ECHO") + Bulk(largest) + Bulk(largest) + Bulk(largest) + Bulk(largest) +
           "$1\r\n",
       "v\r\n", "64 MiB"},
  };
  for (const auto& [head, rest, limit] : cases) {
    EXPECT_THAT(talk.Say(head), AllOf(StartsWith("-ERR "), HasSubstr("limit of " + limit)));
    EXPECT_EQ(talk.Say(rest + "PING\r\n"), "+PONG\r\n");
  }
  EXPECT_EQ(talk("DBSIZE"), ":0");
  EXPECT_EQ(talk.Say(Resp({"SET", std::string(kMaxKeyBytes, 'k'), largest})), "+OK\r\n");
}

TEST(RedisProtocol, WhatCannotBeUnderstoodEndsTheConnectionAfterTheAnswersOwed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"*x\r\n", "invalid multibulk length"},   {"*1\r\n:1\r\n", "expected '$', got ':'"},
      {"*1\r\n$-1\r\n", "invalid bulk length"}, {"*1\r\n$9999999999\r\n", "limit of 16 MiB"},
      {"*1\r\n$1\r\nab\r\n", "invalid CRLF"},   {"GET \"a\r\n", "unbalanced quotes"},
      {"GET 'a'b\r\n", "unbalanced quotes"},    {std::string(65537, 'a'), "too big inline request"},
      {"POST / HTTP/1.1\r\n", "not HTTP"},      {"GET /metrics HTTP/1.1\r\n", "not HTTP"},
  };
  for (const auto& [bytes, problem] : cases) {
    Lone node;
    Conversation& talk = node.talk;
    EXPECT_THAT(talk.Say("INCR a\r\n" + bytes + "\r\nINCR b\r\n"),
                AllOf(StartsWith(":1\r\n-ERR Protocol error: "), HasSubstr(problem)));
    EXPECT_TRUE(talk.session().finished());
    EXPECT_EQ(Conversation(node.core, node.shared)("EXISTS b"), ":0");
  }
}

const Words kKeys = {"", "a", "b", "{t}1", "{t}2", "{}", "\0\xff\r\n"s};

std::string RandomCommand(std::mt19937& random) {
  const std::string& key = kKeys[random() % kKeys.size()];
  const std::string number = std::to_string(random() % 100);
  const std::vector<std::string> choices = {
      Resp({"GET", key}),
      Resp({"GET", key}),
      Resp({"GET", key}),
      Resp({"SET", key, number}),
      Resp({"set", key, "\r\n$", "NX"}),
      Resp({"INCRBY", key, number}),
      Resp({"DEL", key}),
      Resp({"DEL", "{t}1", key}),
      Resp({"GETSET", key, number}),
      Resp({"HINCRBY", key, "f", number}),
      Resp({"MGET", "a", key}),
      random() % 4 == 0 ? "MULTI\n" + Resp({"APPEND", key, number}) + "EXEC\n" : "TYPE b\n",
      "incr \"\\x61\"\n",
      random() % 4 == 0 ? Resp({"ECHO", key}) : "\r\n*0\r\n",
  };
  return choices[random() % choices.size()];
}

// Feeds the bytes in random pieces, while the cluster answers in a random order.
std::string SayHaphazardly(Conversation& talk, std::string_view bytes, std::mt19937& random) {
  const size_t largest_piece = size_t{1} << (random() % 17);
  std::string said;
  while (!talk.session().finished()) {
    if (talk.session().wants_input() && random() % 2 == 0) {
      const std::string_view piece = bytes.substr(0, 1 + random() % largest_piece);
      bytes.remove_prefix(piece.size());
      piece.empty() ? talk.session().EndInput() : talk.session().Receive(piece);
    } else if (!talk.pending.empty()) {
      talk.Complete(random() % talk.pending.size(), 1 + random() % 3);
    }
    if (random() % 4 == 0) said += talk.TakeOutput();
  }
  return said + talk.TakeOutput();
}

std::string ContentsOf(Lone& node) {
  std::string commands;
  for (const std::string& key : kKeys) commands += Resp({"GET", key}) + Resp({"HGETALL", key});
  return Conversation(node.core, node.shared).Say(commands);
}

TEST(RedisFuzz, AnyBytesInAnyPiecesAreAnsweredAsIfSentOneByOne) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::string bytes;
    const size_t commands = seed % 100 == 0 ? 2 * Pipeline::kMaxCommands : 40;
    for (size_t i = 0; i < commands; ++i) bytes += RandomCommand(random);
    for (unsigned damage = 0; damage < seed % 4; ++damage) {
      const std::string_view telling = "*$\r\n\"'\\ -019x";
      const char byte = random() % 2 == 0 ? telling[random() % telling.size()] : char(random());
      bytes.replace(random() % bytes.size(), random() % 3, random() % 2, byte);
    }

    Lone patient;
    std::string expected;
    for (const char byte : bytes) expected += patient.talk.Say({&byte, 1});

    Lone hasty;
    ASSERT_EQ(SayHaphazardly(hasty.talk, bytes, random), expected);
    ASSERT_EQ(ContentsOf(hasty), ContentsOf(patient));
  }
}

}  // namespace
}  // namespace gyre::redis
