#include "server/redis/session.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/check.h"
#include "base/text.h"
#include "proto/outcome.h"

namespace gyre::redis {
namespace {

// Commands share a request up to these, which are far below a request's limits.
constexpr size_t kSharedBytes = 1 * kMiB;
constexpr int kSharedOperations = 1024;

// The size of a value is unknown until it arrives, so reads start slowly and back off.
constexpr size_t kFirstReadAhead = 16;
constexpr size_t kMaxReadAhead = 256;

// Cluster-aware clients send a command again on TRYAGAIN, so that must mean "not applied".
std::string ErrorText(const absl::Status& status) {
  const std::string_view code = absl::IsAborted(status)           ? "TRYAGAIN"
                                : absl::IsInvalidArgument(status) ? "ERR"
                                                                  : "UNKNOWN";
  return fmt::format("{} {}", code, MessageOf(status));
}

}  // namespace

Session::Session(Backend& backend, Wake wake)
    : backend_(backend), wake_(std::move(wake)), read_ahead_(kFirstReadAhead) {}

bool Session::wants_input() const {
  // Many clients read nothing until they have written their whole pipeline.
  const bool room = backlog_.empty() || (output_full() && backlog_.size() < kBacklogBytes);
  return room && !input_ended_;
}

void Session::Receive(std::string_view bytes) {
  if (backlog_.empty()) Parse(bytes);
  backlog_.Append(bytes);
  Advance();
}

void Session::Advance() {
  do {
    std::string_view unparsed = backlog_.view();
    Parse(unparsed);
    backlog_.Consume(backlog_.size() - unparsed.size());
  } while (Retire());
  backlog_.Shrink(0);
  if (std::exchange(changed_, false)) Dispatch();
}

template <typename Write>
void Session::Answer(SlotNumber number, Write write) {
  if (number == head_ && !output_full()) {
    write(Reply(output_));
    return PopHead();
  }
  Slot& answered = slot(number);
  write(Reply(answered.reply));
  answered.state = Slot::State::kAnswered;
  parked_bytes_ += answered.reply.size();
}

template <typename Write>
void Session::AnswerNow(Write write) {
  slots_.emplace_back();
  Answer(head_ + slots_.size() - 1, write);
}

void Session::Parse(std::string_view& input) {
  const auto fail = [this](std::string_view text) {
    AnswerNow([text](Reply reply) { reply.Error(text); });
  };
  while (!input.empty() && !hung_up_ && slots_.size() < kMaxCommands &&
         command_bytes_ < kCommandBytes && parked_bytes_ < kParkedBytes) {
    const Parser::Event event = parser_.Parse(input);
    if (event == Parser::Event::kCommand) {
      if (const absl::Status status = Accept(parser_.args()); !status.ok()) fail(MessageOf(status));
    } else if (event != Parser::Event::kNone) {
      fail(parser_.error());
      hung_up_ = event == Parser::Event::kBroken;
    }
  }
  if (!hung_up_) return;
  input = {};
  input_ended_ = true;
}

absl::Status Session::Accept(Args& args) {
  const absl::StatusOr<const Command*> found = FindCommand(args);
  if (!found.ok() && IsNamed(args[0], "MULTI")) in_transaction_ = true;
  if (in_transaction_ && !IsNamed(args[0], "QUIT")) return RefuseTransaction(args);
  if (!found.ok()) return found.status();

  const Command& command = **found;
  if (command.keys != Command::Keys::kNone) return Enqueue(command, args);
  AnswerNow([&](Reply reply) { command.answer(args, {}, reply); });
  hung_up_ = command.access == Command::Access::kQuit;
  return absl::OkStatus();
}

// Clients send a transaction's commands without waiting to hear that MULTI failed.
absl::Status Session::RefuseTransaction(const Args& args) {
  in_transaction_ = !IsNamed(args[0], "EXEC") && !IsNamed(args[0], "DISCARD");
  return absl::UnimplementedError(
      "ERR transactions are not supported; nothing from MULTI to EXEC or DISCARD is applied");
}

absl::Status Session::Enqueue(const Command& command, Args& args) {
  const std::span<const std::string> keys = command.KeysOf(args);
  const Token token = TokenOf(keys[0]);
  for (const std::string& key : keys.subspan(1)) {
    // Without a ring the backend refuses everything, and says why.
    if (backend_.ring() != nullptr && RangeOf(TokenOf(key)) != RangeOf(token)) {
      return absl::InvalidArgumentError("CROSSSLOT Keys in request don't hash to the same slot");
    }
  }

  Slot& added = slots_.emplace_back();
  for (const std::string& argument : args) added.bytes += sizeof(std::string) + argument.size();
  if (absl::Status status = command.parse(args, added.request); !status.ok()) {
    slots_.pop_back();
    return status;
  }
  added.command = &command;
  added.state = Slot::State::kWaiting;
  added.token = token;
  added.operations = added.request.operations_size();
  added.args = std::move(args);
  command_bytes_ += added.bytes;
  changed_ = true;
  return absl::OkStatus();
}

RangeId Session::RangeOf(Token token) const {
  const Ring* ring = backend_.ring();
  return ring != nullptr ? ring->RangeOf(token) : RangeId{Raw(token)};
}

void Session::Dispatch() {
  const size_t read_ahead = parked_bytes_ < kParkedBytes ? read_ahead_ : 1;
  queued_.clear();
  SlotNumber number = head_;
  for (auto next = slots_.begin(); next != slots_.end(); ++next, ++number) {
    if (next->command == nullptr) break;
    if (next->state == Slot::State::kAnswered) continue;
    if (next->reads() && number - head_ >= read_ahead) break;
    queued_.push_back({RangeOf(next->token), number});
  }

  std::ranges::sort(queued_);
  for (auto begin = queued_.begin(), end = begin; begin != queued_.end(); begin = end) {
    while (end != queued_.end() && end->range == begin->range) ++end;
    if (slot(begin->number).state == Slot::State::kWaiting) Send({begin, end});
  }
}

// Sends as much of the front of one range's queue as may share a request.
void Session::Send(std::span<const Queued> queue) {
  v1::Request request;
  size_t bytes = 0;
  Slot* last = nullptr;
  for (const Queued& queued : queue) {
    Slot& next = slot(queued.number);
    bytes += next.bytes;
    if (last != nullptr &&
        (next.state != Slot::State::kWaiting || next.reads() != last->reads() ||
         bytes > kSharedBytes || request.operations_size() + next.operations > kSharedOperations)) {
      break;
    }

    auto& operations = *next.request.mutable_operations();
    if (operations.empty()) GYRE_CHECK(next.command->parse(next.args, next.request).ok());
    if (last == nullptr) {
      request.mutable_operations()->Swap(&operations);
    } else {
      for (v1::Operation& operation : operations) request.add_operations()->Swap(&operation);
      operations.Clear();
      last->next = queued.number;
    }
    next.state = Slot::State::kSent;
    last = &next;
  }
  backend_.Submit(std::move(request), [this, first = queue[0].number](v1::Response&& response) {
    OnResponse(first, response);
  });
}

void Session::OnResponse(SlotNumber first, const v1::Response& response) {
  const absl::Status status = StatusOf(response);
  Results results(response.results().data(), response.results_size());

  for (SlotNumber next = first; next != 0;) {
    const SlotNumber number = next;
    Slot& sent = slot(number);
    next = std::exchange(sent.next, 0);

    if (!status.ok()) {
      Answer(number, [&](Reply reply) { reply.Error(ErrorText(status)); });
      continue;
    }
    // Reading again costs time, but parking without end would cost memory.
    if (sent.reads() && number != head_ && parked_bytes_ >= kParkedBytes && !results.empty()) {
      read_ahead_ = std::max<size_t>(read_ahead_ / 2, 1);
      results = {};
    }
    if (std::ssize(results) < sent.operations) {
      GYRE_CHECK(sent.reads());
      sent.state = Slot::State::kWaiting;
      results = {};
      continue;
    }

    if (sent.reads() && parked_bytes_ < kParkedBytes / 2 && read_ahead_ < kMaxReadAhead) {
      ++read_ahead_;
    }
    const Results own = results.first(sent.operations);
    results = results.subspan(own.size());
    Answer(number, [&](Reply reply) { sent.command->answer(sent.args, own, reply); });
  }
  changed_ = true;
  wake_();
}

bool Session::Retire() {
  const SlotNumber before = head_;
  while (!slots_.empty() && slots_.front().state == Slot::State::kAnswered && !output_full()) {
    const std::string_view reply = slots_.front().reply.view();
    output_.Append(reply);
    parked_bytes_ -= reply.size();
    PopHead();
  }
  return head_ != before;
}

void Session::PopHead() {
  command_bytes_ -= slots_.front().bytes;
  slots_.pop_front();
  ++head_;
  changed_ = true;
}

}  // namespace gyre::redis
