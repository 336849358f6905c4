// CSV and TSV, as people and spreadsheets save them.

#include <fmt/core.h>

#include "base/limits.h"
#include "client/transfer/file_reader.h"
#include "client/transfer/text.h"
#include "tests/unit/transfer/reading.h"

namespace gyre::transfer {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kPairs = "[a]=[1] [b]=[2]";
constexpr std::string_view kHashes = "[a]={[n]=[1][m]=[2]} [b]={[n]=[3][m]=[4]}";

TEST(Tables, PairsReadTheSameHoweverTheyAreSaved) {
  for (const char* text : {
           "key,value\na,1\nb,2\n",
           "key,value\na,1\nb,2",
           "key;value\r\na;1\r\nb;2\r\n",
           "key\tvalue\ra\t1\rb\t2\r",
           "\xEF\xBB\xBF\"key\",\"value\"\n\"a\",\"1\"\n\"b\",\"2\"\n",
           " KEY , Value \na,1\nb,2\n",
           "Id,name\na,1\nb,2\n",
           "key,\na,1\nb,2\n",
           "\n\nkey,value\n\na,1\n,\n   \n , ,\nb,2\n,,,\n",
           "key,value,,\na,1,,\nb,2,,\n",
           "key,value\na,1,\nb,2,\n",
           "key,,value\na,,1\nb,,2\n",
           "sep=|\nkey|value\na|1\nb|2\n",
           "\"sep=;\"\r\nkey;value\r\na;1\r\nb;2\r\n",
           "Stock\nkey,value\na,1\nb,2\n",
           "Stock,\nkey,value\na,1\nb,2\n",
           "Stock, March\n\nkey;value\na;1\nb;2\n",
           "The \"spring\" stock\n\nkey,value\na,1\nb,2\n",
           "\"Stock,\nMarch\",\n,\nkey,value\na,1\nb,2\n",
       }) {
    EXPECT_EQ(Read(text), kPairs) << text;
  }
}

TEST(Tables, MoreThanTwoColumnsAreAHashUnderAHeader) {
  for (const char* text : {
           "sku,n,m\na,1,2\nb,3,4\n",
           "sku; n ;m;\na;1;2;\nb;3;4;\n",
           ",n,m\na,1,2\nb,3,4\n",
           "Stock,,\nsku,n,m\na,1,2\nb,3,4\n",
           "Stock, March\n\nsku;n;m\na;1;2\nb;3;4\n",
           "Stock\nExported,today\n\nsku,n,m\na,1,2\nb,3,4\n",
           "Exported,today\nBy,Ada\nid,n,m\na,1,2\nb,3,4\n",
       }) {
    EXPECT_EQ(Read(text), kHashes) << text;
  }
  EXPECT_EQ(Read("a,1,\nb,3,4\n", {.header = false}), "[a]={[2]=[1][3]=[]} [b]={[2]=[3][3]=[4]}");
}

TEST(Tables, CellsStayExactlyAsTyped) {
  EXPECT_EQ(Read("key,value\n007,1.50\n a , 1e3\t\nb,\nc,\"x,\"\"y\"\"\r\n\r\nz\"\nd,\0\n"s),
            "[007]=[1.50] [ a ]=[ 1e3\t] [b]=[] [c]=[x,\"y\"\r\n\r\nz] [d]=[\0]"s);
  EXPECT_EQ(Read("key,value\na,1\na,2\nkey,value\n"), "[a]=[1] [a]=[2] [key]=[value]");
  EXPECT_EQ(Read("{user}:1,a\n[x],b\n", {.header = false}), "[{user}:1]=[a] [[x]]=[b]");
}

TEST(Tables, ColumnsAreChosenByNameOrNumber) {
  constexpr std::string_view kText = "Stock\nn,Größe, SKU ,2024\n1,S,a,x\n2,M,b,y\n";
  EXPECT_EQ(Read(kText, {.key_column = "sku", .value_column = "N"}), kPairs);
  EXPECT_EQ(Read(kText, {.key_column = "3", .value_column = "1"}), kPairs);
  EXPECT_EQ(Read(kText, {.key_column = "GRÖßE", .value_column = "2024"}), "[S]=[x] [M]=[y]");
  EXPECT_EQ(Read(kText, {.value_column = "sku"}), "[1]=[a] [2]=[b]");
  EXPECT_EQ(Read("n,sku\n1,a\n2,b\n", {.key_column = "sku"}), kPairs);
  EXPECT_EQ(Read("n,sku,m\n1,a,2\n3,b,4\n", {.key_column = "sku"}), kHashes);
  EXPECT_EQ(Read("By,Ada\n\nn,sku\n1,a\n2,b\n", {.key_column = "sku"}), kPairs);

  EXPECT_THAT(Read(kText, {.key_column = "code"}), Refused(2, "no column \"code\""));
  EXPECT_THAT(Read(kText, {.value_column = "n"}), Refused(2, "both the key and the value"));
  EXPECT_THAT(Read("id,n,N\na,1,2\n", {.value_column = "n"}), Refused(1, "more than one"));
  // A cell of the data is no header, though it has that name.
  EXPECT_THAT(Read("sku,n\na,1\nb,2\n", {.key_column = "b"}), Refused(1, "no column"));
}

TEST(Tables, AFirstRowThatCouldBeDataIsNeverDroppedOnAGuess) {
  for (const char* text :
       {"a,1\nb,2\n", "key1,1\nkey2,2\n", "a,1\nid,2\n", "a,1,\nb,2,\n", "value,key\n1,a\n"}) {
    EXPECT_THAT(Read(text), AllOf(Refused(1, "--header"), HasSubstr("--no-header"))) << text;
  }
  EXPECT_THAT(Read("1,a\n2,b\n", {.key_column = "2"}), Refused(1, "--header"));
  EXPECT_EQ(Read("a,1\nb,2\n", {.header = false}), kPairs);
  EXPECT_EQ(Read("id,1\nb,2\n", {.header = false}), "[id]=[1] [b]=[2]");
  EXPECT_EQ(Read("a,\n\nb,2\n", {.header = false}), "[a]=[] [b]=[2]");
  EXPECT_EQ(Read("Stock\nsku,n\na,1\nb,2\n", {.header = true}), kPairs);
  EXPECT_THAT(Read("Stock\na,1\n", {.header = false}), Refused(1, "--skip-lines"));
}

TEST(Tables, TheUserIsAskedWhereThereIsOne) {
  std::vector<std::string> questions;
  const auto answering = [&](bool answer) {
    return FileOptions{.ask = [&questions, answer](std::string_view question) {
      questions.emplace_back(question);
      return answer;
    }};
  };
  EXPECT_EQ(Read("sku,n\na,1\nb,2\n", answering(true)), kPairs);
  EXPECT_EQ(Read("a,\nb,2\n", answering(false)), "[a]=[] [b]=[2]");
  EXPECT_EQ(Read("key,n\na,1\nb,2\n", answering(false)), kPairs);
  EXPECT_THAT(questions,
              ElementsAre("Is line 1, \"sku,n\", a header?", "Is line 2, \"b,2\", a header?"));
}

TEST(Tables, ATitleThatCouldBeDataNeedsAnOption) {
  constexpr std::string_view kText = "By,Ada\n\nkey,value\na,1\nb,2\n";
  EXPECT_THAT(Read(kText), Refused(3, "--skip-lines 2"));
  EXPECT_THAT(Read(kText, {.header = true}), Refused(3, "--skip-lines 2"));
  EXPECT_EQ(Read(kText, {.skip_lines = 2}), kPairs);
  EXPECT_THAT(Read("sku,n\na,1\n\nb,2,5\n"), Refused(4, "--skip-lines 3"));

  EXPECT_THAT(Read("sku,\na,1\nb,2\n", {.header = true}), Refused(2, "--skip-lines 0"));
  EXPECT_EQ(Read("sku,\na,1\nb,2\n", {.header = true, .skip_lines = 0}), kPairs);
  EXPECT_EQ(Read("\"Stock\" list\nkey,value\na,1\nb,2\n", {.skip_lines = 1}), kPairs);
}

TEST(Tables, EveryLineThatIsNotDataIsReported) {
  const auto reader = FileReader::Open(FileOf("Stock\n\nid;n\na;1\n"), "-", {});
  ASSERT_TRUE(reader.ok());
  EXPECT_THAT(reader->notes(),
              ElementsAre("Line 1 is a title: \"Stock\"",
                          "Line 3 is the header, with the key in column 1: \"id;n\""));
}

TEST(Tables, TheSeparatorIsTheOneThatMakesATable) {
  EXPECT_EQ(Read("key;value\na;1,5\nb;2,5\n"), "[a]=[1,5] [b]=[2,5]");
  EXPECT_EQ(Read("sku;n\na;1,5\nb;2,5\n", {.header = true}), "[a]=[1,5] [b]=[2,5]");
  EXPECT_EQ(Read("sku,tags\na,x;y;z\nb,p;q;r\n", {.header = true}), "[a]=[x;y;z] [b]=[p;q;r]");
  EXPECT_EQ(Read("a,\"x;y\"\n", {.header = false}), "[a]=[x;y]");

  EXPECT_THAT(Read("a;1,5\nb;2,5\n", {.header = false}), Refused(1, "--separator ';'"));
  EXPECT_EQ(Read("a;1,5\n", {.separator = ';', .header = false}), "[a]=[1,5]");
  EXPECT_THAT(Read("a\t1,5\n", {.header = false}), Refused(1, "--separator tab"));
  EXPECT_EQ(Read("a\t1,5\n", {.header = false}, "stock.TSV"), "[a]=[1,5]");
  EXPECT_EQ(Read("a\t1,5\n", {.format = Format::kTsv, .header = false}), "[a]=[1,5]");
  EXPECT_THAT(Read("key|value\na|1\n"), Refused(1, "--separator"));
}

TEST(Tables, QuotesAreStrictExceptBetweenTabs) {
  EXPECT_THAT(Read("key,value\na,1\nb,5\" nail\n"), Refused(3, "--no-quotes"));
  EXPECT_THAT(Read("key,value\na, \"x,y\"\n"), Refused(2, "quote"));
  EXPECT_THAT(Read("key,value\na,\"1\nb,2\nc,3\n"), Refused(2, "never closed"));
  EXPECT_THAT(Read("key,value\na,\"1\nb,\"2\"\n"), Refused(2, "closing quote on line 3"));
  EXPECT_EQ(Read("key\tvalue\na\t{\"n\":1}\nb\t\"x\ty\"\n"), "[a]=[{\"n\":1}] [b]=[x\ty]");
  EXPECT_EQ(Read("key,value\na,\"Hi\" I said\n", {.quotes = false}), "[a]=[\"Hi\" I said]");
}

TEST(Tables, ABadRowIsRefusedWithItsLine) {
  EXPECT_THAT(Read("key,value\r\na,\"1\r\n1\"\r\n\r\nb\r\n"), Refused(5, "only 1 of the 2 cells"));
  EXPECT_THAT(Read("key,value\ra,1\rb,1,5\r"), Refused(3, "column 3"));
  EXPECT_THAT(Read("id,n,m\na,1\n"), Refused(2, "only 2 of the 3 cells"));
  EXPECT_THAT(Read("key,value\n,1\n"), Refused(2, "empty"));
  EXPECT_THAT(Read("id,n,n \na,1,2\n"), Refused(1, "repeats \"n\""));
  EXPECT_THAT(Read("id,,m\na,1,2\n"), Refused(1, "column 2 of the header has no name"));
  EXPECT_THAT(Read("key\na\nb\n"), Refused(1, "one column"));
  EXPECT_THAT(Read("id,n,m\n,kg,cm\na,1,2\n"), Refused(2, "the key, in column 1, is empty"));
  EXPECT_THAT(Read("```csv\nkey,value\na,1\n```\n"), Refused(4, "only 1"));

  // Past the head, where a column that was empty so far gets a value.
  std::string text = "key,value,\n";
  for (int i = 0; i < 200; ++i) text += fmt::format("{},x,\n", i);
  EXPECT_THAT(Read(text + "a,1,5\n"), Refused(202, "column 3"));
  EXPECT_THAT(Read(std::string(200, '\n') + "key,value\na,1\n"), Refused(201, "--skip-lines"));
}

TEST(Tables, NothingShiftsOrGoesUnnoticed) {
  EXPECT_THAT(Read("id,name,city,note\n1,Ada,Rome,\n2,Smith, John,Paris,\n"),
              Refused(3, "more cells"));
  EXPECT_THAT(Read("sku,\n\na,1\nb,2\n", {.header = true}), Refused(3, "--skip-lines 0"));
  EXPECT_THAT(Read("sku,name,\n\n1,Ada,x\n2,Bob,y\n"), Refused(3, "--skip-lines 0"));
  EXPECT_THAT(Read("id,1,2,3\na,x,y,z\n", {.value_column = "2"}), Refused(1, "name of column 3"));
  EXPECT_EQ(Read("key,value\na,xyz", {.encoding = "windows-1258"}), "[a]=[xyz]");
  constexpr std::string_view kExport = R"({"key":"s","value":"v","expires_at":4102444800000})";
  EXPECT_EQ(Read(kExport, {.key_column = "key"}), Read(kExport));
}

TEST(Tables, LimitsAreCheckedOnEveryRow) {
  const std::string key(kMaxKeyBytes, 'k');
  const std::string value(kMaxValueBytes, 'v');
  const auto items = ItemsOf(key + ",\"" + value + "\"\n", {.header = false});
  ASSERT_TRUE(items.ok()) << items.status();
  EXPECT_TRUE(items->at(0).key == key && items->at(0).value == value);
  EXPECT_THAT(Read("key,value\nk" + key + ",1\n"), Refused(2, "64 KiB"));
  EXPECT_THAT(Read("id,n,m\na,1," + value + "\n"), Refused(2, "16 MiB"));
  EXPECT_THAT(Read("key,value\na,1" + std::string(kMaxColumns, ',')), Refused(2, "16384 cells"));
}

TEST(Tables, NoRowsAreNoKeys) {
  for (const char* text : {"", "\xEF\xBB\xBF", "\r\n,,\n", "key,value\n", "sku,n,m"}) {
    EXPECT_EQ(Read(text), "") << text;
  }
}

}  // namespace
}  // namespace gyre::transfer
