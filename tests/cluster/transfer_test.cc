// gyre import and gyre export, with files and pipes. tests/unit/transfer has the formats.

#include <csignal>
#include <fstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include "base/limits.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using namespace std::string_literals;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

// Runs a line of shell in which "$@" is the command.
Output InShell(const std::string& line, const Words& command, std::string_view input = "") {
  return Exec(Words{"bash", "-o", "pipefail", "-c", line, "bash"} + command, input);
}

std::string Rows(std::string_view prefix, int count) {
  std::string text = "key,value\n";
  for (int i = 0; i < count; ++i) text += fmt::format("{}{},{}\n", prefix, i, i);
  return text;
}

TEST(Transfer, AnExportImportsToTheVerySameKeys) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  Client client = cluster.Connect();
  const TempDir files;
  const std::string file = files / "all.jsonl";

  const std::string lines =
      R"({"key":"","value":""}
{"key":"a","fields":{"z":"1","":"","b":"\u0000"},"expires_at":4102444800123}
{"key":"b","fields_base64":{"/w==":"MQ=="}}
{"key":"é","value":"007\n"}
{"key_base64":"/w==","value_base64":"/gA=","expires_at":4102444800000}
)";
  ASSERT_TRUE(IsOk(client.Put("a", "a string, to be replaced")));
  ASSERT_TRUE(IsOk(client.Put("gone", "to be deleted")));
  const Output imported =
      cluster.Cli({"import", "--json"}, lines + R"({"key":"gone","value":"","expires_at":1000})");
  ASSERT_TRUE(Exited(imported, 0));
  EXPECT_EQ(json::parse(imported.out),
            json::parse(R"({"imported": 5, "strings": 3, "hashes": 2, "expired": 1})"));
  EXPECT_EQ(ValueOf(client, "\xFF"), "\xFE\0"s);
  EXPECT_EQ(cluster.Cli({"export"}).out, lines);
  EXPECT_EQ(cluster.Cli({"export", "--prefix", "é"}).out, "{\"key\":\"é\",\"value\":\"007\\n\"}\n");

  // The largest hash that can be stored: 13 bytes go to its one field's name and framing.
  const Fields largest = {{"n", std::string(kMaxValueBytes - 13, 'v')}};
  ASSERT_TRUE(IsOk(client.PutFields("large", largest)));
  ASSERT_FALSE(client.PutFields("large", {{"", ""}}).ok());
  EXPECT_EQ(json::parse(cluster.Cli({"export", file, "--json"}).out).at("exported"), 6);
  ASSERT_TRUE(IsOk(client.DeletePrefix("", {.everything = true})));
  EXPECT_TRUE(Exited(cluster.Cli({"import", file}), 0, "Imported 6 keys: 3 strings and 3 hashes."));
  EXPECT_TRUE(cluster.Cli({"export"}).out == ReadFile(file));

  // A write that fails is reported, and leaves the earlier export as it was.
  const std::string before = ReadFile(file);
  EXPECT_TRUE(Exited(InShell(R"(ulimit -f 64; "$@")", cluster.CliCommand({"export", file})), 3,
                     "File too large"));
  EXPECT_TRUE(ReadFile(file) == before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(files / ""), {}), 1);
  EXPECT_TRUE(Exited(InShell(R"("$@" | true)", cluster.CliCommand({"export"})), 3, "Broken pipe"));
  EXPECT_TRUE(Exited(cluster.Cli({"export", files / "no/such"}), 2, "No such file"));
}

TEST(Transfer, ABadFileChangesNothingAndAPipeSaysHowFarItGot) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  Client client = cluster.Connect();
  const TempDir files;
  const std::string file = files / "stock.csv";
  const std::string bad = Rows("k", 300) + "k300,1,5\nk301,1\n";

  WriteFile(file, bad);
  EXPECT_TRUE(Exited(cluster.Cli({"import", file}), 2, "stock.csv: line 302: "));
  EXPECT_TRUE(Exited(cluster.Cli({"import", "-"}, bad), 2, "Nothing was imported."));
  EXPECT_TRUE(Exited(cluster.Cli({"import", files / "none.csv"}), 2, "No such file"));
  EXPECT_EQ(cluster.Cli({"import", "--dry-run"}, "id;n\na;1,5\n").out,
            "{\"key\":\"a\",\"value\":\"1,5\"}\n");
  EXPECT_EQ(client.CountPrefix("").value(), 0);

  EXPECT_TRUE(Exited(InShell(R"(cat | "$@")", cluster.CliCommand({"import"}), bad), 2,
                     "Imported the 300 keys before that."));
  EXPECT_EQ(client.CountPrefix("").value(), 300);

  // Only a terminal is asked about a first row that could be either.
  WriteFile(file, "first,1\nsecond,2\n");
  EXPECT_TRUE(Exited(cluster.Cli({"import", file}, "y\n"), 2, "--no-header"));
  const Output yes = OnTerminal(cluster.CliCommand({"import", file}), "y\n");
  EXPECT_TRUE(Exited(yes, 0, "a header?"));
  EXPECT_THAT(yes.out, HasSubstr("Importing  ["));
  EXPECT_EQ(ValueOf(client, "second"), "2");
  EXPECT_TRUE(absl::IsNotFound(client.Get("first").status()));
  const Output no = cluster.Cli({"import", file, "--no-header"});
  EXPECT_TRUE(Exited(no, 0, "Imported 2 keys."));
  EXPECT_THAT(no.err, Not(HasSubstr("Importing")));
  EXPECT_EQ(ValueOf(client, "first"), "1");
}

TEST(Transfer, AnImportOutlivesANodeAndIsSafeToRepeatAfterAnythingWorse) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  const TempDir files;
  const std::string pipe = files / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);

  // Starts an import of 200 keys, and does something before they are followed by more.
  const auto midway = [&](const std::string& prefix, const Words& flags, auto disturb) {
    Process import(cluster.CliCommand(Words{"import", pipe} + flags));
    std::fstream feed(pipe, std::ios::in | std::ios::out);
    feed << Rows(prefix, 200) << std::flush;
    EXPECT_TRUE(Eventually([&] { return client.CountPrefix(prefix).value_or(0) == 200; }));
    disturb(import);
    for (int i = 0; i < 400; ++i) feed << prefix << i << ",again\n";
    feed.close();
    return import.Wait();
  };

  const auto interrupt = [](Process& import) {
    import.Signal(SIGINT);
    import.Wait();
  };
  EXPECT_TRUE(Exited(midway("a", {}, interrupt), 4, "Running the import again is safe."));

  EXPECT_TRUE(Exited(midway("a:", {}, [&](Process&) { cluster["n1"].Kill(); }), 0, "600 keys"));
  EXPECT_EQ(client.CountPrefix("a:").value(), 400);
  EXPECT_EQ(ValueOf(client, "a:7"), "again");

  const Output failed = midway("b", {"--timeout", "2s"}, [&](Process&) { cluster["n2"].Kill(); });
  EXPECT_TRUE(Exited(failed, 4, "or more. Running the import again is safe."));
}

}  // namespace
}  // namespace gyre::harness
