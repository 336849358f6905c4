// What holds of a file in any format, on its way in or out.

#include <array>
#include <fstream>
#include <random>
#include <sstream>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "client/transfer/file_reader.h"
#include "client/transfer/json_writer.h"
#include "client/transfer/output.h"
#include "tests/support/temporary_directory.h"
#include "tests/unit/transfer/reading.h"

namespace gyre::transfer {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
namespace fs = std::filesystem;

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(Encodings, OnlyAMarkOrTheUserNamesOne) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(Read(Utf16(u"\uFEFFkey\tvalue\r\né\t😀\r\n", big_endian)), "[é]=[😀]");
    EXPECT_EQ(Read(Utf16(u"\uFEFF{\"é\": 1}", big_endian)), "[é]=[1]");
    EXPECT_THAT(Read(Utf16(u"key,value\na,1\n", big_endian)), HasSubstr("--encoding"));
  }
  EXPECT_THAT(Read("key,value\na,1\nb,\xE9t\xE9\n"), Refused(3, "--encoding"));
  EXPECT_THAT(Read("key,value\na,\xC3"), Refused(2, "not UTF-8"));
  EXPECT_EQ(Read("key,value\nb,\xE9\x80\n", {.encoding = "windows-1252"}), "[b]=[é€]");
  EXPECT_THAT(Read("key,value\n", {.encoding = "runes"}), HasSubstr("no encoding \"runes\""));
  EXPECT_THAT(Read("PK\x03\x04\x14\0"s), HasSubstr("Save the sheet as CSV"));
  EXPECT_THAT(Read("\x1F\x8B\x08\0"s), HasSubstr("zcat"));
}

TEST(Files, CharactersAndLinesSurviveTheEndsOfReads) {
  std::string text = "key,value\r\n";
  std::vector<Item> items;
  for (int i = 0; i < 20'000; ++i) {
    items.push_back({.key = std::to_string(i), .value = "😀€\r\né"});
    text += fmt::format("{},\"😀€\r\né\"\r\n", i);
  }
  EXPECT_TRUE(Read(text) == Described(items));
  EXPECT_THAT(Read(text + "a,\xFF\r\n"), Refused(40'002, "not UTF-8"));
}

TEST(Files, AFileIsReadAgainFromWhereItStoodButAPipeIsNot) {
  Descriptor file = FileOf("taken\n\uFEFFkey,value\na,1\n");
  ASSERT_EQ(lseek(file.get(), 6, SEEK_SET), 6);
  absl::StatusOr<FileReader> reader = FileReader::Open(std::move(file), "-", {});
  ASSERT_TRUE(reader.ok() && reader->rereadable());
  std::vector<Item> items;
  const auto keep = [&](Item item) {
    items.push_back(std::move(item));
    return absl::OkStatus();
  };
  ASSERT_TRUE(reader->Read(keep).ok() && reader->Read(keep).ok());
  EXPECT_EQ(Described(items), "[a]=[1] [a]=[1]");
  EXPECT_EQ(reader->Read([](const Item&) { return absl::AbortedError("full"); }),
            absl::AbortedError("full"));

  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  close(ends[1]);
  const absl::StatusOr<FileReader> piped = FileReader::Open(Descriptor(ends[0]), "-", {});
  EXPECT_TRUE(piped.ok() && !piped->rereadable());
}

TEST(Files, MutantsAreReadOrRefusedInPlainWords) {
  const std::vector<std::string> originals = {
      "Stock;;\r\n\r\nid;n;m\r\na;\"1;\r\n\"\"\";é\r\nb;2,5;\r\n",
      "sep=,\nkey,n\na,1\n\nid,2\n",
      "n\tkey\n{\"x\":1}\ta\n",
      R"({"key":"a","fields":{"n":[1,{}]},"expires_at":5} {"key_base64":"/w==","value":"\u00e9"})",
      R"([{"key":1,"n":{"m":null}},{"key":"b","n":-1.5e3}])",
      R"({"a":true,"b":{"c":[]}})"};
  const std::vector<FileOptions> options = {{},
                                            {.header = true},
                                            {.header = false},
                                            {.key_column = "key"},
                                            {.key_column = "3", .value_column = "n"},
                                            {.skip_lines = 1, .quotes = false}};
  const std::string alphabet = ",;\t\r\n\"{}[]:\\ 1\0\xFF"s;
  int accepted = 0;
  for (uint64_t seed = 0; seed < 6000; ++seed) {
    std::mt19937_64 random(seed);
    std::string text = originals[random() % originals.size()];
    for (uint64_t n = 1 + random() % 3; n > 0; --n) {
      const std::string put = random() % 2 == 0 ? alphabet.substr(random() % alphabet.size(), 1)
                                                : text.substr(random() % (text.size() + 1), 5);
      const size_t at = random() % (text.size() + 1);
      const size_t cut = random() % 16 == 0 ? text.size() : random() % 3;
      text.replace(at, cut, random() % 3 == 0 ? "" : put);
    }
    const auto items = ItemsOf(text, options[random() % options.size()]);
    if (!items.ok()) {
      const absl::string_view message = items.status().message();
      ASSERT_TRUE(absl::IsInvalidArgument(items.status())) << "seed " << seed;
      ASSERT_TRUE(std::all_of(message.begin(), message.end(), absl::ascii_isprint))
          << "seed " << seed;
      continue;
    }
    ++accepted;
    std::string exported;
    AppendJsonLines(*items, exported);
    ASSERT_EQ(Read(exported), Described(*items)) << "seed " << seed;
  }
  EXPECT_GT(accepted, 300);
}

std::string Contents(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

TEST(Output, AFileChangesOnlyOnceItIsWhole) {
  const TemporaryDirectory folder;
  const fs::path file = folder.path() / "all.jsonl";
  const fs::path link = folder.path() / "latest";
  std::ofstream(file) << "old";
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("all.jsonl", link);

  for (const bool commit : {false, true}) {
    const auto output = Output::Open(link);
    ASSERT_TRUE(output.ok() && (*output)->Write("new").ok());
    EXPECT_EQ(Contents(file), "old");
    ASSERT_TRUE(!commit || (*output)->Commit().ok());
  }
  EXPECT_EQ(Contents(file), "new");
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);

  EXPECT_TRUE(absl::IsInvalidArgument(Output::Open(folder.path()).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Output::Open(folder.path() / "no" / "file").status()));
}

}  // namespace
}  // namespace gyre::transfer
