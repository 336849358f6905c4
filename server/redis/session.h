#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

#include "gyre/v1/kv.pb.h"
#include "membership/ring.h"
#include "server/redis/commands.h"
#include "server/redis/parser.h"
#include "server/replication/replicator.h"
#include "server/runtime/session.h"

namespace gyre::redis {

// Where sessions send their requests, as Replicator describes it.
class Backend {
 public:
  virtual const Ring* ring() = 0;
  virtual void Submit(v1::Request&& request, replication::Done&& done) = 0;

 protected:
  ~Backend() = default;
};

// One connection's pipeline. It has one request in flight for each range, which consecutive reads
// or consecutive writes share. Ranges run concurrently, and replies keep their order. A command
// without keys waits for all before it, and holds up all after it.
class Session : public runtime::Session {
 public:
  // The bounds on its memory. One command or one value may pass each.
  static constexpr size_t kMaxCommands = 1024;        // Parsed, and not yet in the output.
  static constexpr size_t kCommandBytes = 4 * kMiB;   // The same commands' arguments.
  static constexpr size_t kParkedBytes = 8 * kMiB;    // Replies that wait for earlier ones.
  static constexpr size_t kOutputBytes = 4 * kMiB;    // Replies that the client has not taken.
  static constexpr size_t kBacklogBytes = 32 * kMiB;  // Input that waits meanwhile.

  Session(Backend& backend, Wake wake);

  bool wants_input() const override;
  void Receive(std::string_view bytes) override;
  void EndInput() override { input_ended_ = true; }
  void Advance() override;
  runtime::ByteQueue& output() override { return output_; }
  bool finished() const override { return input_ended_ && backlog_.empty() && slots_.empty(); }

 private:
  using SlotNumber = uint64_t;  // Counts the connection's commands, from 1.

  struct Slot {
    enum class State { kWaiting, kSent, kAnswered };

    bool reads() const { return command->access == Command::Access::kRead; }

    const Command* command = nullptr;  // Null if the reply needed no request.
    State state = State::kAnswered;
    Token token{};
    int operations = 0;
    size_t bytes = 0;
    SlotNumber next = 0;  // In the same request.
    Args args;
    v1::Request request;  // Empty once sent.
    runtime::ByteQueue reply;
  };

  struct Queued {
    RangeId range;
    SlotNumber number;

    auto operator<=>(const Queued&) const = default;
  };

  // From input to slots.
  void Parse(std::string_view& input);
  absl::Status Accept(Args& args);
  absl::Status RefuseTransaction(const Args& args);
  absl::Status Enqueue(const Command& command, Args& args);
  RangeId RangeOf(Token token) const;

  // From slots to requests.
  void Dispatch();
  void Send(std::span<const Queued> queue);

  // From responses to output.
  void OnResponse(SlotNumber first, const v1::Response& response);
  template <typename Write>
  void Answer(SlotNumber number, Write write);
  template <typename Write>
  void AnswerNow(Write write);
  bool Retire();
  void PopHead();

  Slot& slot(SlotNumber number) { return slots_[number - head_]; }
  bool output_full() const { return output_.size() >= kOutputBytes; }

  Backend& backend_;
  Wake wake_;
  Parser parser_;
  runtime::ByteQueue backlog_;
  runtime::ByteQueue output_;

  std::deque<Slot> slots_;
  SlotNumber head_ = 1;
  size_t command_bytes_ = 0;
  size_t parked_bytes_ = 0;
  size_t read_ahead_;           // How far past the head a read may be sent.
  std::vector<Queued> queued_;  // Dispatch's, kept for its memory.

  bool changed_ = false;  // Since the last dispatch.
  bool in_transaction_ = false;
  bool input_ended_ = false;
  bool hung_up_ = false;  // What the client sends from here on is ignored.
};

}  // namespace gyre::redis
