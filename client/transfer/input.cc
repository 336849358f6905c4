#include "client/transfer/input.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include <fmt/core.h>
#include <iconv.h>
#include <sys/stat.h>

#include "base/text.h"
#include "client/transfer/text.h"

namespace gyre::transfer {
namespace {

constexpr size_t kReadBytes = 64 * kKiB;
constexpr size_t kMaxHeadBytes = kMiB;
constexpr size_t kSignatureBytes = 4;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

absl::Status CannotRead() {
  return absl::InvalidArgumentError(fmt::format("cannot read it: {}", std::strerror(errno)));
}

absl::StatusOr<std::string> EncodingOf(std::string_view signature) {
  if (signature.starts_with("PK\x03\x04") || signature.starts_with("\xD0\xCF\x11\xE0")) {
    return absl::InvalidArgumentError(
        "it is a workbook or an archive, not text. Save the sheet as CSV, or unpack it");
  }
  if (signature.starts_with("\x1F\x8B")) {
    return absl::InvalidArgumentError("it is compressed. Run: zcat FILE | gyre import -");
  }
  if (signature.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (signature.starts_with("\xFE\xFF")) return "UTF-16BE";
  // It would pass for UTF-8, with a zero beside every letter.
  if (signature.substr(0, 2).find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(
        "it begins with a zero byte, so it is not UTF-8 text. If it is UTF-16, add --encoding "
        "utf-16le or --encoding utf-16be");
  }
  return "UTF-8";
}

}  // namespace

void Input::CloseConverter::operator()(void* converter) const { iconv_close(converter); }

Input::Input(Descriptor file) : file_(std::move(file)) {
  struct stat status{};
  const off_t start = lseek(file_.get(), 0, SEEK_CUR);
  if (start >= 0 && fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    start_ = start;
    size_ = std::max<off_t>(status.st_size - start, 0);
  }
}

absl::StatusOr<Input> Input::Open(Descriptor file, const std::optional<std::string>& encoding,
                                  uint64_t head_lines) {
  Input input(std::move(file));
  while (input.bytes_.size() < kSignatureBytes && !input.ended_) input.ReadBytes();
  if (!input.fault_.ok()) return input.fault_;
  const absl::StatusOr<std::string> name = encoding ? *encoding : EncodingOf(input.bytes_);
  if (!name.ok()) return name.status();
  input.encoding_ = *name;
  if (absl::Status status = input.Begin(); !status.ok()) return status;
  if (absl::Status status = input.ReadHead(head_lines); !status.ok()) return status;
  return input;
}

absl::Status Input::Begin() {
  iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return absl::InvalidArgumentError(
        fmt::format("there is no encoding {}. For the names, run: iconv -l", Quoted(encoding_)));
  }
  converter_.reset(converter);
  at_start_ = true;
  Decode();
  return absl::OkStatus();
}

absl::Status Input::ReadHead(uint64_t lines) {
  LineCounter counter;
  while (counter.line() <= lines && head_.size() < kMaxHeadBytes) {
    if (head_.size() == text_.size()) {
      if (!fault_.ok()) return BadLine(counter.line(), MessageOf(fault_));
      if (ended_) break;
      ReadText();
    }
    const std::string_view line =
        FirstLine(std::string_view(text_).substr(head_.size(), kMaxHeadBytes - head_.size()));
    counter.Pass(line);
    head_ += line;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> Input::Next() {
  while (text_.empty() && !ended_) ReadText();
  if (text_.empty() && !fault_.ok()) return fault_;
  piece_.swap(text_);
  text_.clear();
  return std::string_view(piece_);
}

absl::Status Input::Rewind() {
  if (lseek(file_.get(), start_, SEEK_SET) < 0) return CannotRead();
  bytes_read_ = 0;
  bytes_.clear();
  text_.clear();
  ended_ = false;
  fault_ = absl::OkStatus();
  return Begin();
}

std::optional<double> Input::fraction() const {
  if (size_.value_or(0) == 0) return std::nullopt;
  return static_cast<double>(bytes_read_) / *size_;
}

void Input::ReadText() {
  ReadBytes();
  Decode();
}

void Input::ReadBytes() {
  std::array<char, kReadBytes> buffer;
  const ssize_t size = read(file_.get(), buffer.data(), buffer.size());
  if (size > 0) {
    bytes_.append(buffer.data(), size);
    bytes_read_ += size;
  } else if (size == 0 || errno != EINTR) {
    if (size < 0) fault_ = CannotRead();
    ended_ = true;
  }
}

void Input::Decode() {
  const size_t before = text_.size();
  char* from = bytes_.data();
  size_t left = bytes_.size();
  size_t room = 4 * (left + 1);
  text_.resize(before + room);
  char* to = text_.data() + before;
  const bool illegal =
      iconv(converter_.get(), &from, &left, &to, &room) == static_cast<size_t>(-1) &&
      errno == EILSEQ;
  // Some decoders hold a letter back, in case an accent follows.
  if (ended_) iconv(converter_.get(), nullptr, nullptr, &to, &room);
  text_.resize(text_.size() - room);
  bytes_.erase(0, bytes_.size() - left);

  if (!text_.empty() && std::exchange(at_start_, false) && text_.starts_with(kByteOrderMark)) {
    text_.erase(0, kByteOrderMark.size());
  }
  if (illegal || (ended_ && left > 0)) {
    ended_ = true;
    fault_.Update(absl::InvalidArgumentError(
        fmt::format("the text is not {}. Save it as UTF-8, or name its encoding, as in --encoding "
                    "windows-1252",
                    Printable(encoding_))));
  }
}

}  // namespace gyre::transfer
