#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "server/redis/command.h"
#include "server/redis/connection.h"
#include "server/runtime/session.h"

namespace gyre::redis {

// A connection's commands that each have one range. It has one request in flight for each range,
// which consecutive reads or consecutive writes share. Ranges run concurrently, and replies keep
// their order. The work for a command does not grow with the number that wait.
class Pipeline {
 public:
  // The bounds on its memory. One command or one value may pass each.
  static constexpr size_t kMaxCommands = 8192;       // Parsed, and not yet in the output.
  static constexpr size_t kCommandBytes = 4 * kMiB;  // The same commands' arguments.
  static constexpr size_t kParkedBytes = 8 * kMiB;   // Replies that wait for earlier ones.
  static constexpr size_t kOutputBytes = 4 * kMiB;   // Replies that the client has not taken.
  // A write that returns a value cannot be asked again, so this many may pass kParkedBytes.
  static constexpr size_t kMaxFetchingWrites = 8;

  // It must be empty before it is destroyed, unless the backend is gone.
  Pipeline(const Connection& connection, runtime::ByteQueue& output, runtime::Session::Wake& wake);

  bool empty() const { return slots_.empty(); }
  bool full() const {
    return slots_.size() >= kMaxCommands || command_bytes_ >= kCommandBytes ||
           parked_bytes_ >= kParkedBytes;
  }
  bool output_full() const { return output_.size() >= kOutputBytes; }

  // `bytes` is what the arguments held before the operation was made of them.
  void Add(const Command& command, Args&& args, size_t bytes,
           std::unique_ptr<v1::Operation> operation, RangeId range);
  // Replies that need no request, and only wait for their turn.
  void AddSimple(std::string_view text);
  void AddError(std::string_view text);

  // Sends what may be sent.
  void Dispatch();
  // Moves the replies whose turn has come to the output. False if there were none.
  bool Retire();

 private:
  using SlotNumber = uint64_t;  // Counts the pipeline's commands, from 1.

  struct Slot {
    enum class State : uint8_t { kWaiting, kSent, kAnswered };
    enum class Kind : uint8_t { kRead, kWrite, kFetchingWrite };

    bool reads() const { return kind == Kind::kRead; }

    const Command* command = nullptr;
    State state = State::kAnswered;
    Kind kind = Kind::kWrite;
    RangeId range{};
    uint32_t bytes = 0;
    SlotNumber next = 0;  // In its range's queue.
    Args args;
    std::unique_ptr<v1::Operation> operation;  // Null if a request has taken it.
    runtime::ByteQueue reply;
  };

  bool InReach(SlotNumber number);
  void Send(SlotNumber first);
  void OnResponse(SlotNumber first, const v1::Response& response);
  bool HasRoomForRead(SlotNumber number);
  template <typename Write>
  void Answer(SlotNumber number, Write write);
  void PopHead();

  Slot& slot(SlotNumber number) { return slots_[number - head_]; }
  SlotNumber end() const { return head_ + slots_.size(); }

  const Connection& connection_;
  runtime::ByteQueue& output_;
  runtime::Session::Wake& wake_;

  std::deque<Slot> slots_;
  SlotNumber head_ = 1;
  size_t command_bytes_ = 0;
  size_t parked_bytes_ = 0;
  size_t read_ahead_;  // How far past the head a read may be sent.

  // The unanswered slots before `queued_` form a queue for each range. Its front is either in
  // flight or in `ready_`.
  SlotNumber queued_ = 1;
  absl::flat_hash_map<RangeId, SlotNumber> backs_;
  std::vector<SlotNumber> ready_;
};

}  // namespace gyre::redis
