// Who belongs to a cluster, and what becomes of a data directory that is not what it seems.

#include <fmt/format.h>

#include "storage/rocks/data_directory.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// The node must be down.
void CopyDirectory(const Node& node, const fs::path& to) {
  fs::copy(node.data_dir(), to, fs::copy_options::recursive);
}

// Rewrites rows behind the node's back, with valid checksums. Returns how many.
int AlterRows(const Node& node, std::string_view from, std::string_view to) {
  const std::unique_ptr<storage::Engine> engine =
      storage::OpenDataDirectory(node.data_dir(), {}).value();
  int altered = 0;
  for (auto row = engine->Scan({"", "\xff"}); row->Valid(); row->Next()) {
    std::string value(row->value());
    const size_t at = value.find(from);
    if (at == std::string::npos) continue;
    value.replace(at, from.size(), to);
    altered += engine->Write({.writes = {{row->key(), value}}}).ok();
  }
  return altered;
}

TEST(Identity, VerifyNamesTheRangeAndTheNodeOfAnAlteredReplica) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  ASSERT_TRUE(IsOk(Dataset{}.Write(client)));
  ASSERT_TRUE(IsOk(client.Put("cart", "three pears")));
  ASSERT_TRUE(Exited(cluster.Verify(), 0));

  // A node that restarts may fetch its latest writes again, which would mend this one.
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(IsOk(client.Increment("{cart}:later")));
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(Exited(cluster["n2"].Stop(), 0));
  ASSERT_EQ(AlterRows(cluster["n2"], "three pears", "three bears"), 1);
  cluster["n2"].Start();
  ASSERT_TRUE(cluster.AwaitSettled(3));

  const Output verify = cluster.Verify();
  EXPECT_TRUE(Exited(verify, 1, "n2"));
  EXPECT_THAT(verify.out, testing::ContainsRegex(
                              fmt::format("\\b{}\\b.*n2", RangeOf(cluster.Status(), "cart"))));
  EXPECT_THAT(verify.out, testing::Not(testing::AnyOf(HasSubstr("n1"), HasSubstr("n3"))));
}

TEST(Identity, NodeThatStartsFromAnOldCopyOfItsDirectoryIsRefused) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  ASSERT_TRUE(IsOk(client.Put("cart", "three pears")));

  Node& node = cluster["n3"];
  const TempDir backups;
  node.Kill();
  CopyDirectory(node, backups / "n3");
  node.Start();
  ASSERT_TRUE(cluster.AwaitSettled(3));
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(IsOk(client.Put("cart", "one plum")));
  ASSERT_TRUE(Exited(cluster.Verify(), 0));

  node.Kill();
  fs::remove_all(node.data_dir());
  fs::rename(backups / "n3", node.data_dir());
  node.Start();
  EXPECT_TRUE(Exited(node.AwaitExit(), 1, "gyre replace"));
  EXPECT_EQ(ValueOf(client, "cart"), "one plum");
}

TEST(Identity, CopyOfALiveNodesDirectoryIsRefusedAndTheOriginalCarriesOn) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Node& original = cluster["n3"];
  Node& clone = cluster.Prepare("clone");
  original.Kill();
  CopyDirectory(original, clone.data_dir());
  original.Start();
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Load load(cluster.EveryDoor());
  ASSERT_TRUE(load.AwaitProgress());

  clone.Start();
  EXPECT_TRUE(Exited(clone.AwaitExit(), 1, "cop"));
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(load.AwaitProgress());
  EXPECT_TRUE(NoticedNothing(load));
  EXPECT_TRUE(Eventually([&] {
    const v1::NodeStatus status = Find(cluster.Status(), "n3");
    return status.up() && status.address() == original.doors().grpc();
  }));
}

TEST(Identity, SecondNodeWithAMembersNameIsNotAdmittedAndSaysWhy) {
  TestCluster cluster(1, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(1));
  ASSERT_TRUE(cluster.AddPending("n1", {"--auto-join"}));
  Node& namesake = cluster["n1"];

  EXPECT_TRUE(Eventually([&] { return Contains(namesake.log(), "--name"); }));
  EXPECT_TRUE(Exited(cluster.Cli({"join", "n1", "--yes"}), 3, "name"));
  EXPECT_EQ(cluster.Status().ring().epoch(), 1);
}

TEST(Founding, NodesThatMissASeedHoldNoDataUntilInit) {
  TestCluster cluster(0, kFewRanges);
  Node& first = cluster.Prepare("n1", {"--seeds", FreeDoors().grpc()});
  first.Start();
  ASSERT_TRUE(cluster.AddPending("n2", {"--seeds", first.doors().grpc()}));
  EXPECT_TRUE(Exited(cluster.Cli({"put", "cart", "pears"}), 3, "gyre init"));
  EXPECT_TRUE(Exited(cluster.Cli({"status"}), 1, "gyre init"));
  EXPECT_FALSE(first.ready());

  ASSERT_TRUE(Exited(cluster.Cli({"init", "--yes"}), 0));
  ASSERT_TRUE(cluster.AwaitSettled(2));
  EXPECT_TRUE(Exited(cluster.Cli({"put", "cart", "pears"}), 0));
}

}  // namespace
}  // namespace gyre::harness
