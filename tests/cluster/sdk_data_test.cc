// The SDK's calls beyond single strings, against real nodes.

#include <future>
#include <map>

#include "base/limits.h"
#include "tests/cluster/testing.h"

namespace gyre::harness {
namespace {

using testing::ElementsAre;
using testing::Pair;
using enum absl::StatusCode;

std::vector<Item> Drain(Scanner& scanner) {
  std::vector<Item> all;
  for (std::vector<Item> page; !(page = scanner.Next().value()).empty();) {
    std::ranges::move(page, std::back_inserter(all));
  }
  return all;
}

Words KeysOf(Scanner scanner) {
  Words keys;
  for (const Item& item : Drain(scanner)) keys.push_back(item.key);
  return keys;
}

// Applies changes to `copy` until it is `wanted`. Revisions must never fall.
testing::AssertionResult Follow(Watcher& watcher, std::map<std::string, Item>& copy,
                                const std::map<std::string, std::string>& wanted) {
  const auto same = [](const auto& have, const auto& want) {
    return have.first == want.first && have.second.value == want.second;
  };
  while (!std::ranges::equal(copy, wanted, same)) {
    const absl::StatusOr<std::vector<KeyChange>> changes = watcher.Next(kPatience);
    if (!changes.ok()) return IsOk(changes);
    if (changes->empty()) return testing::AssertionFailure() << "a change never came";
    for (const KeyChange& change : *changes) {
      Item& item = copy[change.item.key];
      if (change.item.revision < item.revision)
        return testing::AssertionFailure() << item.key << " went back";
      item = change.item;
      if (change.deleted) copy.erase(change.item.key);
    }
  }
  return testing::AssertionSuccess();
}

void CheckDeadlines(Client& client) {
  ASSERT_TRUE(IsOk(client.Put("session", "Ada", {.ttl = 1h})));
  const std::optional<Deadline> deadline = client.Get("session").value().expires_at;
  ASSERT_TRUE(deadline);
  const KeyInfo info = client.Inspect("session").value();
  EXPECT_EQ(info.length, 3);
  EXPECT_EQ(info.expires_at, deadline);
  EXPECT_TRUE(info.ttl > 30min && info.ttl <= 1h);

  ASSERT_TRUE(IsOk(client.Put("session", "Bo", {.keep_ttl = true})));
  EXPECT_EQ(client.Append("session", "b").value(), 3);
  EXPECT_EQ(client.Get("session").value().expires_at, deadline);
  ASSERT_TRUE(IsOk(client.ExpireAt("session", *deadline + 1s)));
  EXPECT_EQ(client.Get("session").value().expires_at, *deadline + 1s);
  EXPECT_TRUE(client.Persist("session").value());
  EXPECT_FALSE(client.Persist("session").value());

  EXPECT_TRUE(Failed(client.Put("session", "", {.ttl = 0s}).status(), kInvalidArgument, "above 0"));
  EXPECT_TRUE(Failed(client.Increment("session", 1, {.ttl = 1s}).status(), kInvalidArgument));
  ASSERT_TRUE(IsOk(client.Expire("session", std::chrono::milliseconds::max())));
  EXPECT_EQ(ValueOf(client, "session"), "Bob");
  ASSERT_TRUE(IsOk(client.Expire("session", 1ms)));
  EXPECT_TRUE(Eventually([&] { return absl::IsNotFound(client.Get("session").status()); }));
  EXPECT_TRUE(Failed(client.Expire("session", 1h), kNotFound));
}

void CheckConditions(Client& client) {
  EXPECT_TRUE(Failed(client.Put("lock", "a", {.if_present = true}).status(), kFailedPrecondition));
  ASSERT_TRUE(IsOk(client.Put("lock", "")));
  EXPECT_TRUE(IsOk(client.Put("lock", "a", {.if_value = ""})));
  EXPECT_TRUE(Failed(client.Put("lock", "b", {.if_value = ""}).status(), kFailedPrecondition));
  EXPECT_TRUE(Failed(client.Delete("lock", {.if_value = "b"}).status(), kFailedPrecondition));
  EXPECT_TRUE(client.Delete("lock", {.if_value = "a"}).value());
}

void CheckHashes(Client& client) {
  ASSERT_TRUE(IsOk(client.PutFields("{u}1", {{"name", "Ada"}, {"city", ""}}, {.ttl = 1h})));
  EXPECT_EQ(client.IncrementField("{u}1", "age", 36).value().value, 36);
  EXPECT_THAT(client.GetFields("{u}1", {"age", "nothing", "city"}).value().fields,
              ElementsAre(Pair("age", "36"), Pair("city", "")));
  EXPECT_EQ(client.DeleteFields("{u}1", {"city", "nothing"}).value(), 1);
  EXPECT_TRUE(client.Inspect("{u}1").value().is_hash);
  EXPECT_TRUE(Failed(client.Get("{u}1").status(), kFailedPrecondition, "hash"));
  EXPECT_TRUE(Failed(client.PutFields("{u}1", {}).status(), kInvalidArgument));

  ASSERT_TRUE(IsOk(client.Copy("{u}1", "{u}2")));
  EXPECT_TRUE(
      Failed(client.Rename("{u}1", "{u}2", {.if_absent = true}).status(), kFailedPrecondition));
  EXPECT_TRUE(Failed(client.Rename("{u}1", "{elsewhere}").status(), kInvalidArgument, "{tag}"));
  const Revision renamed = client.Rename("{u}1", "{u}3").value();
  EXPECT_THAT(KeysOf(client.Scan("{u}")), ElementsAre("{u}2", "{u}3"));
  const Hash hash = client.GetFields("{u}3").value();
  EXPECT_THAT(hash.fields, ElementsAre(Pair("name", "Ada"), Pair("age", "36")));
  EXPECT_EQ(hash.revision, renamed);
  EXPECT_TRUE(hash.expires_at);
}

void CheckBatches(Client& client) {
  const Revision cart = client.Put("{a}cart", "pears").value();
  Batch batch;
  batch.RequireRevision("{a}cart", cart)
      .Get("{a}cart")
      .Delete("{a}cart")
      .Get("{a}cart")
      .Increment("{a}orders", 2)
      .Expire("{a}orders", 1h);
  const std::vector<Batch::Result> results = client.Apply(batch).value();
  ASSERT_EQ(results.size(), 5);
  EXPECT_EQ(results[0].value, "pears");
  EXPECT_FALSE(results[2].found);
  EXPECT_EQ(results[3].number, 2);
  EXPECT_TRUE(Failed(client.Apply(batch).status(), kFailedPrecondition, "step 1"));

  const auto after_a_write = [] { return std::move(Batch().Increment("{a}orders")); };
  EXPECT_TRUE(
      Failed(client.Apply(after_a_write().Put("{a}orders", "", {.if_absent = true})).status(),
             kFailedPrecondition, "step 2"));
  EXPECT_TRUE(Failed(client.Apply(after_a_write().Put("{b}", "")).status(), kInvalidArgument));
  EXPECT_TRUE(Failed(client.Apply(after_a_write().Expire("{a}", 0s)).status(), kInvalidArgument));
  EXPECT_TRUE(Failed(client.Apply(Batch()).status(), kInvalidArgument, "empty"));
  EXPECT_EQ(ValueOf(client, "{a}orders"), "2");
}

void CheckManyKeys(Client& client) {
  const Deadline deadline = std::chrono::sys_days(std::chrono::year(2200) / 1 / 1);
  const auto written =
      client
          .MultiPut({{.key = "m:1", .value = "replaced"},
                     {.key = "m:2", .fields = {{"f", "v"}}, .expires_at = deadline},
                     {.key = "m:1", .value = "one"},
                     {.key = "m:3", .value = "late", .expires_at = Deadline()}})
          .value();
  for (const absl::StatusOr<Revision>& each : written) EXPECT_TRUE(IsOk(each));
  const auto read = client.MultiGet({"m:3", "m:2", "m:1"}).value();
  EXPECT_TRUE(Failed(read.at(0).status(), kNotFound));
  EXPECT_TRUE(Failed(read.at(1).status(), kFailedPrecondition));
  EXPECT_EQ(read.at(2).value().value, "one");
  const Item hash = client.Scan("m:", {.after = "m:1"}).Next().value().at(0);
  EXPECT_THAT(hash.fields, ElementsAre(Pair("f", "v")));
  EXPECT_EQ(hash.expires_at, deadline);

  EXPECT_TRUE(client.MultiGet({}).value().empty());
  EXPECT_TRUE(Failed(client.MultiDelete({"m:1", std::string(kMaxKeyBytes + 1, 'k')}).status(),
                     kInvalidArgument));
  const auto deleted = client.MultiDelete({"m:1", "m:3"}).value();
  EXPECT_TRUE(deleted.at(0).value());
  EXPECT_FALSE(deleted.at(1).value());

  ASSERT_TRUE(IsOk(Dataset{.prefix = "m:", .keys = 200}.Write(client)));
  ASSERT_TRUE(IsOk(client.Put("m", "is outside")));
  EXPECT_EQ(KeysOf(client.Scan("m:", {.limit = 150, .keys_only = true})).size(), 150);
  const uint64_t count = client.CountPrefix("m:").value();
  EXPECT_EQ(count, KeysOf(client.Scan("m:")).size());
  EXPECT_TRUE(Failed(client.DeletePrefix("").status(), kInvalidArgument, "everything"));
  EXPECT_EQ(client.DeletePrefix("m:").value(), count);
  EXPECT_THAT(KeysOf(client.Scan("m")), ElementsAre("m"));
}

void CheckLargeValuesInAScan(Client& client) {
  std::map<std::string, std::string> values;
  for (const size_t size : {size_t{0}, 40 * kKiB, kMiB, 2 * kMiB, 4 * kMiB, kMaxValueBytes}) {
    const std::string key = "large:" + std::to_string(size);
    ASSERT_TRUE(IsOk(client.Put(key, values[key] = std::string(size, key.back()))));
  }
  Scanner scanner = client.Scan("large:");
  std::map<std::string, std::string> scanned;
  for (Item& item : Drain(scanner)) scanned[item.key] = std::move(item.value);
  EXPECT_TRUE(scanned == values);
}

TEST(SdkData, EveryCallBehavesAsDocumented) {
  TestCluster cluster(1, kFewRanges);
  Client client = cluster.Connect();
  CheckDeadlines(client);
  CheckConditions(client);
  CheckHashes(client);
  CheckBatches(client);
  CheckManyKeys(client);
  CheckLargeValuesInAScan(client);
}

TEST(SdkData, WatchersResumeElsewhereAndOutliveTheirClients) {
  TestCluster cluster(1, kFewRanges);
  std::optional<Client> first = cluster.Connect();
  Watcher watcher = first->WatchKey("{c}art").value();
  Scanner scanner = first->Scan("");
  ASSERT_TRUE(IsOk(first->Put("{c}artwheel", "is another key")));
  EXPECT_TRUE(watcher.Next(10ms).value().empty());
  const Revision revision = first->Put("{c}art", "pears").value();
  const KeyChange put = watcher.Next(kPatience).value().at(0);
  EXPECT_EQ(put.item.value, "pears");
  EXPECT_EQ(put.item.revision, revision);

  std::future<absl::Status> waiting =
      std::async(std::launch::async, [&] { return watcher.Next().status(); });
  first.reset();
  EXPECT_TRUE(Failed(waiting.get(), kCancelled));
  EXPECT_TRUE(Failed(scanner.Next().status(), kCancelled));

  Client second = cluster.Connect();
  ASSERT_TRUE(IsOk(second.Expire("{c}art", 1ms)));
  Watcher resumed = second.WatchKey("{c}art", {.bookmark = watcher.Bookmark()}).value();
  std::map<std::string, Item> copy = {{"{c}art", put.item}};
  EXPECT_TRUE(Follow(resumed, copy, {})) << "an expiry is a change, though nobody reads the key";
  EXPECT_TRUE(Failed(second.Watch("", {.bookmark = "?"}).status(), kInvalidArgument, "bookmark"));
}

TEST(SdkData, AScanAndAWatchGoThroughACrashAndAJoin) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(cluster.AddPending("n4"));
  Client client = cluster.Connect();
  // More than a scan's first round takes, so that it goes on asking as the cluster changes.
  const Dataset data = {.keys = 3000, .value_bytes = 8 * kKiB};
  ASSERT_TRUE(IsOk(data.Write(client)));
  std::map<std::string, int> indexes;
  for (int index = 0; index < data.keys; ++index) indexes[data.Key(index)] = index;

  Scanner scanner = client.Scan(data.prefix);
  auto expected = indexes.begin();
  const auto scan_page = [&] {
    for (const std::vector<Item> page = scanner.Next().value(); const Item& item : page) {
      ASSERT_NE(expected, indexes.end());
      ASSERT_EQ(item.key, expected->first);
      ASSERT_TRUE(item.value == data.Value(expected++->second));
    }
  };
  Watcher watcher = client.Watch("w:").value();
  std::map<std::string, std::string> written;
  std::map<std::string, Item> copy;
  const auto go_on = [&](const std::string& value) {
    scan_page();
    ASSERT_NE(expected, indexes.end());
    std::vector<Item> items(200);
    for (size_t i = 0; i < items.size(); ++i) {
      items[i] = {.key = "w:" + std::to_string(i), .value = value};
      written[items[i].key] = value;
    }
    ASSERT_TRUE(IsOk(client.MultiPut(items)));
    ASSERT_TRUE(client.Delete(written.extract("w:7").key()).value());
    ASSERT_TRUE(Follow(watcher, copy, written));
  };

  ASSERT_NO_FATAL_FAILURE(go_on("calm"));
  cluster["n2"].Kill();
  ASSERT_NO_FATAL_FAILURE(go_on("crashed"));
  cluster["n2"].Start();
  ASSERT_TRUE(cluster.AwaitSettled(3));
  ASSERT_TRUE(Exited(cluster.Cli({"join", "n4", "--yes", "--detach"}), 0));
  ASSERT_NO_FATAL_FAILURE(go_on("moving"));
  ASSERT_TRUE(cluster.AwaitSettled(4));
  ASSERT_NO_FATAL_FAILURE(go_on("moved"));
  for (int pages = 0; expected != indexes.end() && pages < data.keys; ++pages)
    ASSERT_NO_FATAL_FAILURE(scan_page());
  EXPECT_EQ(expected, indexes.end());
  EXPECT_TRUE(scanner.Next().value().empty());
}

TEST(SdkData, WithoutAMajorityStaleReadsGoOnAndAScanWaitsWhereItWas) {
  TestCluster cluster(3, kFewRanges);
  ASSERT_TRUE(cluster.AwaitSettled(3));
  Client client = cluster.Connect();
  ASSERT_TRUE(IsOk(client.Put("cart", "pears")));
  // The next write to its range tells the followers that it is committed.
  ASSERT_TRUE(IsOk(client.Put("{cart}:later", "")));
  ASSERT_TRUE(Exited(cluster.Verify(), 0));
  Watcher watcher = client.Watch("cart").value();
  cluster["n2"].Kill();
  cluster["n3"].Kill();

  EXPECT_EQ(client.Get("cart", {.stale = true}).value().value, "pears");
  EXPECT_EQ(client.MultiGet({"cart"}, {.stale = true}).value().at(0).value().value, "pears");
  EXPECT_EQ(cluster.Cli({"get", "cart", "--stale"}).out, "pears");
  EXPECT_TRUE(
      Failed(client.MultiGet({"cart"}, {.timeout = 300ms}).value().at(0).status(), kAborted));
  EXPECT_TRUE(Failed(client.Watch("", {.timeout = 300ms}).status(), kAborted));
  Scanner scanner = client.Scan("cart", {.timeout = 1s});
  EXPECT_TRUE(Failed(scanner.Next().status(), kAborted));

  cluster["n2"].Start();
  absl::StatusOr<std::vector<Item>> page;
  ASSERT_TRUE(Eventually([&] { return (page = scanner.Next()).ok(); }));
  EXPECT_EQ(page->at(0).value, "pears");
  ASSERT_TRUE(IsOk(client.Put("cart", "plums")));
  std::map<std::string, Item> copy;
  EXPECT_TRUE(Follow(watcher, copy, {{"cart", "plums"}}));
}

}  // namespace
}  // namespace gyre::harness
