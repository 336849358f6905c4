// The one table of commands. It feeds parsing, routing, COMMAND and docs/redis.md.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "server/redis/command.h"

namespace gyre::redis {

// Its parts, each from a file in commands/.
extern const Family kStringCommands;
extern const Family kHashCommands;
extern const Family kKeyCommands;
extern const Family kKeyspaceCommands;
extern const Family kTransactionCommands;
extern const Family kConnectionCommands;
extern const Family kServerCommands;
extern const Family kCatalogCommands;
extern const Family kClusterCommands;

struct Row {
  bool is_subcommand() const { return command->name.find('|') != std::string_view::npos; }

  const Command* command;
  std::string_view group;
  std::vector<const Row*> subcommands;
};

std::span<const Row> Rows();
const Row* FindRow(std::string_view name);  // In any case. Null if there is none.

// The command or subcommand that the first arguments name. Null if there is none.
const Command* CommandNamedBy(const Args& args);
// The same, if the arguments are as many as it takes.
absl::StatusOr<const Command*> FindCommand(const Args& args);

// For a parent and for its HELP: lists the subcommands.
absl::Status Help(const Call& call);

}  // namespace gyre::redis
