#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "server/redis/command.h"

namespace gyre::redis {

// Cuts a client's bytes into commands: RESP arrays of bulk strings, or inline lines. The bytes may
// arrive in pieces of any size, and each is copied once.
class Parser {
 public:
  enum class Event {
    kNone,     // The input ran out.
    kCommand,  // See args.
    kRefused,  // A command is past a limit: see error. The rest of it will be skipped, unbuffered.
    kBroken,   // What follows cannot be understood: see error. The parser is of no further use.
  };

  // Takes bytes off the input until something happens.
  Event Parse(std::string_view& input);

  bool between_commands() const { return expect_ == Expect::kCommand && line_.empty(); }
  Args& args() { return args_; }                     // Never empty. May be moved from.
  std::string_view error() const { return error_; }  // The whole text for Reply::Error.

 private:
  enum class Expect { kCommand, kLength, kBytes, kCarriageReturn, kLineFeed };

  Event Step(std::string_view& input);
  Event OnInline(std::string_view line);
  Event OnCount(std::string_view line);
  Event OnLength(std::string_view line);
  absl::Status CheckNextArgument() const;
  void TakeBytes(std::string_view& input);
  Event TakeTerminator(std::string_view& input);
  Event Refuse(const absl::Status& limit);
  Event Break(std::string_view problem);

  Expect expect_ = Expect::kCommand;
  std::string line_;  // The start of a line whose end has not arrived.
  Args args_;
  size_t args_left_ = 0;
  size_t bytes_left_ = 0;  // Of the present argument.
  size_t command_bytes_ = 0;
  bool skipping_ = false;
  std::string error_;
};

}  // namespace gyre::redis
