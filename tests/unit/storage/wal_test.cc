#include <filesystem>
#include <random>

#include <gtest/gtest.h>
#include <rocksdb/env.h>

#include "storage/rocks/wal_file_system.h"
#include "storage/rocks/wal_format.h"
#include "tests/support/temporary_directory.h"
#include "tests/unit/storage/fixtures.h"

namespace gyre::storage {
namespace {

class Wal : public testing::Test {
 protected:
  Wal() { GYRE_CHECK(file_system->NewWritableFile(path, {}, &writer, nullptr).ok()); }

  void SyncFrame(size_t size) {
    const std::string payload = RandomBytes(random, size);
    GYRE_CHECK(writer->Append(payload.substr(0, size / 2), {}, nullptr).ok());
    GYRE_CHECK(writer->Append(payload.substr(size / 2), {}, nullptr).ok());
    GYRE_CHECK(writer->Sync({}, nullptr).ok());
    synced += payload;
    frames_end += kFrameHeaderBytes + size + kFrameTrailerBytes;
  }

  // Without most of the zeros at its end, which would only slow the tests down.
  std::string File() const { return ReadFile(path).substr(0, frames_end + 2 * kSectorBytes); }

  // What RocksDB would replay.
  std::optional<std::string> Recovered() const {
    std::string bytes;
    if (!rocksdb::ReadFileToString(file_system.get(), path, &bytes).ok()) return std::nullopt;
    return bytes;
  }

  std::mt19937_64 random;
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "000009.log";
  const std::shared_ptr<rocksdb::FileSystem> file_system = NewWalFileSystem();
  std::unique_ptr<rocksdb::FSWritableFile> writer;
  std::string synced;
  size_t frames_end = 0;
};

TEST_F(Wal, ReturnsFramesOfEverySize) {
  EXPECT_EQ(Recovered(), "");
  for (const size_t size : {1, 4043, 4070, 9, 300'000, 17, 5'000'000, 30'000, 2}) {
    SyncFrame(size);
    EXPECT_TRUE(Recovered() == synced) << size;
  }
}

TEST_F(Wal, SmallFramesDoNotGrowTheFile) {
  SyncFrame(100);
  const size_t size = std::filesystem::file_size(path);
  for (int i = 0; i < 10; ++i) SyncFrame(1000);
  EXPECT_EQ(std::filesystem::file_size(path), size);
}

TEST_F(Wal, APowerCutLosesOnlyTheLastFrameWhicheverOfItsSectorsArrived) {
  // These put a sector's edge after a frame's first byte, inside its header, and before its last.
  SyncFrame(485);
  for (const size_t size : {2012, 1522, 486, 100, 2500}) {
    const std::string before = synced;
    const size_t begin = frames_end;
    SyncFrame(size);
    const std::string whole = File();
    const size_t first = begin / kSectorBytes;
    const size_t sectors = (frames_end - 1) / kSectorBytes - first + 1;

    for (size_t missing = 1; missing < size_t{1} << sectors; ++missing) {
      std::string file = whole;
      for (size_t at = begin; at < frames_end; ++at) {
        if ((missing >> (at / kSectorBytes - first) & 1) != 0) file[at] = 0;
      }
      ASSERT_NE(Unframe(file).kind, WalEnding::kDamaged) << size << " " << missing;
      ASSERT_TRUE(file == before);
    }
    // The same, where the frame had to grow the file.
    for (size_t cut = begin; cut < frames_end; ++cut) {
      std::string file = whole.substr(0, cut);
      ASSERT_NE(Unframe(file).kind, WalEnding::kDamaged) << size << " " << cut;
      ASSERT_TRUE(file == before);
    }
  }
}

TEST_F(Wal, AFlippedBitInAnyFrameIsDamage) {
  for (const size_t size : {700, 1, 1200}) SyncFrame(size);
  const std::string whole = File();
  for (size_t at = 0; at < frames_end; ++at) {
    std::string file = whole;
    file[at] ^= 1 << at % 8;
    ASSERT_EQ(Unframe(file).kind, WalEnding::kDamaged) << at;
  }
}

TEST_F(Wal, ABlankSectorBeforeTheLastFrameIsDamage) {
  for (const size_t size : {2000, 3000}) SyncFrame(size);
  const size_t last_frame = frames_end;
  SyncFrame(1500);
  const std::string whole = File();
  for (size_t at = 0; at < last_frame; at += kSectorBytes) {
    std::string file = whole;
    file.replace(at, kSectorBytes, kSectorBytes, '\0');
    ASSERT_EQ(Unframe(file).kind, WalEnding::kDamaged) << at;
  }
}

TEST_F(Wal, OnlyTheLatestLogMayBeTorn) {
  SyncFrame(100);
  const std::string before = synced;
  SyncFrame(2000);
  std::filesystem::resize_file(path, 2 * kSectorBytes);

  // RocksDB makes the next log before it writes to it.
  const std::string next = directory.path() / "000010.log";
  ASSERT_TRUE(file_system->NewWritableFile(next, {}, &writer, nullptr).ok());
  EXPECT_EQ(Recovered(), before);
  SyncFrame(1);
  EXPECT_EQ(Recovered(), std::nullopt);
}

TEST_F(Wal, RandomDamageNeverYieldsBytesThatWereNotSynced) {
  for (int i = 0; i < 20; ++i) SyncFrame(1 + random() % 300);
  const std::string whole = File();
  for (int round = 0; round < 2000; ++round) {
    std::string file = whole;
    const std::string inserted =
        round % 2 == 0 ? RandomBytes(random, random() % 64) : whole.substr(random() % whole.size());
    file.replace(random() % file.size(), random() % 64, inserted);
    Unframe(file);
    ASSERT_TRUE(synced.starts_with(file)) << round;
  }
}

}  // namespace
}  // namespace gyre::storage
