// Commands about the connection itself.

#include "server/redis/connection.h"

#include <algorithm>
#include <array>
#include <optional>

#include "server/redis/commands/common.h"

namespace gyre::redis {
namespace {

constexpr size_t kMaxLabelBytes = 1024;

absl::Status Ok(const Call& call) {
  call.reply.Ok();
  return absl::OkStatus();
}

void Publish(const Connection& connection) {
  connection.backend.shared().clients.Update(connection.client);
}

absl::Status Ping(const Call& call) {
  if (call.args.size() > 2) return WrongArity(call.args[0]);
  call.args.size() == 2 ? call.reply.Bulk(call.args[1]) : call.reply.Simple("PONG");
  return absl::OkStatus();
}

absl::Status Select(const Call& call) {
  const absl::Status status = CheckDatabase(call.args[1]);
  return status.ok() ? Ok(call) : status;
}

absl::Status Quit(const Call& call) {
  call.connection.hung_up = true;
  return Ok(call);
}

absl::Status Reset(const Call& call) {
  Connection& connection = call.connection;
  connection.transaction = {};
  connection.read_only = false;
  connection.client.protocol = Protocol::kResp2;
  connection.client.name.clear();
  Publish(connection);
  call.reply.Simple("RESET");
  return absl::OkStatus();
}

template <bool kReadOnly>
absl::Status SetReadOnly(const Call& call) {
  call.connection.read_only = kReadOnly;
  return Ok(call);
}

// As in a Redis without passwords, there is only the user "default", who needs none.
absl::Status CheckUser(std::string_view user) {
  if (user == "default") return absl::OkStatus();
  return Error("WRONGPASS invalid username-password pair or user is disabled.");
}

absl::Status Auth(const Call& call) {
  if (call.args.size() > 3) return SyntaxError();
  if (call.args.size() == 2) {
    return Error(
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  const absl::Status status = CheckUser(call.args[1]);
  return status.ok() ? Ok(call) : status;
}

// Labels appear in CLIENT LIST, between spaces.
absl::Status CheckLabel(std::string_view what, std::string_view label) {
  if (label.size() > kMaxLabelBytes) {
    return Error("ERR {} cannot be longer than {} bytes.", what, kMaxLabelBytes);
  }
  if (std::ranges::all_of(label, [](char c) { return c >= '!' && c <= '~'; })) {
    return absl::OkStatus();
  }
  return Error("ERR {} cannot contain spaces, newlines or special characters.", what);
}

// Changes nothing unless all is well.
absl::Status ParseHello(const Args& args, Client& client) {
  if (args.size() == 1) return absl::OkStatus();
  const std::optional<int64_t> version = ParseInteger(args[1]);
  if (!version.has_value()) return Error("ERR Protocol version is not an integer or out of range");
  if (*version != 2 && *version != 3) return Error("NOPROTO unsupported protocol version");

  std::string_view user = "default";
  std::string name = client.name;
  for (size_t index = 2; index < args.size(); index += 2) {
    if (IsNamed(args[index], "AUTH") && index + 2 < args.size()) {
      user = args[++index];
    } else if (IsNamed(args[index], "SETNAME") && index + 1 < args.size()) {
      name = args[index + 1];
    } else {
      return Error("ERR Syntax error in HELLO option '{}'", Printable(args[index]));
    }
  }
  absl::Status status = CheckLabel("Client names", name);
  status.Update(CheckUser(user));
  if (!status.ok()) return status;
  client.protocol = static_cast<Protocol>(*version);
  client.name = std::move(name);
  return status;
}

absl::Status Hello(const Call& call) {
  Client& client = call.connection.client;
  if (absl::Status status = ParseHello(call.args, client); !status.ok()) return status;
  Publish(call.connection);

  const Reply& reply = call.reply;
  reply.Map(7);
  reply.Entry("server", "gyre");
  reply.Entry("version", kRedisVersion);
  reply.Entry("proto", Raw(client.protocol));
  reply.Entry("id", client.id);
  reply.Entry("mode", call.connection.mode());
  reply.Entry("role", "master");
  reply.Bulk("modules");
  reply.Array(0);
  return absl::OkStatus();
}

absl::Status ClientId(const Call& call) {
  call.reply.Integer(call.connection.client.id);
  return absl::OkStatus();
}

absl::Status GetName(const Call& call) {
  const std::string& name = call.connection.client.name;
  name.empty() ? call.reply.Null() : call.reply.Bulk(name);
  return absl::OkStatus();
}

absl::Status SetLabel(const Call& call, std::string_view what, std::string& label) {
  if (absl::Status status = CheckLabel(what, call.args.back()); !status.ok()) return status;
  label = call.args.back();
  Publish(call.connection);
  return Ok(call);
}

absl::Status SetName(const Call& call) {
  return SetLabel(call, "Client names", call.connection.client.name);
}

absl::Status SetInfo(const Call& call) {
  Client& client = call.connection.client;
  const std::string& what = call.args[2];
  if (IsNamed(what, "LIB-NAME")) return SetLabel(call, what, client.library);
  if (IsNamed(what, "LIB-VER")) return SetLabel(call, what, client.library_version);
  return Error("ERR Unrecognized option '{}'", Printable(what));
}

std::string Describe(const Client& client) {
  return fmt::format("id={} name={} age={} db=0 user=default resp={} lib-name={} lib-ver={}\n",
                     client.id, client.name,
                     (std::chrono::steady_clock::now() - client.connected) / 1s,
                     Raw(client.protocol), client.library, client.library_version);
}

absl::Status ClientInfo(const Call& call) {
  call.reply.Text(Describe(call.connection.client));
  return absl::OkStatus();
}

absl::Status ClientList(const Call& call) {
  if (call.args.size() > 2) return SyntaxError();
  std::string lines;
  for (const auto& [id, client] : call.connection.backend.shared().clients.All()) {
    lines += Describe(client);
  }
  call.reply.Text(lines);
  return absl::OkStatus();
}

absl::Status OnOrOff(const Call& call) {
  return IsNamed(call.args[2], "ON") || IsNamed(call.args[2], "OFF") ? Ok(call) : SyntaxError();
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name             usage                     arity       keys   access    handler             summary
  {"ping",            "[text]",                 AtLeast(0), kNone, kLocal,   Ping,               "Answer PONG, or the text."},
  {"echo",            "text",                   Exactly(1), kNone, kLocal,   Ping,               "Answer the text."},
  {"hello",           "[2|3] [AUTH user password] [SETNAME name]",
                                                AtLeast(0), kNone, kLocal,   Hello,              "Choose RESP2 or RESP3."},
  {"auth",            "[user] password",        AtLeast(1), kNone, kLocal,   Auth,               "Answer as a Redis without passwords does."},
  {"select",          "0",                      Exactly(1), kNone, kLocal,   Select,             "Choose the only database."},
  {"readonly",        "",                       Exactly(0), kNone, kLocal,   SetReadOnly<true>,  "Allow stale reads, on the cluster port only."},
  {"readwrite",       "",                       Exactly(0), kNone, kLocal,   SetReadOnly<false>, "Undo READONLY."},
  {"reset",           "",                       Exactly(0), kNone, kControl, Reset,              "Make the connection as new."},
  {"quit",            "",                       AtLeast(0), kNone, kControl, Quit,               "Close the connection."},
  {"client",          "subcommand",             AtLeast(1), kNone, kLocal,   Help,               "Name and list connections."},
  {"client|id",       "",                       Exactly(0), kNone, kLocal,   ClientId,           "Tell the connection's number on this node."},
  {"client|getname",  "",                       Exactly(0), kNone, kLocal,   GetName,            "Tell the connection's name."},
  {"client|setname",  "name",                   Exactly(1), kNone, kLocal,   SetName,            "Name the connection."},
  {"client|setinfo",  "LIB-NAME|LIB-VER value", Exactly(2), kNone, kLocal,   SetInfo,            "Name the client's library."},
  {"client|info",     "",                       Exactly(0), kNone, kLocal,   ClientInfo,         "Describe the connection."},
  {"client|list",     "",                       AtLeast(0), kNone, kLocal,   ClientList,         "Describe this node's connections."},
  {"client|no-evict", "ON|OFF",                 Exactly(1), kNone, kLocal,   OnOrOff,            "Do nothing, since no client is evicted."},
  {"client|no-touch", "ON|OFF",                 Exactly(1), kNone, kLocal,   OnOrOff,            "Do nothing, since no key is evicted."},
  {"client|help",     "",                       Exactly(0), kNone, kLocal,   Help,               "List the subcommands."},
});
// clang-format on

}  // namespace

constinit const Family kConnectionCommands = {"connection", kCommands};

}  // namespace gyre::redis
