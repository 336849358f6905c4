#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace gyre::runtime {

// Bytes on their way to or from a socket: contiguous, added at the back and taken from the front.
class ByteQueue {
 public:
  size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }
  std::string_view view() const { return {memory_.get() + begin_, size()}; }

  // At least this much uninitialized room at the back, to be filled and then committed.
  std::span<char> Reserve(size_t bytes) {
    if (capacity_ - end_ < bytes) MakeRoom(bytes);
    return {memory_.get() + end_, capacity_ - end_};
  }
  void Commit(size_t bytes) { end_ += bytes; }

  void Append(std::string_view bytes) {
    std::copy(bytes.begin(), bytes.end(), Reserve(bytes.size()).data());
    Commit(bytes.size());
  }

  void Consume(size_t bytes) {
    begin_ += bytes;
    if (empty()) begin_ = end_ = 0;
  }

  // Frees the memory if the queue is empty and has grown past this.
  void Shrink(size_t bytes) {
    if (!empty() || capacity_ <= bytes) return;
    memory_.reset();
    capacity_ = 0;
  }

 private:
  void MakeRoom(size_t bytes) {
    const std::string_view held = view();
    // Sliding must free as much as it moves, or a long queue would be moved for every append.
    if (begin_ >= held.size() && capacity_ - held.size() >= bytes) {
      std::copy(held.begin(), held.end(), memory_.get());
    } else {
      capacity_ = 2 * held.size() + bytes + kSlack;
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      std::copy(held.begin(), held.end(), larger.get());
      memory_ = std::move(larger);
    }
    begin_ = 0;
    end_ = held.size();
  }

  static constexpr size_t kSlack = 32;

  std::unique_ptr<char[]> memory_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace gyre::runtime
