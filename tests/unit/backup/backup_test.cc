// The format of a backup, and what a restore makes of several.

#include <fstream>
#include <map>
#include <sstream>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "backup/format.h"
#include "backup/plan.h"
#include "backup/writer.h"
#include "base/text.h"
#include "membership/phases.h"
#include "membership/planner.h"
#include "tests/support/messages.h"
#include "tests/support/temporary_directory.h"

namespace gyre::backup {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

using Strings = std::map<std::string, std::string>;

constexpr std::chrono::system_clock::time_point kTakenAt =
    std::chrono::sys_days(std::chrono::year(2030) / 1 / 1);

std::vector<v1::Member> Members(int first, int last) {
  std::vector<v1::Member> members;
  for (int id = first; id <= last; ++id) {
    members.push_back(Parse<v1::Member>(fmt::format("id: {0} name: 'n{0}' weight: 1", id)));
  }
  return members;
}

// Two ranges, both on n1, n2 and n3.
RingPtr SmallRing(ClusterId cluster = ClusterId{7}) {
  return FirstRing(cluster, PlanFirstLayout(Members(1, 3), 3, 2)->layout);
}

struct Copy {
  int range = 0;
  Strings strings;
  std::string position = "seq: 9";
};

class Rows {
 public:
  explicit Rows(const Strings& strings) : next_(strings.begin()), end_(strings.end()) {}

  bool Valid() const { return next_ != end_; }
  void Next() { ++next_; }
  std::string key() const { return next_->first; }
  std::string value() const {
    v1::Value value;
    value.set_revision(1);
    value.set_data(next_->second);
    return value.SerializeAsString();
  }

 private:
  Strings::const_iterator next_;
  Strings::const_iterator end_;
};

std::vector<v1::Chunk> ChunksOf(const Copy& copy) {
  std::vector<v1::Chunk> chunks;
  Rows rows(copy.strings);
  const auto keep = [&](const v1::Chunk& chunk) {
    chunks.push_back(chunk);
    return absl::OkStatus();
  };
  GYRE_CHECK(
      Pack(static_cast<RangeId>(copy.range), Parse<v1::Position>(copy.position), rows, keep).ok());
  return chunks;
}

// Each fills a block by itself.
Strings Blocks(const std::string& prefix, int count) {
  Strings strings;
  for (int i = 0; i < count; ++i) strings[prefix + std::to_string(i)].assign(kBlockBytes, 'v');
  return strings;
}

std::string ReadFile(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

void WriteFile(const fs::path& path, const std::string& bytes) { std::ofstream(path) << bytes; }

// Empty if the backup is sound.
std::string FaultOf(const fs::path& path) {
  const absl::StatusOr<Reader> reader = Reader::Open(path);
  const absl::Status status =
      reader.ok() ? reader->ReadAll([](v1::Item&) { return absl::OkStatus(); }) : reader.status();
  return std::string(MessageOf(status));
}

Strings Restored(const Plan& plan) {
  Strings strings;
  const auto keep = [&](v1::Item& item) {
    EXPECT_TRUE(strings.emplace(item.key(), item.value()).second);
    return absl::OkStatus();
  };
  EXPECT_EQ(ReadInTurns(plan, keep), absl::OkStatus());
  EXPECT_EQ(strings.size(), plan.keys);
  return strings;
}

class Backups : public testing::Test {
 protected:
  fs::path NewPath() { return directory_.path() / std::to_string(++count_); }

  // It also joins `readers`, which ends every earlier plan.
  fs::path Write(const std::vector<Copy>& copies, int salvaged_from = 0) {
    fs::path path = NewPath();
    const std::unique_ptr<Writer> writer = Writer::Create(path).value();
    for (const Copy& copy : copies) {
      for (const v1::Chunk& chunk : ChunksOf(copy)) GYRE_CHECK(writer->Add(chunk).ok());
    }
    GYRE_CHECK(writer->Commit(*ring, kTakenAt, static_cast<NodeId>(salvaged_from)).ok());
    readers.push_back(Reader::Open(path).value());
    return path;
  }

  Plan Planned() const { return MakePlan(readers).value(); }

  RingPtr ring = SmallRing();
  std::vector<Reader> readers;

 private:
  TemporaryDirectory directory_;
  int count_ = 0;
};

TEST_F(Backups, HoldAnyKeyAndValue) {
  const Strings edges = {
      {"", ""},
      {std::string("\0\xff", 2), "\r\n"},
      {"a", std::string(kBlockBytes - 100, 'v')},
      {std::string(kMaxKeyBytes, 'k'), std::string(kMaxValueBytes, 'v')},
  };
  Write({{1, edges}, {0, {}}});
  EXPECT_TRUE(Restored(Planned()) == edges);
}

TEST_F(Backups, AreReadFromAllRangesInTurn) {
  Write({{0, Blocks("a", 3)}, {1, Blocks("b", 2)}});
  std::vector<std::string> keys;
  const auto keep = [&](v1::Item& item) {
    keys.push_back(item.key());
    return absl::OkStatus();
  };
  EXPECT_EQ(ReadInTurns(Planned(), keep), absl::OkStatus());
  EXPECT_THAT(keys, ElementsAre("a0", "b0", "a1", "b1", "a2"));
}

TEST_F(Backups, KeepNothingOfARangeThatWasCutShort) {
  const fs::path path = NewPath();
  const std::unique_ptr<Writer> writer = Writer::Create(path).value();
  const std::vector<v1::Chunk> cut = ChunksOf({0, Blocks("old", 3)});
  v1::Chunk flipped = cut[1];
  ++flipped.mutable_rows()->back();
  ASSERT_TRUE(writer->Add(cut[0]).ok());
  EXPECT_FALSE(writer->Add(cut[2]).ok());
  EXPECT_FALSE(writer->Add(flipped).ok());
  ASSERT_TRUE(writer->Add(cut[1]).ok());

  ASSERT_TRUE(writer->Add(ChunksOf({1, {{"b", "2"}}})[0]).ok());
  ASSERT_TRUE(writer->Add(ChunksOf({0, {{"a", "1"}}})[0]).ok());
  EXPECT_FALSE(writer->Add(cut[0]).ok());
  EXPECT_THAT(FaultOf(path), HasSubstr("is unfinished"));
  ASSERT_TRUE(writer->Commit(*ring, kTakenAt).ok());
  readers.push_back(Reader::Open(path).value());
  EXPECT_THAT(Restored(Planned()), ElementsAre(Pair("a", "1"), Pair("b", "2")));
}

TEST_F(Backups, OverwriteNothingAndLeaveNothingIfAbandoned) {
  const fs::path finished = Write({{0}, {1}});
  EXPECT_THAT(Writer::Create(finished).status().ToString(), HasSubstr("is not empty"));
  EXPECT_EQ(FaultOf(finished), "");

  const fs::path abandoned = NewPath();
  EXPECT_TRUE(Writer::Create(abandoned).value()->Add(ChunksOf({0, {{"a", "1"}}})[0]).ok());
  EXPECT_TRUE(fs::is_empty(abandoned));
  EXPECT_THAT(FaultOf(abandoned), HasSubstr("there is no backup"));
}

TEST_F(Backups, AreRefusedIfAnyByteIsChangedLostOrAdded) {
  const fs::path path = Write({{0, {{"a", "1"}, {"b", "2"}}}, {1, {{"c", "3"}}}});
  for (const char* name : {kManifestFile, kDataFile}) {
    const std::string sound = ReadFile(path / name);
    const auto fault_with = [&](const std::string& bytes) {
      fs::remove(path / name);  // Overwriting would have some file systems sync it.
      WriteFile(path / name, bytes);
      return FaultOf(path);
    };
    for (size_t at = 0; at < sound.size(); ++at) {
      std::string changed = sound;
      changed[at] ^= 0x10;
      EXPECT_THAT(fault_with(changed), HasSubstr("is damaged")) << name << " " << at;
      EXPECT_THAT(fault_with(sound.substr(0, at)), HasSubstr("is damaged")) << name << " " << at;
    }
    EXPECT_THAT(fault_with(sound + '\0'), HasSubstr("is damaged"));
    EXPECT_EQ(fault_with(sound), "");
  }
  fs::remove(path / kDataFile);
  EXPECT_THAT(FaultOf(path), HasSubstr("its DATA is missing"));
}

TEST_F(Backups, AreRefusedWithTheDataOfAnother) {
  const fs::path monday = Write({{0, {{"a", "1"}}}, {1}});
  const fs::path tuesday = Write({{0, {{"a", "2"}}}, {1}});
  fs::rename(monday / kDataFile, tuesday / kDataFile);
  EXPECT_THAT(FaultOf(tuesday), HasSubstr("other rows than the MANIFEST lists"));
}

TEST_F(Backups, AreRefusedByNameIfTheyAreNewer) {
  const fs::path path = NewPath();
  fs::create_directory(path);
  WriteFile(path / kManifestFile, "gyre backup format 2\nanything");
  EXPECT_THAT(FaultOf(path), HasSubstr("has format 2, and this gyre reads only format 1"));
}

TEST_F(Backups, AreRefusedTogetherIfTheirClustersDiffer) {
  Write({{0}, {1}});
  ring = SmallRing(ClusterId{8});
  Write({{0}, {1}});
  EXPECT_THAT(MakePlan(readers).status().ToString(), HasSubstr("different clusters"));
}

TEST_F(Backups, GiveEachRangeFromTheHighestPositionNotTheHighestSeq) {
  Write({{0, {{"lost", ""}}, "ballot { epoch: 1 round: 1 node: 3 } seq: 90"},
         {1, {{"b", "new"}}, "ballot { epoch: 1 round: 1 node: 1 } seq: 8"}},
        1);
  const uint64_t first_id = Planned().id;
  Write({{0, {{"a", "new"}}, "ballot { epoch: 1 round: 2 node: 2 } seq: 50"},
         {1, {{"b", "old"}, {"deleted", ""}}, "ballot { epoch: 1 round: 1 node: 1 } seq: 7"}},
        2);
  const Plan plan = Planned();
  EXPECT_THAT(Restored(plan), ElementsAre(Pair("a", "new"), Pair("b", "new")));
  EXPECT_THAT(plan.doubtful, IsEmpty());

  EXPECT_NE(plan.id, first_id);
  const uint64_t id = plan.id;
  std::swap(readers[0], readers[1]);
  EXPECT_EQ(Planned().id, id);
}

TEST_F(Backups, SayWhatAMinorityCannotVouchFor) {
  Write({{1, {{"b", "2"}}}}, 3);
  Write({{1, {{"b", "2"}}}}, 3);
  EXPECT_THAT(Planned().missing, ElementsAre(0));
  EXPECT_THAT(Planned().doubtful, ElementsAre(1));
  EXPECT_THAT(Planned().unsalvaged, ElementsAre("n1", "n2"));

  // An older backup of the live cluster fills the gap, but not with the latest writes.
  Write({{0, {{"a", "1"}}}, {1, {}, "seq: 1"}});
  EXPECT_THAT(Restored(Planned()), ElementsAre(Pair("a", "1"), Pair("b", "2")));
  EXPECT_THAT(Planned().doubtful, ElementsAre(0, 1));
}

TEST_F(Backups, NeedBothMajoritiesOfAJointRing) {
  Write({{0}, {1}}, 1);
  const v1::Layout next = PlanNextLayout(ring->proto().current(), Members(4, 6), 3)->layout;
  ring = BeginChange(*ring, next, {});
  Write({{0}, {1}}, 2);
  EXPECT_THAT(Planned().doubtful, IsEmpty());

  ring = AdvanceChange(*ring);
  Write({{0}, {1}}, 4);
  EXPECT_THAT(Planned().doubtful, ElementsAre(0, 1));
  Write({{0}, {1}}, 5);
  EXPECT_THAT(Planned().doubtful, IsEmpty());
}

TEST_F(Backups, LeapPastWhatAnEarlierRestoreOfThemCanHaveIssued) {
  Write({{0}, {1}});
  const uint64_t first = SeqToLeapTo(readers, kTakenAt + 1h);
  EXPECT_GE(SeqToLeapTo(readers, kTakenAt + 1h + 1s), first + 1'000'000);
  EXPECT_LT(SeqToLeapTo(readers, kTakenAt + 24h * 365 * 100), kHighestLeap);

  // With a clock that was never set.
  Write({{0, {}, fmt::format("seq: {}", first + 5)}, {1}});
  EXPECT_GT(SeqToLeapTo(readers, {}), first + 1'000'000'000'000);
}

}  // namespace
}  // namespace gyre::backup
