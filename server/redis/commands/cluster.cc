// The slot map, in the forms of Redis Cluster. Both ports give it, and it names the cluster ports.

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <vector>

#include "server/redis/commands/common.h"
#include "server/redis/connection.h"

namespace gyre::redis {
namespace {

using Node = SlotMap::Node;
using Runs = std::vector<SlotMap::Run>;

// Clients expect 40 hex digits.
std::string IdOf(const SlotMap& map, const Node& node) {
  return fmt::format("{:016x}{:024x}", Raw(node.id), Raw(map.cluster()));
}

Runs RunsOf(const Node& node, Runs all) {
  std::erase_if(all, [&](const SlotMap::Run& run) { return run.node != &node; });
  return all;
}

template <void (*kWrite)(const SlotMap&, Reply)>
absl::Status FromMap(const Call& call) {
  const SlotMapPtr& map = call.connection.backend.slot_map();
  if (map == nullptr) return NoCluster();
  if (!map->OwnerOf(RangeId{}).open()) {
    return Error(
        "ERR This instance has cluster support disabled: no member that is up has its "
        "--redis-cluster-listen open");
  }
  kWrite(*map, call.reply);
  return absl::OkStatus();
}

void WriteInfo(const SlotMap& map, Reply reply) {
  std::set<const Node*> owners;
  for (const SlotMap::Run& run : map.Runs()) owners.insert(run.node);
  reply.Text(
      fmt::format("cluster_state:{0}\r\ncluster_slots_assigned:{1}\r\ncluster_slots_ok:{2}\r\n"
                  "cluster_slots_pfail:0\r\ncluster_slots_fail:{3}\r\ncluster_known_nodes:{4}\r\n"
                  "cluster_size:{5}\r\ncluster_current_epoch:{6}\r\ncluster_my_epoch:{6}\r\n",
                  map.failed_slots() < kTokenCount ? "ok" : "fail", kTokenCount,
                  kTokenCount - map.failed_slots(), map.failed_slots(), map.nodes().size(),
                  owners.size(), Raw(map.epoch())));
}

void WriteMyId(const SlotMap& map, Reply reply) { reply.Bulk(IdOf(map, map.self())); }

void WriteNodes(const SlotMap& map, Reply reply) {
  const Runs runs = map.Runs();
  std::string lines;
  for (const Node& node : map.nodes()) {
    lines += fmt::format("{} {}:{}@0 {}master{}{} - 0 0 {} {}", IdOf(map, node), node.host,
                         node.port, &node == &map.self() ? "myself," : "", node.up ? "" : ",fail",
                         node.open() ? "" : ",noaddr", Raw(map.epoch()),
                         node.up ? "connected" : "disconnected");
    for (const SlotMap::Run& run : RunsOf(node, runs)) {
      lines += fmt::format(" {}", run.first);
      if (run.last != run.first) lines += fmt::format("-{}", run.last);
    }
    lines += '\n';
  }
  reply.Text(lines);
}

void WriteSlots(const SlotMap& map, Reply reply) {
  const Runs runs = map.Runs();
  reply.Array(runs.size());
  for (const SlotMap::Run& run : runs) {
    reply.Array(3);
    reply.Integer(run.first);
    reply.Integer(run.last);
    reply.Array(4);
    reply.Bulk(run.node->host);
    reply.Integer(run.node->port);
    reply.Bulk(IdOf(map, *run.node));
    reply.Map(0);
  }
}

void WriteShards(const SlotMap& map, Reply reply) {
  const Runs runs = map.Runs();
  reply.Array(std::ranges::count_if(map.nodes(), &Node::open));
  for (const Node& node : map.nodes()) {
    if (!node.open()) continue;
    const Runs own = RunsOf(node, runs);
    reply.Map(2);
    reply.Bulk("slots");
    reply.Array(2 * own.size());
    for (const SlotMap::Run& run : own) {
      reply.Integer(run.first);
      reply.Integer(run.last);
    }
    reply.Bulk("nodes");
    reply.Array(1);
    reply.Map(7);
    reply.Entry("id", IdOf(map, node));
    reply.Entry("port", node.port);
    reply.Entry("ip", node.host);
    reply.Entry("endpoint", node.host);
    reply.Entry("role", "master");
    reply.Entry("replication-offset", int64_t{0});
    reply.Entry("health", node.up ? "online" : "fail");
  }
}

absl::Status Keyslot(const Call& call) {
  call.reply.Integer(Raw(TokenOf(call.args[2])));
  return absl::OkStatus();
}

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  // name             usage         arity       keys   access  handler               summary
  {"cluster",         "subcommand", AtLeast(1), kNone, kLocal, Help,                 "Ask about the slot map."},
  {"cluster|info",    "",           Exactly(0), kNone, kLocal, FromMap<WriteInfo>,   "Tell how many slots have a majority up. The state is ok while any has."},
  {"cluster|nodes",   "",           Exactly(0), kNone, kLocal, FromMap<WriteNodes>,  "List the cluster ports, with their slots."},
  {"cluster|shards",  "",           Exactly(0), kNone, kLocal, FromMap<WriteShards>, "The same, as a map for each."},
  {"cluster|slots",   "",           Exactly(0), kNone, kLocal, FromMap<WriteSlots>,  "List the slots, with one cluster port for each."},
  {"cluster|myid",    "",           Exactly(0), kNone, kLocal, FromMap<WriteMyId>,   "Tell this node's id."},
  {"cluster|keyslot", "key",        Exactly(1), kNone, kLocal, Keyslot,              "Tell a key's slot."},
  {"cluster|help",    "",           Exactly(0), kNone, kLocal, Help,                 "List the subcommands."},
});
// clang-format on

}  // namespace

constinit const Family kClusterCommands = {"cluster", kCommands};

}  // namespace gyre::redis
