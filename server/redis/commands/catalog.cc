// COMMAND: the table, as clients read it to find keys and redis-cli to give hints.

#include <algorithm>
#include <array>
#include <vector>

#include <absl/strings/ascii.h>

#include "server/redis/commands/common.h"

namespace gyre::redis {
namespace {

using RowList = std::vector<const Row*>;

// Those that follow the subcommand, with null for an unknown one. If none does, all commands.
RowList RowsNamedBy(const Args& args) {
  RowList rows;
  for (size_t index = 2; index < args.size(); ++index) rows.push_back(FindRow(args[index]));
  if (!rows.empty()) return rows;
  for (const Row& row : Rows()) {
    if (!row.is_subcommand()) rows.push_back(&row);
  }
  return rows;
}

void WriteWords(const std::vector<std::string_view>& words, Reply reply) {
  reply.Set(words.size());
  for (const std::string_view word : words) reply.Simple(word);
}

// One word for a command that reads, another for one that writes, and none for the rest.
void WriteAccess(const Command& command, std::string_view read, std::string_view write,
                 Reply reply) {
  if (command.access != kRead && command.access != kWrite) return reply.Set(0);
  WriteWords({command.access == kRead ? read : write}, reply);
}

void WriteKeySpecs(const Command& command, Reply reply) {
  const Keys& keys = command.keys;
  if (keys.step == 0) return reply.Set(0);
  reply.Set(1);
  reply.Map(3);
  reply.Bulk("flags");
  WriteWords({command.access == kWrite ? "RW" : "RO"}, reply);
  reply.Bulk("begin_search");
  reply.Map(2);
  reply.Entry("type", "index");
  reply.Bulk("spec");
  reply.Map(1);
  reply.Entry("index", keys.first);
  reply.Bulk("find_keys");
  reply.Map(2);
  reply.Entry("type", "range");
  reply.Bulk("spec");
  reply.Map(3);
  reply.Entry("lastkey", keys.last < 0 ? keys.last : keys.last - keys.first);
  reply.Entry("keystep", keys.step);
  reply.Entry("limit", int64_t{0});
}

void WriteInfo(const RowList& rows, Reply reply) {
  reply.Array(rows.size());
  for (const Row* row : rows) {
    if (row == nullptr) {
      reply.Null();
      continue;
    }
    const Command& command = *row->command;
    const int64_t words = command.arity.least + (row->is_subcommand() ? 2 : 1);
    reply.Array(10);
    reply.Bulk(command.name);
    reply.Integer(command.arity.more ? -words : words);
    WriteAccess(command, "readonly", "write", reply);
    reply.Integer(command.keys.first);
    reply.Integer(command.keys.last);
    reply.Integer(command.keys.step);
    WriteAccess(command, "@read", "@write", reply);
    reply.Set(0);  // Tips.
    WriteKeySpecs(command, reply);
    WriteInfo(row->subcommands, reply);
  }
}

// Its words, where what stands in brackets is one.
std::vector<std::string_view> PartsOf(std::string_view usage) {
  std::vector<std::string_view> parts;
  while (!usage.empty()) {
    parts.push_back(usage.substr(0, usage.find(' ', usage.starts_with('[') ? usage.find(']') : 0)));
    usage.remove_prefix(std::min(parts.back().size() + 1, usage.size()));
  }
  return parts;
}

void WriteArgument(std::string_view part, Reply reply) {
  std::vector<std::string_view> flags;
  if (part.starts_with('[')) flags.emplace_back("optional");
  if (part.ends_with("...")) flags.emplace_back("multiple");
  part = part.substr(0, part.find_first_of("]."));
  if (part.starts_with('[')) part.remove_prefix(1);
  reply.Map(3);
  reply.Entry("name", part);
  reply.Entry("type", "string");
  reply.Bulk("flags");
  WriteWords(flags, reply);
}

void WriteDocs(const RowList& rows, Reply reply) {
  reply.Map(rows.size());
  for (const Row* row : rows) {
    const std::vector<std::string_view> parts = PartsOf(row->command->usage);
    reply.Bulk(row->command->name);
    reply.Map(parts.empty() && row->subcommands.empty() ? 2 : 3);
    reply.Entry("summary", row->command->summary);
    reply.Entry("group", row->group);
    if (!row->subcommands.empty()) {
      reply.Bulk("subcommands");
      WriteDocs(row->subcommands, reply);
    } else if (!parts.empty()) {
      reply.Bulk("arguments");
      reply.Array(parts.size());
      for (const std::string_view part : parts) WriteArgument(part, reply);
    }
  }
}

absl::Status Info(const Call& call) {
  absl::Status status = CheckFewArguments(call.args);
  if (status.ok()) WriteInfo(RowsNamedBy(call.args), call.reply);
  return status;
}

absl::Status Docs(const Call& call) {
  if (absl::Status status = CheckFewArguments(call.args); !status.ok()) return status;
  RowList rows = RowsNamedBy(call.args);
  std::erase(rows, nullptr);
  WriteDocs(rows, call.reply);
  return absl::OkStatus();
}

absl::Status Count(const Call& call) {
  call.reply.Integer(RowsNamedBy(call.args).size());
  return absl::OkStatus();
}

absl::Status List(const Call& call) {
  const Args& args = call.args;
  const bool filtered =
      args.size() == 5 && IsNamed(args[2], "FILTERBY") && IsNamed(args[3], "PATTERN");
  if (args.size() > 2 && !filtered) return SyntaxError();
  const absl::StatusOr<Glob> pattern =
      Glob::Compile(filtered ? absl::AsciiStrToLower(args[4]) : "*");
  if (!pattern.ok()) return pattern.status();

  const auto matches = [&](const Row& row) { return pattern->Matches(row.command->name); };
  call.reply.Array(std::ranges::count_if(Rows(), matches));
  for (const Row& row : Rows()) {
    if (matches(row)) call.reply.Bulk(row.command->name);
  }
  return absl::OkStatus();
}

absl::Status GetKeys(const Call& call) {
  const Args args(call.args.begin() + 2, call.args.end());
  const Command* command = CommandNamedBy(args);
  if (command == nullptr) return Error("ERR Invalid command specified");
  if (command->keys.step == 0) return Error("ERR The command has no key arguments");
  if (!FindCommand(args).ok())
    return Error("ERR Invalid number of arguments specified for command");

  call.reply.Array(command->keys.CountAmong(args.size()));
  for (size_t index = 0; index < args.size(); ++index) {
    if (command->keys.Include(index)) call.reply.Bulk(args[index]);
  }
  return absl::OkStatus();
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name             usage                         arity       keys   access  handler  summary
  {"command",         "",                           AtLeast(0), kNone, kLocal, Info,    "Describe every command."},
  {"command|info",    "[name]...",                  AtLeast(0), kNone, kLocal, Info,    "Tell the arity, flags and keys of commands."},
  {"command|docs",    "[name]...",                  AtLeast(0), kNone, kLocal, Docs,    "Tell the usage and summary of commands."},
  {"command|count",   "",                           Exactly(0), kNone, kLocal, Count,   "Count the commands."},
  {"command|list",    "[FILTERBY PATTERN pattern]", AtLeast(0), kNone, kLocal, List,    "Name the commands."},
  {"command|getkeys", "command [argument]...",      AtLeast(1), kNone, kLocal, GetKeys, "Tell which of a command's arguments are keys."},
  {"command|help",    "",                           Exactly(0), kNone, kLocal, Help,    "List the subcommands."},
});
// clang-format on

}  // namespace

constinit const Family kCatalogCommands = {"server", kCommands};

}  // namespace gyre::redis
