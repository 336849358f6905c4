#include "storage/rocks/wal_file_system.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <new>
#include <string>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/units.h"
#include "storage/rocks/wal_format.h"

namespace gyre::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;
using rocksdb::Slice;

// Direct I/O wants addresses, offsets and sizes in whole blocks.
constexpr size_t kBlockBytes = 4 * kKiB;
constexpr size_t kZerosAhead = 256 * kKiB;
// For larger frames, writing everything twice costs more than a change of metadata.
constexpr size_t kLargestFrameWithZerosAhead = 32 * kKiB;
constexpr size_t kUsualBufferBytes = kMiB;
constexpr size_t kLargestKeptBuffer = 8 * kMiB;

bool IsLog(std::string_view path) { return path.ends_with(".log"); }

size_t WholeBlocks(size_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

IOStatus LastError(const std::string& path) {
  const int error = errno;
  const std::string cause = std::generic_category().message(error);
  return error == ENOSPC ? IOStatus::NoSpace(path, cause) : IOStatus::IOError(path, cause);
}

class AlignedBuffer {
 public:
  char* data() const { return bytes_.get(); }
  size_t capacity() const { return capacity_; }

  // Keeps the first `kept` bytes.
  void Reallocate(size_t capacity, size_t kept) {
    Bytes bytes(static_cast<char*>(::operator new(capacity, kAlignment)));
    std::copy_n(data(), kept, bytes.get());
    bytes_ = std::move(bytes);
    capacity_ = capacity;
  }

 private:
  static constexpr std::align_val_t kAlignment{kBlockBytes};
  struct Free {
    void operator()(char* bytes) const { ::operator delete(bytes, kAlignment); }
  };
  using Bytes = std::unique_ptr<char, Free>;

  Bytes bytes_;
  size_t capacity_ = 0;
};

class LogWriter final : public rocksdb::FSWritableFile {
 public:
  LogWriter(std::string path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {
    direct_ = ::fcntl(file_.get(), F_SETFL, O_DIRECT) == 0;
    buffer_.Reallocate(kUsualBufferBytes, 0);
  }

  using FSWritableFile::Append;
  IOStatus Append(const Slice& data, const IOOptions&, IODebugContext*) override {
    if (used_ == frame_begin()) used_ += kFrameHeaderBytes;
    Reserve(used_ + data.size());
    std::memcpy(buffer_.data() + used_, data.data(), data.size());
    used_ += data.size();
    appended_ += data.size();
    return IOStatus::OK();
  }

  IOStatus Flush(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }

  IOStatus Sync(const IOOptions&, IODebugContext*) override {
    // After a failure nobody knows what the file holds, and a second try could hide that.
    if (status_.ok() && used_ > frame_begin()) status_ = WriteFrame();
    return status_;
  }

  IOStatus Close(const IOOptions& options, IODebugContext* debug) override {
    IOStatus status = Sync(options, debug);
    file_ = Descriptor();
    return status;
  }

  uint64_t GetFileSize(const IOOptions&, IODebugContext*) override { return appended_; }

 private:
  // The buffer starts with the synced part of the last block, which is written again as it was.
  size_t frame_begin() const { return synced_ % kBlockBytes; }

  void Reserve(size_t bytes) {
    if (bytes > buffer_.capacity()) buffer_.Reallocate(2 * bytes, used_);
  }

  IOStatus WriteFrame() {
    const size_t buffer_offset = synced_ - frame_begin();
    const size_t end = used_ + kFrameTrailerBytes;
    const size_t frame_bytes = end - frame_begin();
    size_t size = WholeBlocks(end);
    if (buffer_offset + size > file_bytes_ && frame_bytes <= kLargestFrameWithZerosAhead) {
      size += kZerosAhead;
    }
    Reserve(size);
    SealFrame({buffer_.data() + frame_begin(), frame_bytes}, synced_);
    std::memset(buffer_.data() + end, 0, size - end);

    if (!WriteBuffer(size, buffer_offset) || ::fdatasync(file_.get()) != 0) return LastError(path_);
    file_bytes_ = std::max(file_bytes_, buffer_offset + size);
    synced_ += frame_bytes;

    used_ = frame_begin();
    std::memmove(buffer_.data(), buffer_.data() + end - used_, used_);
    if (buffer_.capacity() > kLargestKeptBuffer) buffer_.Reallocate(kUsualBufferBytes, used_);
    return IOStatus::OK();
  }

  bool WriteBuffer(size_t size, size_t offset) {
    for (size_t done = 0; done < size;) {
      const ssize_t wrote =
          ::pwrite(file_.get(), buffer_.data() + done, size - done, offset + done);
      if (wrote >= 0) {
        done += wrote;
      } else if (errno == EINVAL && std::exchange(direct_, false)) {
        // Some file systems accept the flag, and then want larger blocks or refuse it after all.
        if (::fcntl(file_.get(), F_SETFL, 0) != 0) return false;
      } else if (errno != EINTR) {
        return false;
      }
    }
    return true;
  }

  const std::string path_;
  Descriptor file_;
  bool direct_ = false;
  IOStatus status_;
  AlignedBuffer buffer_;
  size_t used_ = 0;        // Of the buffer.
  size_t synced_ = 0;      // Where the file's frames end.
  size_t file_bytes_ = 0;  // Where its zeros end.
  size_t appended_ = 0;    // Without the framing.
};

class LogReader final : public rocksdb::FSSequentialFile {
 public:
  explicit LogReader(std::string payloads) : payloads_(std::move(payloads)), left_(payloads_) {}

  IOStatus Read(size_t size, const IOOptions&, Slice* result, char* scratch,
                IODebugContext*) override {
    *result = Slice(scratch, left_.copy(scratch, size));
    return Skip(size);
  }

  IOStatus Skip(uint64_t size) override {
    left_.remove_prefix(std::min<size_t>(size, left_.size()));
    return IOStatus::OK();
  }

 private:
  const std::string payloads_;
  std::string_view left_;
};

class WalFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  WalFileSystem() : FileSystemWrapper(rocksdb::FileSystem::Default()) {}

  const char* Name() const override { return "gyre.WalFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* result,
                           IODebugContext* debug) override {
    if (!IsLog(path)) return target()->NewWritableFile(path, options, result, debug);
    Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    if (!file.valid()) return LastError(path);
    *result = std::make_unique<LogWriter>(path, std::move(file));
    return IOStatus::OK();
  }

  IOStatus NewSequentialFile(const std::string& path, const rocksdb::FileOptions& options,
                             std::unique_ptr<rocksdb::FSSequentialFile>* result,
                             IODebugContext* debug) override {
    if (!IsLog(path)) return target()->NewSequentialFile(path, options, result, debug);
    std::string bytes;
    if (IOStatus status = ReadWhole(path, bytes); !status.ok()) return status;

    const WalEnding ending = Unframe(bytes);
    if (ending.kind == WalEnding::kDamaged ||
        (ending.kind == WalEnding::kTorn && HasLaterLog(path))) {
      return IOStatus::Corruption(path, fmt::format("bad frame at byte {}", ending.offset));
    }
    *result = std::make_unique<LogReader>(std::move(bytes));
    return IOStatus::OK();
  }

 private:
  IOStatus ReadWhole(const std::string& path, std::string& bytes) {
    uint64_t size = 0;
    IOStatus status = target()->GetFileSize(path, {}, &size, nullptr);
    bytes.reserve(size);
    return status.ok() ? rocksdb::ReadFileToString(target(), path, &bytes) : status;
  }

  // Whether anything was written after this log, which proves that all of it had been synced.
  static bool HasLaterLog(const std::filesystem::path& path) {
    const auto age = [](const std::filesystem::path& log) {
      return std::pair(log.stem().native().size(), log.stem());
    };
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), error)) {
      const std::filesystem::path& other = entry.path();
      if (IsLog(other.native()) && age(other) > age(path) && entry.file_size(error) > 0)
        return true;
    }
    return false;
  }
};

}  // namespace

std::shared_ptr<rocksdb::FileSystem> NewWalFileSystem() {
  return std::make_shared<WalFileSystem>();
}

}  // namespace gyre::storage
