// gyre backup, gyre restore and gyred --salvage. tests/unit/backup has the format.

#include <csignal>
#include <utility>

#include <nlohmann/json.hpp>

#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

const fs::path kFormat1 = fs::path(FIXTURES_PATH) / "format-1";

Output Salvage(const fs::path& data_dir, const fs::path& to) {
  return Exec({kGyred, "--data-dir", data_dir, "--salvage", to});
}

std::string Exported(const Cluster& cluster) {
  const Output output = cluster.Cli({"export"});
  EXPECT_TRUE(Exited(output, 0));
  return output.out;
}

void Empty(const Cluster& cluster) {
  EXPECT_TRUE(Exited(cluster.Cli({"delete", "--prefix", "", "--everything", "--yes"}), 0));
}

TEST(Backup, RestoresIntoAnotherShapeWithRevisionsThatNobodyHolds) {
  TestCluster old(3, {"--vnodes", "64", "--threads", "2"});
  ASSERT_TRUE(old.AwaitSettled(3));
  Client client = old.Connect();
  ASSERT_TRUE(IsOk(Dataset().Write(client)));
  ASSERT_TRUE(Exited(old.Cli({"import", kFormat1 / "keys.jsonl"}), 0));
  // Several blocks of one range.
  ASSERT_TRUE(IsOk(Dataset{"{big}", 6, 200 * kKiB}.Write(client)));
  const std::string before = Exported(old);

  // It starts while a third of the ranges have no leader that answers.
  const TempDir files;
  const std::string backup = files / "new/backup";
  old["n3"].Kill();
  ASSERT_TRUE(Exited(old.Cli({"backup", backup, "--timeout", "20s"}), 0, "Backed up"));
  EXPECT_TRUE(Exited(old.Cli({"backup", backup}), 2, "is not empty"));
  EXPECT_TRUE(Exited(old.Cli({"restore", backup}), 3, "the cluster is not empty"));
  const Revision later = client.Put("cart", "after the backup").value();
  old["n2"].Kill();
  EXPECT_TRUE(Exited(old.Cli({"backup", files / "none", "--timeout", "300ms"}), 3));
  EXPECT_FALSE(fs::exists(files / "none/DATA"));
  old["n1"].Kill();

  TestCluster fresh(2, {"--vnodes", "16", "--threads", "2"});
  ASSERT_TRUE(fresh.AwaitSettled(2));
  ASSERT_TRUE(Exited(fresh.Cli({"restore", backup, "--timeout", "20s"}), 0, "Restored"));
  EXPECT_TRUE(Exported(fresh) == before);
  const Revision restored = fresh.Connect().Get("cart").value().revision;
  EXPECT_GT(restored, later + 1'000'000'000);
  EXPECT_LT(restored, Revision{1} << 53);
  EXPECT_TRUE(Exited(fresh.Cli({"restore", backup}), 3, "the cluster is not empty"));
  EXPECT_TRUE(Exited(fresh.Verify(), 0));
}

TEST(Backup, ADamagedOneChangesNothingAndAnInterruptedRestoreRunsAgain) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  Client client = cluster.Connect();
  // Many of the loader's batches, so that the first lands long before the last.
  const Dataset dataset{.keys = 64, .value_bytes = kMiB};
  ASSERT_TRUE(IsOk(dataset.Write(client)));
  const TempDir files;
  const fs::path backup = files / "backup";
  EXPECT_EQ(json::parse(cluster.Cli({"backup", backup, "--json"}).out).at("keys"), dataset.keys);
  Empty(cluster);

  const std::string sound = ReadFile(backup / "DATA");
  std::string flipped = sound;
  ++flipped.back();
  WriteFile(backup / "DATA", flipped);
  EXPECT_TRUE(Exited(cluster.Cli({"restore", backup}), 2, "fails its checksum"));
  EXPECT_TRUE(Exited(cluster.Cli({"restore", backup, "--dry-run"}), 2, "fails its checksum"));
  WriteFile(backup / "DATA", sound);
  fs::rename(backup / "MANIFEST", files / "MANIFEST");
  EXPECT_TRUE(Exited(cluster.Cli({"restore", backup}), 2, "is unfinished"));
  fs::rename(files / "MANIFEST", backup / "MANIFEST");
  EXPECT_TRUE(Exited(cluster.Cli({"restore", backup, "--dry-run"}), 0, "Would restore 64 keys"));
  EXPECT_EQ(client.CountPrefix("").value(), 0);

  // Should a restore get to its end before it is caught, another is started.
  const Words command = cluster.CliCommand({"restore", backup, "--timeout", "20s"});
  ASSERT_TRUE(Eventually([&] {
    Empty(cluster);
    Process restore(command);
    EXPECT_TRUE(Eventually([&] { return client.CountPrefix("").value() > 0; }));
    restore.Signal(SIGKILL);
    restore.Wait();
    return std::cmp_less(client.CountPrefix("").value(), dataset.keys / 2);
  }));
  EXPECT_TRUE(Exited(cluster.Cli({"restore", kFormat1 / "backup"}), 3, "of another backup"));
  EXPECT_TRUE(Exited(Exec(command), 0, "Restored 64 keys"));
  EXPECT_TRUE(IsOk(dataset.CheckPresent(client)));
}

TEST(Backup, SalvageBringsBackWhatSurvivesAndSaysWhatMayNot) {
  TestCluster old(3, {"--vnodes", "16"});
  ASSERT_TRUE(old.AwaitSettled(3));
  Client client = old.Connect();
  ASSERT_TRUE(IsOk(client.Put("deleted", "v")));
  const TempDir files;
  EXPECT_TRUE(Exited(Salvage(old["n1"].data_dir(), files / "n1"), 1, "is locked"));
  EXPECT_TRUE(Exited(Salvage(files / "typo", files / "n1"), 1, "holds no node's data"));
  EXPECT_FALSE(fs::exists(files / "typo"));

  old["n3"].Kill();
  ASSERT_TRUE(IsOk(client.Delete("deleted")));
  ASSERT_TRUE(IsOk(Dataset{.keys = 200}.Write(client)));
  const std::string before = Exported(old);
  old["n1"].Kill();
  old["n2"].Kill();
  for (const char* name : {"n1", "n3"}) {
    ASSERT_TRUE(Exited(Salvage(old[name].data_dir(), files / name), 0, "16 of 16 ranges"));
  }

  TestCluster fresh(1, kFewRanges);
  ASSERT_TRUE(fresh.AwaitSettled(1));
  const Output alone = fresh.Cli({"restore", files / "n3", "--dry-run"});
  EXPECT_TRUE(Exited(alone, 0, "May lack writes: 16 of 16 ranges"));
  EXPECT_THAT(alone.out, HasSubstr("on n1, n2."));
  const Output both = fresh.Cli({"restore", files / "n3", files / "n1", "--json"});
  ASSERT_TRUE(Exited(both, 0));
  EXPECT_EQ(json::parse(both.out), json::parse(R"(
      {"restored": 200, "expired": 0, "ranges": 16, "missing": [], "may_lack_writes": []})"));
  EXPECT_TRUE(Exported(fresh) == before);

  // Salvage has left the node as it was.
  old["n1"].Start();
  old["n2"].Start();
  EXPECT_TRUE(IsOk(Dataset{.keys = 200}.CheckPresent(client)));
}

// The fixtures are never made anew: see their README.
TEST(Backup, TheDataDirectoryAndTheBackupOfFormat1StillOpen) {
  const std::string keys = ReadFile(kFormat1 / "keys.jsonl");
  ASSERT_THAT(keys, HasSubstr("expires_at"));
  TestCluster cluster(1, kFewRanges);
  Node& node = cluster["n1"];
  node.Kill();
  fs::remove_all(node.data_dir());
  fs::create_directory(node.data_dir());
  ASSERT_TRUE(Exited(Exec({"tar", "-xf", kFormat1 / "data.tar.gz", "-C", node.data_dir()}), 0));

  node.Start();
  ASSERT_TRUE(cluster.AwaitSettled(1));
  EXPECT_EQ(Exported(cluster), keys);
  Empty(cluster);
  const Output restored = cluster.Cli({"restore", kFormat1 / "backup"});
  EXPECT_TRUE(Exited(restored, 0, "the deadline has passed: 1 key"));
  EXPECT_THAT(restored.out, Not(HasSubstr("ranges")));
  EXPECT_EQ(Exported(cluster), keys);
}

}  // namespace
}  // namespace gyre::harness
