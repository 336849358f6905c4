#include <random>

#include <fmt/core.h>

#include "base/limits.h"
#include "client/transfer/json_writer.h"
#include "client/transfer/members.h"
#include "tests/unit/transfer/reading.h"

namespace gyre::transfer {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string Exported(const std::vector<Item>& items) {
  std::string text;
  AppendJsonLines(items, text);
  return text;
}

TEST(Json, PairsReadTheSameInEveryShape) {
  for (const char* text : {
           "{\"key\":\"a\",\"value\":\"1\"}\n{\"key\":\"b\",\"value\":\"2\"}\n",
           "\xEF\xBB\xBF{\"value\":1, \"KEY\":\"a\"}\r\n \r\n{\"key\":\"b\",\"value\":2}",
           "{\n \"key\": \"a\",\n \"value\": 1\n}\n{\n \"key\": \"b\",\n \"value\": 2\n}\n",
           R"([{"key": "a", "value": 1, "revision": 7}, {"key": "b", "value": 2}])",
           R"({"key_base64":"YQ==","value":1,"expires_at":null} {"key":"b","value_base64":"Mg=="})",
           "\n{\n  \"a\": \"1\",\n  \"b\": 2\n}\n",
       }) {
    for (const char* name : {"-", "stock.json", "stock.csv"}) {
      EXPECT_EQ(Read(text, {}, name), "[a]=[1] [b]=[2]") << text;
    }
  }
  for (const char* text : {"", "{}", "[ ]\n"}) EXPECT_EQ(Read(text, {}, "stock.json"), "");
}

TEST(Json, WhatIsNotAStringKeepsItsSpelling) {
  EXPECT_EQ(Read(R"({"a": 1.50, "b": -1E+3, "c": 123456789012345678901234567890, "d": -0,
                     "e": null, "f": true, "g": [1.0, {"x" : "\u00e9"}], "h": "\u00e9\u0000"})"),
            "[a]=[1.50] [b]=[-1E+3] [c]=[123456789012345678901234567890] [d]=[-0] [e]=[null] "
            "[f]=[true] [g]=[[1.0, {\"x\" : \"\\u00e9\"}]] [h]=[é\0]"s);
  EXPECT_EQ(Read(R"({"key": 7, "fields": {"z": 1.0, "a": {"b": []}}, "expires_at": "12"})"),
            R"([7]={[z]=[1.0][a]=[{"b": []}]}@12)");
}

TEST(Json, OneObjectIsARecordOnlyIfItCanBeNothingElse) {
  EXPECT_EQ(Read(R"({"key": "a", "value": "1"})"), "[a]=[1]");
  EXPECT_EQ(Read(R"({"key": "a", "value": "1"})", {.format = Format::kJson}),
            "[key]=[a] [value]=[1]");
  EXPECT_EQ(Read(R"({"key": "a", "secret": "1"})"), "[key]=[a] [secret]=[1]");
  EXPECT_THAT(Read(R"({"key": "a", "value": "1", "ttl": 5})"), HasSubstr("--format"));
  EXPECT_THAT(Read(R"({"a": 1})", {}, "stock.jsonl"), Refused(1, "--key-column"));
  EXPECT_THAT(Read("{\"a\": 1}\n{\"b\": 2}\n"), Refused(1, "--key-column"));
  EXPECT_THAT(Read("{\"a\": 1}\n{\"b\": 2}\n", {.format = Format::kJson}), Refused(2, "jsonl"));

  // The head ends within the first member.
  const std::string large(2 * kMiB, 'v');
  EXPECT_TRUE(Read(R"({"value": ")" + large + R"(", "key": "a"})") == "[a]=[" + large + "]");
  EXPECT_TRUE(Read(R"({"a": ")" + large + R"("})") == "[a]=[" + large + "]");
}

TEST(Json, OtherRecordsAreReadLikeRows) {
  constexpr std::string_view kText = R"([{"n": 1, "Id": 7, "m": null}, {"Id": "b", "n": [2]}])";
  EXPECT_EQ(Read(kText, {.key_column = "id"}), "[7]={[n]=[1][m]=[null]} [b]={[n]=[[2]]}");
  EXPECT_EQ(Read(kText, {.key_column = "id", .value_column = "n"}), "[7]=[1] [b]=[[2]]");
  EXPECT_EQ(Read(R"({"id": "a", "value": 1})", {.key_column = "id"}), "[a]=[1]");
  EXPECT_THAT(Read(kText, {.key_column = "id", .value_column = "m"}), Refused(1, "no \"m\""));
  EXPECT_THAT(Read(kText), Refused(1, "--key-column"));
}

TEST(Json, ABadRecordIsRefusedWithItsLine) {
  const std::string good = "{\"key\":\"a\",\"value\":\"1\"}\r\n";
  const std::pair<std::string, std::string> cases[] = {
      {R"({"key":"b"})", "either"},
      {R"({"value":"2"})", "no \"key\""},
      {R"({"key":"b","value":"2","fields":{"n":1}})", "either"},
      {R"({"key":"b","key_base64":"Yg==","value":"2"})", "twice"},
      {R"({"key":null,"value":"2"})", "the key is null"},
      {R"({"key":"b","value_base64":"!"})", "not base64"},
      {R"({"key":"b","fields":{}})", "at least one"},
      {R"({"key":"b","fields":[1]})", "not an object"},
      {R"({"key":"b","fields":{"n":1,"n":2}})", "twice"},
      {R"({"key":"b","value":"2","expires_at":1.5})", "milliseconds"},
      {R"({"key":"b","value":"2","ttl":5})", "\"ttl\""},
      {R"({"key":"b","value":"2")", "not JSON"},
      {R"({"key":"b","value":"2)", "not JSON"},
      {R"({"key":"b","value":007})", "not JSON"},
      {R"({"key":"b","value":"2"},)", "not JSON"},
      {"\0"s, "not JSON"},
      {"[1]", "expected an object"},
      {"{\"key\":\"b\",\"value\":\"\xE9\"}", "--encoding"},
      {R"({"key":")" + std::string(kMaxKeyBytes + 1, 'k') + R"(","value":"2"})", "64 KiB"},
      {R"({"key":"b","value":)" + std::string(100'000, '['), "nested"},
  };
  for (const auto& [bad, words] : cases) {
    EXPECT_THAT(Read(fmt::format("{0}{0}{1}\n{0}", good, bad)), Refused(3, words))
        << bad.substr(0, 80);
  }
  EXPECT_THAT(Read("{\n\"a\": 1,\n\"b\": 2"), Refused(3, "ends too early"));
  EXPECT_THAT(Read("// stock\n{\"a\": 1}", {}, "stock.json"), Refused(1, "not JSON"));
}

TEST(Json, PiecesMayEndAnywhere) {
  std::string_view text = "{\"a\": [1,\r\n {\"b\": \"]\"}],\r\n\"c\": -1.5e3}";
  std::string seen;
  const auto next = [&]() -> absl::StatusOr<std::string_view> {
    const std::string_view piece = text.substr(0, 1);
    text.remove_prefix(piece.size());
    return piece;
  };
  const auto note = [&](const Member& member) {
    seen += std::to_string(member.line) + member.name + member.text;
    return absl::OkStatus();
  };
  ASSERT_TRUE(WalkMembers(next, Shape::kOneObject, {.on_member = note}).ok());
  EXPECT_EQ(seen, "1a[1,\r\n {\"b\": \"]\"}]3c-1.5e3");
}

TEST(Export, WritesTheDocumentedLines) {
  EXPECT_EQ(Exported({{.key = "é", .value = "\"\n"},
                      {.key = "\xFF", .value = "\xED\xA0\x80"},
                      {.key = "h",
                       .fields = {{"z", "1"}, {"a", ""}},
                       .expires_at = Deadline(std::chrono::milliseconds(4102444800000))},
                      {.key = "i", .fields = {{"z", "1"}, {"a", "\xC3"}}}}),
            R"({"key":"é","value":"\"\n"}
{"key_base64":"/w==","value_base64":"7aCA"}
{"key":"h","fields":{"z":"1","a":""},"expires_at":4102444800000}
{"key":"i","fields_base64":{"eg==":"MQ==","YQ==":"ww=="}}
)");
}

TEST(Export, ImportsToTheVerySameItems) {
  const std::vector<std::string> parts = {
      "a",    "key",  "\0"s, "\"",      "\\", "\n",           "\r",           " ",
      "\x7F", "\x1B", "é",   "\xC3",    "😀", "\xEF\xBB\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80",
      "007",  "{",    ",",   "\xC0\x80"};
  for (uint64_t seed = 0; seed < 500; ++seed) {
    std::mt19937_64 random(seed);
    const auto bytes = [&] {
      std::string text;
      for (uint64_t n = random() % 4; n > 0; --n) {
        text += random() % 8 == 0 ? std::string(1, static_cast<char>(random()))
                                  : parts[random() % parts.size()];
      }
      return text;
    };
    std::vector<Item> items(random() % 6);
    for (Item& item : items) {
      item.key = bytes();
      // A name is empty, or ends in a letter of its own.
      for (uint64_t n = random() % 2 * (random() % 4); n > 0; --n) {
        item.fields.emplace_back(n == 2 ? "" : bytes() + static_cast<char>('a' + n), bytes());
      }
      if (item.fields.empty()) item.value = bytes();
      if (random() % 2 == 0) item.expires_at = Deadline(std::chrono::milliseconds(random() >> 1));
    }
    const absl::StatusOr<std::vector<Item>> read = ItemsOf(Exported(items));
    ASSERT_TRUE(read.ok()) << "seed " << seed << ": " << read.status();
    ASSERT_EQ(Described(*read), Described(items)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace gyre::transfer
