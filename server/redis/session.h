#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "server/redis/connection.h"
#include "server/redis/parser.h"
#include "server/redis/pipeline.h"
#include "server/runtime/session.h"

namespace gyre::redis {

// One client's conversation. Commands on one range go down its pipeline. Any other runs alone: it
// waits for all before it, and nothing after it is parsed until it is answered.
//
// It is not finished while a request is in flight, so it outlives a client that disconnects.
class Session : public runtime::Session {
 public:
  static constexpr size_t kBacklogBytes = 32 * kMiB;  // Input that waits while the output is full.

  Session(Backend& backend, Port port, Wake wake);
  ~Session() override;

  bool wants_input() const override;
  void Receive(std::string_view bytes) override;
  void EndInput() override { input_ended_ = true; }
  void Advance() override;
  runtime::ByteQueue& output() override { return output_; }
  bool finished() const override { return input_ended_ && idle(); }

 private:
  struct Alone {
    enum class State { kWaiting, kRunning, kAnswered };

    const Command* command;
    Args args;
    std::unique_ptr<v1::Operation> operation;  // If the command is one.
    State state = State::kWaiting;
  };

  bool idle() const { return backlog_.empty() && pipeline_.empty() && !alone_.has_value(); }

  void Parse(std::string_view& input);
  void Accept(Args& args);
  void Refuse(std::string_view error);
  absl::Status AcceptOperation(const Command& command, Args& args);
  absl::Status Redirect(const v1::Operation& operation, RangeId range);
  absl::Status Moved(Token token);

  // False while a command that runs alone holds up the rest.
  bool AdvanceAlone();
  void StartAlone();

  Clients& clients_;
  Connection connection_;
  Wake wake_;
  Parser parser_;
  runtime::ByteQueue backlog_;
  runtime::ByteQueue output_;
  Pipeline pipeline_;
  std::optional<Alone> alone_;
  bool input_ended_ = false;

  SlotMapPtr announced_;             // The latest map under which the client was told MOVED.
  std::optional<Token> redirected_;  // What it was told that of, until it can have heard.
};

}  // namespace gyre::redis
