#include <algorithm>
#include <map>
#include <random>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/limits.h"
#include "base/text.h"
#include "membership/phases.h"
#include "membership/planner.h"
#include "proto/operation.h"
#include "proto/outcome.h"
#include "server/redis/session.h"

namespace gyre::redis {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using namespace std::string_literals;

std::string Bulk(std::string_view bytes) {
  return fmt::format("${}\r\n{}\r\n", bytes.size(), bytes);
}

std::string Resp(const std::vector<std::string>& words) {
  std::string bytes = fmt::format("*{}\r\n", words.size());
  for (const std::string& word : words) bytes += Bulk(word);
  return bytes;
}

// A session, and a cluster behind it that answers when and how the test says.
class Conversation final : public Backend {
 public:
  struct Call {
    v1::Request request;
    replication::Done done;
  };

  const Ring* ring() override {
    static const RingPtr kRing = [] {
      v1::Member member;
      member.set_id(1);
      member.set_name("n1");
      member.set_weight(1);
      return FirstRing(ClusterId{1}, PlanFirstLayout({&member, 1}, 1, 64)->layout);
    }();
    return kRing.get();
  }

  void Submit(v1::Request&& request, replication::Done&& done) override {
    for (const v1::Operation& operation : request.operations()) {
      EXPECT_EQ(ring()->RangeOf(KeyOf(operation)), RangeOf(request));
      EXPECT_EQ(IsWrite(operation), IsWrite(request.operations(0)));
    }
    for (const Call& other : calls) EXPECT_NE(RangeOf(other.request), RangeOf(request));
    calls.push_back({std::move(request), std::move(done)});
  }

  // Reads come back short after `most_reads`.
  void Complete(size_t index, int most_reads = 1000) {
    v1::Response response;
    response.set_outcome(v1::Response::DONE);
    for (const v1::Operation& operation : calls[index].request.operations()) {
      if (operation.has_get() && response.results_size() == most_reads) break;
      Apply(operation, *response.add_results());
    }
    Respond(index, std::move(response));
  }

  void Fail(size_t index, v1::Response::Outcome outcome, const std::string& reason) {
    v1::Response response;
    response.set_outcome(outcome);
    response.set_reason(reason);
    Respond(index, std::move(response));
  }

  std::string TakeOutput() {
    std::string taken(session.output().view());
    session.output().Consume(taken.size());
    session.Advance();
    return taken;
  }

  // All that the session says to these bytes, if the cluster answers everything.
  std::string Say(std::string_view bytes) {
    session.Receive(bytes);
    std::string said;
    while (!calls.empty() || !session.output().empty()) {
      if (!calls.empty()) Complete(0);
      said += TakeOutput();
    }
    return said;
  }

  std::vector<int> CallSizes() const {
    std::vector<int> sizes(calls.size());
    std::ranges::transform(calls, sizes.begin(),
                           [](const Call& call) { return call.request.operations_size(); });
    return sizes;
  }

  std::map<std::string, std::string> rows;
  std::vector<Call> calls;
  Session session{*this, [this] { woken_ = true; }};

 private:
  RangeId RangeOf(const v1::Request& request) {
    return ring()->RangeOf(KeyOf(request.operations(0)));
  }

  void Respond(size_t index, v1::Response response) {
    replication::Done done = std::move(calls[index].done);
    calls.erase(calls.begin() + index);
    done(std::move(response));
    EXPECT_TRUE(std::exchange(woken_, false));
    session.Advance();
  }

  void Apply(const v1::Operation& operation, v1::Result& result) {
    const std::string key(KeyOf(operation));
    const bool present = rows.contains(key);
    if (operation.has_put()) {
      if (present && operation.put().condition().if_absent()) {
        return result.set_code(v1::Result::CONDITION_FAILED);
      }
      rows[key] = operation.put().value();
    } else if (operation.has_increment()) {
      const std::optional<int64_t> before = present ? ParseInteger(rows[key]) : 0;
      if (!before.has_value()) return result.set_code(v1::Result::NOT_AN_INTEGER);
      int64_t sum = 0;
      if (__builtin_add_overflow(*before, operation.increment().amount(), &sum)) {
        return result.set_code(v1::Result::WOULD_OVERFLOW);
      }
      rows[key] = std::to_string(sum);
      result.set_number(sum);
    } else if (!present) {
      result.set_code(v1::Result::ABSENT);
    } else if (operation.has_get()) {
      result.set_value(rows[key]);
    } else {
      rows.erase(key);
    }
  }

  bool woken_ = false;
};

TEST(RedisCommands, AnswerAsRedisDoes) {
  const std::vector<std::pair<std::string, std::string>> script = {
      {"PING", "+PONG"},
      {"ping hello", "$5\r\nhello"},
      {"ECHO \"a\\x00\\n\"", "$3\r\na\0\n"s},
      {"ECHO 'it\\'s \\n'", "$7\r\nit's \\n"},
      {"GET {t}a", "$-1"},
      {"SET {t}a ''", "+OK"},
      {"GET {t}a", "$0\r\n"},
      {"SET {t}a x nx", "$-1"},
      {"INCR {t}a", "-ERR value is not an integer or out of range"},
      {"INCR {t}n", ":1"},
      {"INCRBY {t}n 10", ":11"},
      {"DECR {t}n", ":10"},
      {"DECRBY {t}n -5", ":15"},
      {"INCRBY {t}n 9223372036854775807", "-ERR increment or decrement would overflow"},
      {"DECRBY {t}n -9223372036854775808", "-ERR decrement would overflow"},
      {"INCRBY {t}n 01", "-ERR value is not an integer or out of range"},
      {"DEL {t}a {t}n {t}a {t}none", ":2"},
      {"DEL a b", "-CROSSSLOT Keys in request don't hash to the same slot"},
      {"SET a b EX 10", "-ERR SET's option EX is not supported; only NX is"},
      {"SET a b c", "-ERR syntax error"},
      {"GET", "-ERR wrong number of arguments for 'get' command"},
      {"HELLO 3", "-ERR unknown command 'HELLO', with args beginning with: '3' "},
      {"\"a\\r\\nb\"", "-ERR unknown command 'a\\r\\nb', with args beginning with: "},
      {"QUIT", "+OK"},
  };
  Conversation talk;
  for (const auto& [line, reply] : script)
    EXPECT_EQ(talk.Say(line + "\r\n"), reply + "\r\n") << line;
  EXPECT_TRUE(talk.session.finished());
  EXPECT_TRUE(talk.rows.empty());
}

TEST(RedisCommands, NothingInARefusedTransactionIsApplied) {
  Conversation talk;
  const std::string said = talk.Say("MULTI\nSET a 1\nEXEC\nSET b 2\n");
  EXPECT_EQ(std::ranges::count(said, '-'), 3);
  EXPECT_THAT(said, EndsWith("+OK\r\n"));
  EXPECT_THAT(talk.rows, ElementsAre(testing::Pair("b", "2")));
}

TEST(RedisCommands, OnlyWhatWasNotAppliedSaysTryAgain) {
  Conversation talk;
  talk.session.Receive("SET a 1\nSET b 2\n");
  ASSERT_EQ(talk.calls.size(), 2);
  const size_t first = talk.calls[0].request.operations(0).put().key() == "a" ? 0 : 1;
  talk.Fail(first, v1::Response::NOT_APPLIED, "no\r\nquorum");
  talk.Fail(0, v1::Response::UNKNOWN, "no answer");
  EXPECT_EQ(talk.TakeOutput(),
            "-TRYAGAIN not applied: no  quorum\r\n-UNKNOWN outcome unknown: no answer\r\n");
}

TEST(RedisPipelines, RunsOfReadsOrWritesOnOneRangeShareARequest) {
  Conversation talk;
  talk.session.Receive("INCR a\nINCR a\nINCR a\nGET a\nGET a\nDEL a\n");
  for (const int size : {3, 2, 1}) {
    ASSERT_THAT(talk.CallSizes(), ElementsAre(size));
    talk.Complete(0);
  }
  EXPECT_EQ(talk.TakeOutput(), ":1\r\n:2\r\n:3\r\n$1\r\n3\r\n$1\r\n3\r\n:1\r\n");
}

TEST(RedisPipelines, RangesRunTogetherUpToACommandWithoutKeys) {
  Conversation talk;
  talk.session.Receive("INCR a\nINCR b\nPING\nINCR c\n");
  ASSERT_THAT(talk.CallSizes(), ElementsAre(1, 1));
  talk.Complete(0);
  ASSERT_THAT(talk.CallSizes(), ElementsAre(1));
  talk.Complete(0);
  EXPECT_EQ(talk.TakeOutput(), ":1\r\n:1\r\n+PONG\r\n");
  EXPECT_THAT(talk.CallSizes(), ElementsAre(1));
}

TEST(RedisPipelines, AClientThatTakesNoRepliesIsHeldToItsBoundsAndLosesNothing) {
  constexpr int kReads = 60;
  Conversation talk;
  std::string pipeline;
  for (int i = 0; i < kReads; ++i) {
    talk.rows[std::to_string(i)] = std::string(kMiB, static_cast<char>('A' + i));
    pipeline += fmt::format("GET {}\n", i);
  }
  talk.session.Receive(pipeline);
  int answered = 0;
  for (; !talk.calls.empty(); ++answered) talk.Complete(talk.calls.size() - 1);
  EXPECT_LT(answered, kReads / 2);
  EXPECT_LT(talk.session.output().size(), Session::kOutputBytes + 2 * kMiB);

  // It may go on writing for a while, as clients do that read only at the end.
  const std::string blank_lines = std::string(32 * kKiB - 1, ' ') + "\n";
  size_t written = 0;
  for (; talk.session.wants_input(); written += blank_lines.size()) {
    talk.session.Receive(blank_lines);
    ASSERT_LE(written, Session::kBacklogBytes);
  }
  EXPECT_GE(written, Session::kBacklogBytes);

  std::string expected;
  for (int i = 0; i < kReads; ++i) expected += Bulk(talk.rows[std::to_string(i)]);
  EXPECT_TRUE(talk.Say("") == expected);
}

TEST(RedisLimits, AreRefusedBeforeTheBytesArriveAndTheConnectionGoesOn) {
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
      {"*100002\r\n", Bulk("DEL") + many_keys, "100000"},
      {"*6\r\n" + Bulk("ECHO") + Bulk(largest) + Bulk(largest) + Bulk(largest) + Bulk(largest) +
           "$1\r\n",
       "v\r\n", "64 MiB"},
  };
  Conversation talk;
  for (const auto& [head, rest, limit] : cases) {
    EXPECT_THAT(talk.Say(head), AllOf(StartsWith("-ERR "), HasSubstr("limit of " + limit)));
    EXPECT_EQ(talk.Say(rest + "PING\r\n"), "+PONG\r\n");
  }
  EXPECT_TRUE(talk.rows.empty());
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
    Conversation talk;
    EXPECT_THAT(talk.Say("INCR a\r\n" + bytes + "\r\nINCR b\r\n"),
                AllOf(StartsWith(":1\r\n-ERR Protocol error: "), HasSubstr(problem)));
    EXPECT_TRUE(talk.session.finished());
    EXPECT_FALSE(talk.rows.contains("b"));
  }
}

std::string RandomCommand(std::mt19937& random) {
  static const std::vector<std::string> kKeys = {"", "a", "b", "{t}1", "{t}2", "{}", "\0\xff\r\n"s};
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
      "incr \"\\x61\"\n",
      random() % 4 == 0 ? Resp({"ECHO", key}) : "\r\n*0\r\n",
  };
  return choices[random() % choices.size()];
}

// Feeds the bytes in random pieces, while the cluster answers in a random order.
std::string SayHaphazardly(Conversation& talk, std::string_view bytes, std::mt19937& random) {
  const size_t largest_piece = size_t{1} << (random() % 17);
  std::string said;
  while (!talk.session.finished()) {
    if (talk.session.wants_input() && random() % 2 == 0) {
      const std::string_view piece = bytes.substr(0, 1 + random() % largest_piece);
      bytes.remove_prefix(piece.size());
      piece.empty() ? talk.session.EndInput() : talk.session.Receive(piece);
    } else if (!talk.calls.empty()) {
      talk.Complete(random() % talk.calls.size(), 1 + random() % 3);
    }
    if (random() % 4 == 0) said += talk.TakeOutput();
  }
  return said + talk.TakeOutput();
}

TEST(RedisFuzz, AnyBytesInAnyPiecesAreAnsweredAsIfSentOneByOne) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::string bytes;
    const size_t commands = seed % 100 == 0 ? 2 * Session::kMaxCommands : 40;
    for (size_t i = 0; i < commands; ++i) bytes += RandomCommand(random);
    for (unsigned damage = 0; damage < seed % 4; ++damage) {
      const std::string_view telling = "*$\r\n\"'\\ -019x";
      const char byte = random() % 2 == 0 ? telling[random() % telling.size()] : char(random());
      bytes.replace(random() % bytes.size(), random() % 3, random() % 2, byte);
    }

    Conversation patient;
    std::string expected;
    for (const char byte : bytes) expected += patient.Say({&byte, 1});

    Conversation hasty;
    ASSERT_EQ(SayHaphazardly(hasty, bytes, random), expected);
    ASSERT_EQ(hasty.rows, patient.rows);
  }
}

}  // namespace
}  // namespace gyre::redis
