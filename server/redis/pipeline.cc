#include "server/redis/pipeline.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "proto/operation.h"
#include "proto/outcome.h"
#include "server/redis/execute.h"

namespace gyre::redis {
namespace {

// Commands share a request up to this, which keeps it far below a request's limits.
constexpr size_t kSharedBytes = 1 * kMiB;

// The size of a value is unknown until it arrives, so reads start slowly and back off.
constexpr size_t kFirstReadAhead = 16;
constexpr size_t kMaxReadAhead = 256;

bool Fetches(const v1::Operation& write) {
  return write.put().return_value() || write.remove().return_value() ||
         write.expire().return_value();
}

}  // namespace

Pipeline::Pipeline(const Connection& connection, runtime::ByteQueue& output,
                   runtime::Session::Wake& wake)
    : connection_(connection), output_(output), wake_(wake), read_ahead_(kFirstReadAhead) {}

template <typename Write>
void Pipeline::Answer(SlotNumber number, Write write) {
  if (number == head_ && !output_full()) {
    write(Reply(output_, connection_.client.protocol));
    return PopHead();
  }
  Slot& answered = slot(number);
  write(Reply(answered.reply, connection_.client.protocol));
  answered.state = Slot::State::kAnswered;
  parked_bytes_ += answered.reply.size();
}

void Pipeline::Add(const Command& command, Args&& args, size_t bytes,
                   std::unique_ptr<v1::Operation> operation, RangeId range) {
  Slot& added = slots_.emplace_back();
  added.command = &command;
  added.state = Slot::State::kWaiting;
  added.kind = !IsWrite(*operation)  ? Slot::Kind::kRead
               : Fetches(*operation) ? Slot::Kind::kFetchingWrite
                                     : Slot::Kind::kWrite;
  added.range = range;
  added.bytes = bytes;
  added.args = std::move(args);
  added.operation = std::move(operation);
  command_bytes_ += bytes;
}

void Pipeline::AddSimple(std::string_view text) {
  slots_.emplace_back();
  Answer(end() - 1, [text](Reply reply) { reply.Simple(text); });
}

void Pipeline::AddError(std::string_view text) {
  slots_.emplace_back();
  Answer(end() - 1, [text](Reply reply) { reply.Error(text); });
}

bool Pipeline::InReach(SlotNumber number) {
  const Slot::Kind kind = slot(number).kind;
  if (kind == Slot::Kind::kWrite || number == head_) return true;
  const size_t reach = kind == Slot::Kind::kRead ? read_ahead_ : kMaxFetchingWrites;
  return number - head_ < reach && parked_bytes_ < kParkedBytes;
}

void Pipeline::Dispatch() {
  for (queued_ = std::max(queued_, head_); queued_ < end() && InReach(queued_); ++queued_) {
    const Slot& next = slot(queued_);
    if (next.state == Slot::State::kAnswered) continue;
    const auto [back, first] = backs_.try_emplace(next.range, queued_);
    if (first) {
      ready_.push_back(queued_);
    } else {
      slot(std::exchange(back->second, queued_)).next = queued_;
    }
  }
  std::erase_if(ready_, [this](SlotNumber front) {
    if (!InReach(front)) return false;
    Send(front);
    return true;
  });
}

// Sends as much of the front of one range's queue as may share a request.
void Pipeline::Send(SlotNumber first) {
  v1::Request request;
  const bool reads = slot(first).reads();
  size_t bytes = 0;
  for (SlotNumber number = first; number != 0;) {
    Slot& next = slot(number);
    bytes += next.bytes;
    if (number != first && (next.reads() != reads || bytes > kSharedBytes || !InReach(number))) {
      break;
    }

    if (next.operation == nullptr) {
      v1::Operation& again = *request.add_operations();
      GYRE_CHECK(reads &&
                 MakeOperation(*next.command, next.args, connection_.reads_stale(), again).ok());
    } else if (reads || number == first) {
      request.mutable_operations()->AddAllocated(next.operation.release());
    } else {
      // The request may stop before this write, whose arguments are gone.
      *request.add_operations() = *next.operation;
    }
    next.state = Slot::State::kSent;
    number = next.next;
  }
  connection_.backend.Submit(
      std::move(request), [this, first](v1::Response&& response) { OnResponse(first, response); });
}

void Pipeline::OnResponse(SlotNumber first, const v1::Response& response) {
  const absl::Status status = StatusOf(response);
  const RangeId range = slot(first).range;
  SlotNumber front = first;
  for (int index = 0; front != 0 && slot(front).state == Slot::State::kSent; ++index) {
    const Slot& sent = slot(front);
    if (!status.ok()) {
      Answer(std::exchange(front, sent.next), [&](Reply reply) { reply.Error(Translate(status)); });
      continue;
    }
    if (index == response.results_size() || (sent.reads() && !HasRoomForRead(front))) break;
    Answer(std::exchange(front, sent.next), [&](Reply reply) {
      AnswerOperation(*sent.command, sent.args, response.results(index), reply);
    });
  }

  // If each waited its turn to fail, the last would be applied long after its client had given up.
  while (front != 0 && !status.ok() && response.outcome() != v1::Response::INVALID) {
    Answer(std::exchange(front, slot(front).next),
           [&](Reply reply) { reply.Error(Translate(NotApplied(response.reason()))); });
  }
  for (SlotNumber rest = front; rest != 0 && slot(rest).state == Slot::State::kSent;
       rest = slot(rest).next) {
    slot(rest).state = Slot::State::kWaiting;
  }
  if (front == 0) {
    backs_.erase(range);
  } else {
    ready_.push_back(front);
  }
  wake_();
}

// Reading again costs time, but parking without end would cost memory.
bool Pipeline::HasRoomForRead(SlotNumber number) {
  if (number != head_ && parked_bytes_ >= kParkedBytes) {
    read_ahead_ = std::max<size_t>(read_ahead_ / 2, 1);
    return false;
  }
  if (parked_bytes_ < kParkedBytes / 2 && read_ahead_ < kMaxReadAhead) ++read_ahead_;
  return true;
}

bool Pipeline::Retire() {
  const SlotNumber before = head_;
  while (!slots_.empty() && slots_.front().state == Slot::State::kAnswered && !output_full()) {
    const std::string_view reply = slots_.front().reply.view();
    output_.Append(reply);
    parked_bytes_ -= reply.size();
    PopHead();
  }
  return head_ != before;
}

void Pipeline::PopHead() {
  command_bytes_ -= slots_.front().bytes;
  slots_.pop_front();
  ++head_;
}

}  // namespace gyre::redis
