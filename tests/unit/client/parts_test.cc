// The small pure parts of the SDK and the CLI.

#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/limits.h"
#include "base/text.h"
#include "client/channel.h"
#include "client/cli/terminal.h"
#include "client/cli/workload.h"
#include "gyre/client.h"
#include "proto/operation.h"
#include "proto/outcome.h"

namespace gyre {
namespace {

using testing::HasSubstr;

TEST(Outcome, OnlyAWriteIsEverUnknown) {
  v1::Response response;
  response.set_reason("the leader was lost");
  EXPECT_EQ(StatusOf(v1::Operation::kPut, response),
            absl::UnknownError("outcome unknown: the leader was lost"));
  EXPECT_EQ(StatusOf(v1::Operation::kGet, response),
            absl::AbortedError("not applied: the leader was lost"));
}

TEST(Outcome, ResultsHaveTheCodesThatKvProtoDocuments) {
  const auto code_of = [](v1::Operation::KindCase kind, v1::Result::Code code) {
    v1::Response response;
    response.set_outcome(v1::Response::DONE);
    response.add_results()->set_code(code);
    return StatusOf(kind, response).code();
  };
  using enum absl::StatusCode;
  EXPECT_EQ(code_of(v1::Operation::kGet, v1::Result::ABSENT), kNotFound);
  EXPECT_EQ(code_of(v1::Operation::kRemove, v1::Result::ABSENT), kOk);
  EXPECT_EQ(code_of(v1::Operation::kPut, v1::Result::CONDITION_FAILED), kFailedPrecondition);
  EXPECT_EQ(code_of(v1::Operation::kIncrement, v1::Result::NOT_AN_INTEGER), kFailedPrecondition);
  EXPECT_EQ(code_of(v1::Operation::kIncrement, v1::Result::WOULD_OVERFLOW), kOutOfRange);
}

TEST(Outcome, SizesPassUpToTheirLimitsAndNoFurther) {
  v1::Request request;
  v1::PutRequest& put = *request.add_operations()->mutable_put();
  put.mutable_key()->resize(kMaxKeyBytes);
  put.mutable_value()->resize(kMaxValueBytes);
  EXPECT_TRUE(Validate(request).ok());

  put.mutable_value()->push_back('x');
  EXPECT_THAT(Validate(request).ToString(), HasSubstr("limit of 16 MiB"));
  put.clear_value();
  put.mutable_key()->push_back('x');
  EXPECT_THAT(Validate(request).ToString(), HasSubstr("limit of 64 KiB"));
}

TEST(Addresses, NeedAHostAndAPort) {
  for (const char* good : {"db1:7400", "10.0.0.1:1", "[::1]:65535", "unix:7400"}) {
    EXPECT_TRUE(sdk::CheckAddress(good).ok()) << good;
  }
  for (const char* bad : {"", "db1", "db1:", ":7400", "db1:0", "db1:65536", "::1:7400", "a:1,b:2",
                          "http://db1:7400", "unix:/run/socket", "[/]:7400"}) {
    EXPECT_FALSE(sdk::CheckAddress(bad).ok()) << bad;
  }
}

TEST(Connect, RefusesMalformedOptionsBeforeDialling) {
  EXPECT_TRUE(absl::IsInvalidArgument(Client::Connect({.endpoints = {}}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Client::Connect({.endpoints = {"db1"}}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Client::Connect({.timeout = 0s}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Client::Connect({.max_calls_in_flight = 0}).status()));
}

TEST(Terminal, TextPassesAndControlsDoNot) {
  EXPECT_EQ(cli::Escaped("Zoë\t日本\n"), "Zoë\t日本\n");
  EXPECT_EQ(cli::Escaped("\x1b[2J\r\x7f"), R"(\x1b[2J\x0d\x7f)");
  EXPECT_EQ(cli::Escaped(std::string("\0\xff\xc2\x9b\xe6", 5)), R"(\x00\xff\xc2\x9b\xe6)");
  EXPECT_EQ(cli::Escaped(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
}

TEST(Terminal, NoBytesLeaveAControlCharacter) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string bytes(random() % 16, '\0');
    std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
    const std::string text = cli::Escaped(bytes);
    ASSERT_EQ(cli::Escaped(text), text);
    ASSERT_TRUE(std::ranges::all_of(text, [](unsigned char c) {
      return c == '\n' || c == '\t' || (c >= ' ' && c != 0x7f);
    })) << Printable(bytes);
  }
}

TEST(Histogram, QuantilesAreWithinOnePercentOfTheSortedSamples) {
  std::mt19937_64 random(1);
  cli::Histogram histogram;
  std::vector<Duration> samples(10'000);
  for (Duration& sample : samples) {
    sample = std::chrono::nanoseconds(random() >> (24 + random() % 40));
    histogram.Add(sample);
  }
  std::ranges::sort(samples);
  for (const double fraction : {0.01, 0.25, 0.5, 0.99, 0.999, 1.0}) {
    const Duration exact = samples[static_cast<size_t>(std::ceil(fraction * samples.size())) - 1];
    EXPECT_GE(histogram.Quantile(fraction), exact);
    EXPECT_LE(histogram.Quantile(fraction), exact + exact / 100);
  }
}

TEST(Zipfian, RanksComeInProportionToTheirWeights) {
  constexpr int kRanks = 20;
  constexpr int kDraws = 200'000;
  std::mt19937_64 random(1);
  cli::Zipfian zipfian(kRanks);
  std::vector<int> counts(kRanks);
  for (int i = 0; i < kDraws; ++i) ++counts.at(zipfian(random));

  double total = 0;
  for (int rank = 1; rank <= kRanks; ++rank) total += std::pow(rank, -0.99);
  for (int rank = 1; rank <= kRanks; ++rank) {
    const double expected = kDraws * std::pow(rank, -0.99) / total;
    EXPECT_NEAR(counts[rank - 1], expected, 4 * std::sqrt(expected)) << "rank " << rank;
  }
}

}  // namespace
}  // namespace gyre
