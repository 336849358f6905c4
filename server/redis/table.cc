#include "server/redis/table.h"

#include <algorithm>
#include <array>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/check.h"
#include "base/text.h"
#include "server/redis/arguments.h"

namespace gyre::redis {
namespace {

constexpr size_t kLongestName = 32;

// Redis's commands that are not in the table, by what they would need.
struct Lack {
  std::string_view what;
  const char* commands;
};
constexpr auto kLacks = std::to_array<Lack>({
    {"lists",
     "blmove blmpop blpop brpop brpoplpush lindex linsert llen lmove lmpop lpop lpos lpush lpushx "
     "lrange lrem lset ltrim rpop rpoplpush rpush rpushx sort sort_ro"},
    {"sets",
     "sadd scard sdiff sdiffstore sinter sintercard sinterstore sismember smembers smismember "
     "smove "
     "spop srandmember srem sscan sunion sunionstore"},
    {"sorted sets",
     "bzmpop bzpopmax bzpopmin zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard "
     "zinterstore zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex "
     "zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore "
     "zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion zunionstore geoadd "
     "geodist geohash geopos georadius georadius_ro georadiusbymember georadiusbymember_ro "
     "geosearch geosearchstore"},
    {"streams",
     "xack xadd xautoclaim xclaim xdel xgroup xinfo xlen xpending xrange xread xreadgroup "
     "xrevrange xsetid xtrim"},
    {"pub/sub",
     "psubscribe publish pubsub punsubscribe spublish ssubscribe subscribe sunsubscribe "
     "unsubscribe"},
    {"other databases than 0", "move swapdb"},
    {"bitmaps", "bitcount bitfield bitfield_ro bitop bitpos getbit setbit"},
    {"HyperLogLogs", "pfadd pfcount pfmerge"},
    {"scripts", "eval eval_ro evalsha evalsha_ro fcall fcall_ro function script"},
});

struct Table {
  Table() {
    for (const Family* family : {&kStringCommands, &kHashCommands, &kKeyCommands,
                                 &kKeyspaceCommands, &kTransactionCommands, &kConnectionCommands,
                                 &kServerCommands, &kCatalogCommands, &kClusterCommands}) {
      for (const Command& command : family->commands) rows.push_back({&command, family->group});
    }
    for (Row& row : rows) {
      const std::string_view name = row.command->name;
      GYRE_CHECK(name.size() <= kLongestName && by_name.emplace(ToAbsl(name), &row).second);
      if (!row.is_subcommand()) continue;
      by_name.at(ToAbsl(name.substr(0, name.find('|'))))->subcommands.push_back(&row);
    }
  }

  std::vector<Row> rows;
  absl::flat_hash_map<absl::string_view, Row*> by_name;
};

const Table& TheTable() {
  static const Table kTable;
  return kTable;
}

// In Redis's words, which clients match to fall back from newer commands.
absl::Status UnknownCommand(const Args& args) {
  for (const Lack& lack : kLacks) {
    for (const absl::string_view name : absl::StrSplit(lack.commands, ' ')) {
      if (!IsNamed(args[0], FromAbsl(name))) continue;
      return Error("ERR '{}' is not supported: Gyre has strings and hashes, and no {}",
                   FromAbsl(name), lack.what);
    }
  }
  if (const Row* parent = FindRow(args[0]); parent != nullptr && !parent->is_subcommand()) {
    return Error("ERR unknown subcommand '{}'. Try {} HELP.", Printable(args[1]),
                 absl::AsciiStrToUpper(args[0]));
  }
  constexpr size_t kShownBytes = 128;
  std::string shown;
  for (size_t i = 1; i < args.size() && shown.size() < kShownBytes; ++i) {
    shown += fmt::format("'{}' ", Printable(args[i]));
  }
  return Error("ERR unknown command '{}', with args beginning with: {}", Printable(args[0]), shown);
}

}  // namespace

std::span<const Row> Rows() { return TheTable().rows; }

const Row* FindRow(std::string_view name) {
  if (name.size() > kLongestName) return nullptr;
  std::array<char, kLongestName> lower;
  std::ranges::transform(name, lower.begin(), absl::ascii_tolower);
  const auto& by_name = TheTable().by_name;
  const auto found = by_name.find(absl::string_view(lower.data(), name.size()));
  return found == by_name.end() ? nullptr : found->second;
}

const Command* CommandNamedBy(const Args& args) {
  const Row* row = FindRow(args[0]);
  if (row == nullptr || row->is_subcommand()) return nullptr;
  if (row->subcommands.empty() || args.size() == 1) return row->command;
  row = FindRow(args[0] + '|' + args[1].substr(0, kLongestName));
  return row == nullptr ? nullptr : row->command;
}

absl::StatusOr<const Command*> FindCommand(const Args& args) {
  const Command* command = CommandNamedBy(args);
  if (command == nullptr) return UnknownCommand(args);
  const size_t given = args.size() - (command->name.size() == args[0].size() ? 1 : 2);
  const Arity& arity = command->arity;
  if (given < arity.least || (given > arity.least && !arity.more)) return WrongArity(command->name);
  return command;
}

absl::Status Help(const Call& call) {
  const std::vector<const Row*>& subcommands = FindRow(call.args[0])->subcommands;
  call.reply.Array(2 * subcommands.size());
  for (const Row* row : subcommands) {
    const Command& command = *row->command;
    const std::string_view name = command.name.substr(command.name.find('|') + 1);
    call.reply.Simple(fmt::format("{} {}", absl::AsciiStrToUpper(ToAbsl(name)), command.usage));
    call.reply.Simple(fmt::format("    {}", command.summary));
  }
  return absl::OkStatus();
}

}  // namespace gyre::redis
