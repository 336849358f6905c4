#include "storage/rocks/data_directory.h"

#include <fstream>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "tests/support/temporary_directory.h"
#include "tests/unit/storage/fixtures.h"

namespace gyre::storage {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

constexpr RangeId kRange{7};

void WriteFile(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

class DataDirectory : public testing::Test {
 protected:
  void Open() {
    Close();
    auto opened = OpenDataDirectory(path, {.memory_bytes = 64 * kMiB});
    GYRE_CHECK(opened.ok());
    engine = *std::move(opened);
    store = OpenStore(*engine, {.journal_bytes = kMiB, .checkpoint_bytes = 256 * kKiB});
  }

  void Close() {
    store.reset();
    engine.reset();
  }

  void Put(const std::string& key, const std::string& value) {
    Write(*store, kRange, {{key, value}});
    Sync(*store, *engine);
  }

  // A mebibyte that does not compress.
  RowMap Bulk() {
    RowMap rows;
    for (uint64_t i = 0; i < 256; ++i) rows[NumberKey(i)] = RandomBytes(random, 4 * kKiB);
    return rows;
  }

  std::string Error() const { return OpenDataDirectory(path, {}).status().ToString(); }

  std::string ErrorThatChangesNothing() const {
    const RowMap before = Contents();
    std::string error = Error();
    EXPECT_TRUE(Contents() == before);
    return error;
  }

  RowMap Contents() const {
    RowMap contents;
    for (const auto& entry : fs::recursive_directory_iterator(path)) {
      contents[entry.path()] = entry.is_regular_file() ? ReadFile(entry.path()) : "";
    }
    return contents;
  }

  // Oldest first.
  std::vector<fs::path> Files(std::string_view extension) const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::directory_iterator(path / "rocksdb")) {
      if (entry.path().extension() == extension) files.push_back(entry.path());
    }
    std::ranges::sort(files);
    return files;
  }

  uint64_t TableBytes() const {
    uint64_t bytes = 0;
    for (const fs::path& file : Files(".sst")) {
      std::error_code deleted;
      const uint64_t size = fs::file_size(file, deleted);
      if (!deleted) bytes += size;
    }
    return bytes;
  }

  bool TablesShrinkBelow(uint64_t bytes) const {
    for (int tries = 0; tries < 6000 && TableBytes() >= bytes; ++tries) {
      std::this_thread::sleep_for(10ms);
    }
    return TableBytes() < bytes;
  }

  static void FlipByteOf(std::string_view text, const fs::path& file) {
    std::string bytes = ReadFile(file);
    bytes.at(bytes.find(text)) ^= 1;
    WriteFile(file, bytes);
  }

  std::mt19937_64 random;
  const TemporaryDirectory parent;
  const fs::path path = parent.path() / "nodes" / "n1";
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Store> store;
};

TEST_F(DataDirectory, IsMadeWithItsParentsAndKeepsWhatWasSynced) {
  Open();
  EXPECT_EQ(store->usage().keys, 0);
  EXPECT_GT(store->usage().free_bytes, 0);
  Put("cart", "three pears");
  Open();
  EXPECT_EQ(store->Read(kRange, "cart"), "three pears");
  EXPECT_EQ(store->usage().keys, 1);
}

TEST_F(DataDirectory, MayBeTheRootOfAFileSystemOrAnUnfinishedFirstStart) {
  fs::create_directories(path / "lost+found");
  fs::create_directories(path / "rocksdb");
  WriteFile(path / "FORMAT.new", "gyre");
  WriteFile(path / "rocksdb" / "CURRENT", "MANI");
  EXPECT_EQ(Error(), "OK");
}

TEST_F(DataDirectory, IsRefusedWhileAnotherHasIt) {
  Open();
  EXPECT_THAT(ErrorThatChangesNothing(), AllOf(HasSubstr("locked"), HasSubstr("--data-dir")));
  Close();
  EXPECT_EQ(Error(), "OK");
}

TEST_F(DataDirectory, IsRefusedIfItIsForeign) {
  fs::create_directories(path / "rocksdb");
  EXPECT_THAT(ErrorThatChangesNothing(), HasSubstr("is not Gyre's: it holds rocksdb"));
  WriteFile(path / "FORMAT", "A4, portrait\n");
  EXPECT_THAT(ErrorThatChangesNothing(), HasSubstr("not Gyre's"));
}

TEST_F(DataDirectory, IsRefusedIfItIsNewer) {
  Open();
  Close();
  WriteFile(path / "FORMAT", "gyre data format 2\n");
  EXPECT_THAT(ErrorThatChangesNothing(), HasSubstr("has format 2, and this gyred reads only"));
}

TEST_F(DataDirectory, IsRefusedIfItIsAFile) {
  fs::create_directories(path.parent_path());
  WriteFile(path, "notes");
  EXPECT_THAT(Error(), HasSubstr("Not a directory"));
  EXPECT_EQ(ReadFile(path), "notes");
}

TEST_F(DataDirectory, IsRefusedIfItIsUnwritable) {
  fs::create_directories(path);
  fs::permissions(parent.path(), fs::perms{0755});
  fs::permissions(path, fs::perms{0555});
  constexpr uid_t kNobody = 65534;
  ::setfsuid(kNobody);  // Root may write anywhere. For other users this does nothing.
  const std::string error = Error();
  ::setfsuid(::geteuid());
  EXPECT_THAT(error, HasSubstr("cannot be written: Permission denied"));
  EXPECT_TRUE(fs::is_empty(path));
}

TEST_F(DataDirectory, IsNotStartedAfreshIfItsDatabaseIsGone) {
  Open();
  Close();
  fs::remove(path / "rocksdb" / "CURRENT");
  EXPECT_THAT(Error(), HasSubstr("gyre replace"));
}

TEST_F(DataDirectory, IsRefusedIfASyncedBatchIsDamaged) {
  Open();
  Put("first", "three pears");
  Put("second", "two plums");
  Close();
  FlipByteOf("three pears", Files(".log").back());
  for (int start = 0; start < 2; ++start) {
    EXPECT_THAT(Error(), AllOf(HasSubstr("damaged"), HasSubstr("gyre replace")));
  }
}

TEST_F(DataDirectory, LosesOnlyTheBatchThatAPowerCutTore) {
  Open();
  Put("synced", "three pears");
  Put("torn", std::string(4 * kKiB, 'x'));
  Close();
  const fs::path log = Files(".log").back();
  WriteFile(log, ReadFile(log).replace(kKiB, 512, 512, '\0'));

  Open();
  Put("later", "two plums");
  Open();
  EXPECT_EQ(Drain(*store->Scan(kRange, "")),
            (RowMap{{"later", "two plums"}, {"synced", "three pears"}}));
  EXPECT_EQ(store->state(kRange).position.seq, 2);
}

TEST_F(DataDirectory, ADamagedTableEndsTheProcessInsteadOfServing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Open();
  const RowMap rows = Bulk();
  store->BeginCopy(kRange);
  store->ExtendCopy(kRange, ToRows(rows));
  store->InstallCopy(kRange, {.seq = 1}, {});
  Sync(*store, *engine);
  FlipByteOf(rows.at(NumberKey(100)), Files(".sst").at(0));

  // The child that dies has a directory of its own, which nothing else would remove.
  const auto prepare_to_die = [this] {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("stderr"));
    fs::remove_all(parent.path());
  };
  EXPECT_EXIT((prepare_to_die(), store->Read(kRange, NumberKey(100))), testing::ExitedWithCode(1),
              "checksum mismatch.*gyre replace");
  EXPECT_EXIT((prepare_to_die(), Drain(*store->Scan(kRange, ""))), testing::ExitedWithCode(1),
              "checksum mismatch.*gyre replace");
}

TEST_F(DataDirectory, ErasedRangesGiveTheirSpaceBackByThemselves) {
  Open();
  // Half of the ranges share their files, and half were copied into files of their own.
  for (uint16_t i = 0; i < 4; ++i) {
    Write(*store, RangeId{i}, Bulk());
    const auto copied = static_cast<RangeId>(4 + i);
    store->BeginCopy(copied);
    store->ExtendCopy(copied, ToRows(Bulk()));
    store->InstallCopy(copied, {.seq = 1}, {});
    Sync(*store, *engine);
  }
  Open();
  ASSERT_GT(TableBytes(), 8 * kMiB);

  auto cursor = store->Scan(RangeId{7}, "");
  for (uint16_t i = 1; i < 8; ++i) store->Erase(RangeId{i});
  Sync(*store, *engine);
  EXPECT_EQ(Drain(*cursor).size(), 256);
  cursor.reset();

  EXPECT_TRUE(TablesShrinkBelow(3 * kMiB / 2));
  EXPECT_EQ(Drain(*store->Scan(RangeId{0}, "")).size(), 256);
}

TEST_F(DataDirectory, SpaceComesBackEvenIfTheNodeStopsRightAfterAnErasure) {
  Open();
  for (uint16_t i = 0; i < 4; ++i) Write(*store, RangeId{i}, Bulk());
  Sync(*store, *engine);
  Open();
  store->Erase(RangeId{1});
  store->Erase(RangeId{3});
  Sync(*store, *engine);
  Open();

  EXPECT_TRUE(TablesShrinkBelow(5 * kMiB / 2));
  EXPECT_EQ(Drain(*store->Scan(RangeId{2}, "")).size(), 256);
}

TEST_F(DataDirectory, TheTrimmedJournalGivesItsSpaceBackByItself) {
  Open();
  const std::string key = RandomBytes(random, 60 * kKiB);
  for (int i = 0; i < 200; ++i) Put(key, "");
  EXPECT_TRUE(TablesShrinkBelow(6 * kMiB));  // Of the 12 MiB that were journaled.
  EXPECT_THAT(ChangedKeys(*store, kRange, 190), testing::Optional(testing::ElementsAre(key)));
}

}  // namespace
}  // namespace gyre::storage
