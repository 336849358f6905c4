// What the comparison with a real Redis cannot reach: revisions, effects, clocks and limits.

#include "server/data/evaluate.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/limits.h"
#include "proto/operation.h"
#include "tests/support/memory_engine.h"
#include "tests/support/messages.h"

namespace gyre::data {
namespace {

using testing::HasSubstr;
using testing::SizeIs;

constexpr RangeId kRange{0};

class Evaluating : public testing::Test {
 protected:
  Results Apply(const v1::Request& request) {
    EXPECT_TRUE(Validate(request).ok());
    entry_.Clear();
    entry_.set_seq(store_->state(kRange).position.seq + 1);
    Results results;
    Evaluate(request, {*store_, kRange, clock_}, entry_, results);
    if (!entry_.rows().empty() || entry_.clear()) store_->Apply(kRange, entry_);
    return results;
  }

  v1::Result Do(const std::string& operation) {
    return Apply(Parse<v1::Request>("operations {" + operation + "}")).at(0);
  }

  void Put(const std::string& key, const std::string& value) {
    v1::Request request;
    v1::PutRequest& put = *request.add_operations()->mutable_put();
    put.set_key(key);
    put.set_value(value);
    Apply(request);
  }

  void Sync() {
    ASSERT_TRUE(engine_.Write(*store_->Seal()).ok());
    store_->OnSynced();
  }

  storage::MemoryEngine engine_;
  std::unique_ptr<storage::Store> store_ = storage::Store::Open(engine_, {}).value();
  Clock clock_{.now = 1000};
  v1::Entry entry_;  // Of the last request.
};

TEST(StoredValue, IsWhatProtobufWouldReadAndWrite) {
  for (const char* text : {"", "revision: 1", "revision: 300 data: '\\0\\377' deadline: 77",
                           "revision: 18446744073709551615 type: HASH data: 'x' "
                           "deadline: 9223372036854775807"}) {
    const std::string stored = Parse<v1::Value>(text).SerializeAsString();
    v1::Value again;
    ASSERT_TRUE(again.ParseFromString(storage::EncodeValue(storage::DecodeValue(stored).value())));
    EXPECT_THAT(again, Is(text));
  }
  EXPECT_FALSE(storage::DecodeValue("\x08\x01\x12\x05"
                                    "abc")
                   .has_value());
}

TEST_F(Evaluating, AReadThatFindsAKeyExpiredDeletesIt) {
  Do("put { key: 'k' value: 'v' expiry { ttl_ms: 500 } }");
  clock_.now = 1499;
  EXPECT_THAT(Do("get { key: 'k' }"), Is("revision: 1 value: 'v' expires_at_ms: 1500"));
  clock_.now = 1500;
  EXPECT_THAT(Do("get { key: 'k' }"), Is("code: ABSENT"));
  EXPECT_THAT(entry_, Is("seq: 2 rows { key: 'k' }"));
}

TEST_F(Evaluating, AClockInDoubtEndsNothing) {
  Do("put { key: 'k' value: 'v' expiry { ttl_ms: 500 } }");
  clock_ = {.now = 9000, .trusted = false};
  EXPECT_EQ(Do("inspect { key: 'k' }").info().ttl_ms(), 1);
  Do("put { key: 'late' expiry { at_ms: 2000 } }");
  EXPECT_EQ(Do("list { detail: COUNT }").page().count(), 2);
}

TEST_F(Evaluating, AWriteOverAnExpiredKeyIsNotDeletedWithIt) {
  Do("put { key: 'k' value: '7' expiry { ttl_ms: 1 } }");
  clock_.now = 2000;
  EXPECT_THAT(Do("increment { key: 'k' amount: 1 }"), Is("revision: 2 number: 1"));
  EXPECT_THAT(Do("get { key: 'k' }"), Is("revision: 2 value: '1'"));
}

TEST_F(Evaluating, ABatchThatFailsLeavesOnlyWhatCameBeforeIt) {
  Do("put { key: 'old' expiry { ttl_ms: 1 } }");
  clock_.now = 2000;
  const Results results = Apply(Parse<v1::Request>(R"(
      operations { put { key: 'a' value: 'first' } }
      operations { batch {
        checks { key: 'old' condition { if_absent: true } }
        operations { put { key: 'a' value: 'second' } }
        operations { put { key: 'old' value: 'text' } }
        operations { increment { key: 'old' amount: 1 } } } }
      operations { get { key: 'a' } })"));
  EXPECT_EQ(results[1].code(), v1::Result::NOT_AN_INTEGER);
  EXPECT_EQ(results[1].number(), 3);
  EXPECT_EQ(results[2].value(), "first");
  ASSERT_THAT(entry_.rows(), SizeIs(2));
  EXPECT_THAT(entry_.rows(1), Is("key: 'old'"));
}

TEST_F(Evaluating, ABatchThatKeepsGoingSkipsOnlyTheInnerBatchThatFails) {
  const v1::Result result = Do(R"(batch { keep_going: true
      operations { put { key: 'a' value: '1' } }
      operations { batch { operations { remove { key: 'a' } }
                           operations { copy { key: 'missing' to: 'b' } } } }
      operations { increment { key: 'a' amount: 1 } } })");
  EXPECT_THAT(result, Is(R"(results { revision: 1 }
                            results { code: ABSENT number: 1 }
                            results { revision: 1 number: 2 })"));
  EXPECT_THAT(entry_.rows(), SizeIs(1));
}

TEST_F(Evaluating, AKeyThatCameAndWentHasChanged) {
  const auto unchanged = [this](const char* key) {
    return Do(fmt::format(
                  "batch {{ checks {{ key: '{}' condition {{ if_unchanged_since: 1 }} }} }}", key))
               .code() == v1::Result::OK;
  };
  Put("steady", "");
  Put("fleeting", "");
  Sync();
  Do("remove { key: 'fleeting' }");
  EXPECT_TRUE(unchanged("steady"));
  EXPECT_TRUE(unchanged("never"));
  EXPECT_FALSE(unchanged("fleeting"));
}

TEST_F(Evaluating, NothingGrowsPastItsLimit) {
  Put("large", std::string(kMaxValueBytes, 'x'));
  EXPECT_EQ(Do("splice { key: 'large' value: 'y' }").code(), v1::Result::TOO_LARGE);
  EXPECT_EQ(Do("splice { key: 'k' value: 'y' offset: 18446744073709551615 }").code(),
            v1::Result::TOO_LARGE);

  std::string copies;
  for (int i = 0; i < 5; ++i) {
    copies += fmt::format("operations {{ copy {{ key: 'large' to: '{}' }} }}", i);
  }
  EXPECT_EQ(Do("batch {" + copies + "}").code(), v1::Result::TOO_LARGE);
  EXPECT_THAT(entry_.rows(), SizeIs(0));

  // Apart, they stop early, and what has no result was not applied.
  EXPECT_THAT(Apply(Parse<v1::Request>(copies)), SizeIs(1));
  EXPECT_THAT(entry_.rows(), SizeIs(1));
}

TEST_F(Evaluating, NoRequestGoesThroughALargeValueWithoutEnd) {
  Put("large", std::string(15 * kMiB, 'x'));
  std::string looks;
  for (int i = 0; i < 100; ++i) looks += "operations { inspect { key: 'large' } }";
  EXPECT_THAT(Apply(Parse<v1::Request>(looks)), SizeIs(3));
  EXPECT_EQ(Do("batch {" + looks + "}").code(), v1::Result::TOO_LARGE);
}

TEST_F(Evaluating, AHashIsStoredAsProtobufWouldStoreIt) {
  std::string fields = "fields { name: '' value: '' }";
  for (int i = 0; i < 40; ++i) {
    fields += fmt::format("fields {{ name: '{}' value: '{}' }}", i, std::string(5 * i, 'x'));
  }
  EXPECT_EQ(Do("put_fields { key: 'h' " + fields + fields + "}").number(), 41);
  v1::Hash stored;
  const std::string data(storage::DecodeValue(store_->Read(kRange, "h"))->data);
  ASSERT_TRUE(stored.ParseFromString(data));
  EXPECT_THAT(stored, Is(fields));
  EXPECT_THAT(Do("get_fields { key: 'h' }"), Is("revision: 1 " + fields));
}

TEST_F(Evaluating, PlainPutsNeverStopEarly) {
  v1::Request request;
  for (int i = 0; i < 1000; ++i) {
    v1::PutRequest& put = *request.add_operations()->mutable_put();
    put.set_key(std::to_string(i));
    put.set_value(std::string(8 * kKiB, 'x'));
  }
  EXPECT_THAT(Apply(request), SizeIs(1000));
}

TEST_F(Evaluating, AListPagesThroughItsPrefixAndLeavesOutWhatIsLarge) {
  for (const char* key : {"a", "b1", "b3", "c"}) Put(key, "v");
  Put("b2", "a large value");
  EXPECT_THAT(Do("list { span { prefix: 'b' } max_keys: 2 max_contents_bytes: 4 }").page(),
              Is(R"(items { key: 'b1' value: 'v' revision: 2 }
                    items { key: 'b2' revision: 5 omitted_bytes: 13 }
                    count: 2 resume_at: 'b3')"));
  EXPECT_THAT(Do("list { span { prefix: 'b' from: 'b3' } detail: KEYS }").page(),
              Is("items { key: 'b3' } count: 1"));
}

TEST_F(Evaluating, ALargeRangeIsClearedInOneStepThatSurvivesARestart) {
  for (int i = 0; i < 1500; ++i) Put(std::to_string(i), "v");
  Sync();
  EXPECT_THAT(Do("clear { span { prefix: '14' } count: true }").page(), Is("count: 111"));
  EXPECT_THAT(Do("clear {}").page(), Is(""));
  EXPECT_TRUE(entry_.clear());
  Put("after", "v");
  Sync();

  store_ = storage::Store::Open(engine_, {}).value();
  EXPECT_THAT(Do("list { detail: KEYS }").page(), Is("items { key: 'after' } count: 1"));
  EXPECT_EQ(engine_.usage().keys, 1);
}

TEST_F(Evaluating, AStaleReadShowsNothingThatIsUncommitted) {
  Put("kept", "v");
  Put("deleted", "v");
  Do("put { key: 'timed' expiry { ttl_ms: 5 } }");
  store_->Commit(kRange, 3);
  Put("added", "v");
  Do("remove { key: 'deleted' }");
  clock_ = {.now = 2000, .trusted = false};

  const auto answers = [this](const std::string& key) {
    Results results;
    return EvaluateStale(Parse<v1::Request>("operations { get { key: '" + key + "' } }"),
                         {*store_, kRange, clock_}, results);
  };
  EXPECT_TRUE(answers("kept"));
  EXPECT_TRUE(answers("never"));
  EXPECT_FALSE(answers("added"));
  EXPECT_FALSE(answers("deleted"));
  EXPECT_FALSE(answers("timed"));
}

TEST(Validating, RefusesWhatNoRangeCouldRun) {
  const auto reason = [](const char* text) {
    return Validate(Parse<v1::Request>(text)).ToString();
  };
  EXPECT_THAT(reason("operations { batch {} }"), HasSubstr("empty"));
  EXPECT_THAT(reason("operations { batch { operations { clear {} } } }"), HasSubstr("cannot list"));
  EXPECT_THAT(reason("operations { get {} } operations { poll {} }"), HasSubstr("to itself"));
  EXPECT_THAT(reason("operations { put_fields {} }"), HasSubstr("at least one field"));
  EXPECT_THAT(reason("operations { batch { operations { batch { operations { batch {} } } } } }"),
              HasSubstr("nested"));
}

}  // namespace
}  // namespace gyre::data
