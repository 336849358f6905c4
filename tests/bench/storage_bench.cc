// Times one store on a real data directory, with a loop and a disk thread as in gyred.
//   storage_bench writes|copy [WRITES_PER_BATCH]
// It works in a temporary directory, so TMPDIR chooses the disk.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <random>
#include <semaphore>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include "base/check.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "storage/rocks/data_directory.h"
#include "storage/store.h"
#include "tests/support/temporary_directory.h"

namespace gyre::storage {
namespace {

using Clock = std::chrono::steady_clock;
constexpr size_t kRanges = 1024;

double SecondsSince(Instant start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

rusage Resources() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage;
}

double CpuSeconds() {
  const rusage usage = Resources();
  return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

class Node {
 public:
  explicit Node(const std::filesystem::path& path)
      : engine_(*OpenDataDirectory(path, {})),
        store_(*Store::Open(*engine_, {.cache_bytes = DataDirectoryOptions().value_cache_bytes()})),
        disk_([this] { WriteBatches(); }) {}

  ~Node() {
    Await();
    sealed_.release();
  }

  Store* operator->() { return store_.get(); }

  // Waits for the batch in flight, and starts the next.
  void Flush() {
    Await();
    batch_ = store_->Seal();
    if (batch_ != nullptr) sealed_.release();
  }

  void Await() {
    if (batch_ == nullptr) return;
    written_.acquire();
    store_->OnSynced();
    batch_ = nullptr;
  }

  void PrintBatchTimes() {
    Await();
    std::ranges::sort(seconds_);
    fmt::print("  a batch: p50 {:.2f} ms, p99 {:.2f} ms, longest {:.0f} ms. Peak memory {} MiB\n",
               1e3 * seconds_[seconds_.size() / 2], 1e3 * seconds_[seconds_.size() * 99 / 100],
               1e3 * seconds_.back(), Resources().ru_maxrss / 1024);
    seconds_.clear();
  }

 private:
  void WriteBatches() {
    for (sealed_.acquire(); batch_ != nullptr; sealed_.acquire()) {
      const Instant start = Clock::now();
      GYRE_CHECK(engine_->Write(*batch_).ok());
      seconds_.push_back(SecondsSince(start));
      written_.release();
    }
  }

  const std::unique_ptr<Engine> engine_;
  const std::unique_ptr<Store> store_;
  const Batch* batch_ = nullptr;
  std::binary_semaphore sealed_{0};
  std::binary_semaphore written_{0};
  std::vector<double> seconds_;
  std::jthread disk_;
};

// Bytes that do not compress, at almost no cost.
class Noise {
 public:
  Noise() {
    while (bytes_.size() < 8 * kMiB) bytes_ += NumberKey(random_());
  }

  uint64_t Below(uint64_t limit) { return random_() % limit; }

  std::string_view Bytes(size_t size) {
    if (next_ + size > bytes_.size()) next_ = 0;
    return std::string_view(bytes_).substr(std::exchange(next_, next_ + size), size);
  }

 private:
  std::mt19937_64 random_;
  std::string bytes_;
  size_t next_ = 0;
};

// 100-byte values under a million keys, each write with its receipt.
void ApplyWrites(Node& node, size_t count, size_t ranges, Noise& noise) {
  v1::Entry entry;
  v1::Row& row = *entry.add_rows();
  v1::Receipt& receipt = *entry.mutable_receipt();
  receipt.set_client(1);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t key = noise.Below(1'000'000);
    const auto range = static_cast<RangeId>(key % ranges);
    const Seq seq = node->state(range).position.seq + 1;
    row.mutable_key()->assign("key:").append(fmt::format("{:012}", key));
    row.mutable_stored()->assign(noise.Bytes(100));
    entry.set_seq(seq);
    receipt.set_seq(seq);
    receipt.set_number(seq);
    receipt.set_lowest_awaited(seq);
    receipt.set_results(std::to_string(seq));
    node->Apply(range, entry);
  }
}

// Erases every other range, and writes a little while the space comes back.
void TimeErasure(Node& node) {
  Noise noise;
  const uint64_t before = node->usage().bytes;
  const Instant start = Clock::now();
  for (uint16_t id = 0; id < kRanges; id += 2) node->Erase(RangeId{id});
  while (node->usage().bytes > 0.55 * before && SecondsSince(start) < 30) {
    ApplyWrites(node, 1, kRanges, noise);
    node.Flush();
    std::this_thread::sleep_for(10ms);
  }
  fmt::print("erase half: {} to {} in {:.1f} s\n", FormatBytes(before),
             FormatBytes(node->usage().bytes), SecondsSince(start));
  node.PrintBatchTimes();
}

void TimeWrites(const std::filesystem::path& path, size_t per_batch) {
  Noise noise;
  std::optional<Node> node(path);
  Instant start = Clock::now();
  size_t writes = 0;
  for (; SecondsSince(start) < 10; writes += per_batch) {
    ApplyWrites(*node, per_batch, kRanges, noise);
    node->Flush();
  }
  fmt::print("{} writes a batch: {:.0f} writes/s, {:.2f} us of CPU each\n", per_batch,
             writes / SecondsSince(start), 1e6 * CpuSeconds() / writes);
  node->PrintBatchTimes();

  node.reset();
  start = Clock::now();
  node.emplace(path);
  fmt::print("  the next start: {:.2f} s\n", SecondsSince(start));
  TimeErasure(*node);
}

double PlainFileRate(const std::filesystem::path& path, size_t mebibytes, Noise& noise) {
  const Instant start = Clock::now();
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  for (size_t i = 0; i < mebibytes; ++i) {
    GYRE_CHECK(::write(file.get(), noise.Bytes(kMiB).data(), kMiB) == kMiB);
  }
  GYRE_CHECK(::fsync(file.get()) == 0);
  return mebibytes / SecondsSince(start);
}

// As a joiner sees it: eight ranges at a time, in parts of 1 MiB, among writes to earlier ones.
void TimeCopy(const std::filesystem::path& path, size_t writes) {
  constexpr uint16_t kCopied = 768;
  constexpr uint16_t kAtOnce = 8;
  constexpr size_t kParts = 2;
  constexpr size_t kMebibytes = kCopied * kParts;
  Noise noise;
  fmt::print("plain file: {:.0f} MiB/s\n", PlainFileRate(path / "plain", kMebibytes, noise));

  Node node(path / "data");
  Rows rows;
  while (rows.size() < 1024) rows.Add()->mutable_stored()->assign(noise.Bytes(kKiB));
  Instant start = Clock::now();
  double cpu = CpuSeconds();
  for (uint16_t first = 0; first < kCopied; first += kAtOnce) {
    for (size_t part = 0; part < kParts; ++part) {
      for (int i = 0; i < rows.size(); ++i) rows[i].set_key(fmt::format("key:{}{:011}", part, i));
      for (uint16_t id = first; id < first + kAtOnce; ++id) {
        if (part == 0) node->BeginCopy(RangeId{id});
        node->ExtendCopy(RangeId{id}, rows);
        if (part + 1 == kParts) node->InstallCopy(RangeId{id}, {.seq = 1}, {});
      }
      if (first > 0) ApplyWrites(node, writes, first, noise);
      node.Flush();
    }
  }
  node.Await();
  fmt::print("copy in: {:.0f} MiB/s, {:.2f} s of CPU\n", kMebibytes / SecondsSince(start),
             CpuSeconds() - cpu);
  node.PrintBatchTimes();

  start = Clock::now();
  cpu = CpuSeconds();
  size_t bytes = 0;
  for (uint16_t id = 0; id < kCopied; ++id) {
    for (const auto cursor = node->Scan(RangeId{id}, ""); cursor->Valid(); cursor->Next()) {
      bytes += cursor->value().size();
    }
  }
  fmt::print("scan: {:.0f} MiB/s, {:.2f} s of CPU\n", bytes / SecondsSince(start) / kMiB,
             CpuSeconds() - cpu);

  TimeErasure(node);
}

}  // namespace
}  // namespace gyre::storage

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  const int64_t number = argc > 2 ? gyre::ParseInteger(argv[2]).value_or(-1) : 25;
  if ((mode != "writes" && mode != "copy") || number < 1) {
    fmt::print(stderr, "usage: storage_bench writes|copy [WRITES_PER_BATCH]\n");
    return EXIT_FAILURE;
  }
  const gyre::TemporaryDirectory directory;
  (mode == "writes" ? gyre::storage::TimeWrites : gyre::storage::TimeCopy)(directory.path(),
                                                                           number);
}
