#include "server/runtime/config.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <thread>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "membership/layout.h"

namespace gyre::runtime {
namespace {

constexpr uint16_t kDefaultPort = 7400;
constexpr size_t kLeastMemory = 64 * kMiB;
constexpr size_t kMostMemory = 16384 * kGiB;
constexpr size_t kMaxLabelBytes = 64;

// Unwinds to ParseConfig, as CLI11's own errors do.
template <typename... Parts>
[[noreturn]] void Refuse(std::string_view flag, fmt::format_string<Parts...> problem,
                         Parts&&... parts) {
  throw CLI::ValidationError(std::string(flag),
                             fmt::format(problem, std::forward<Parts>(parts)...));
}

template <typename T>
T ValueOf(std::string_view flag, absl::StatusOr<T> result) {
  if (!result.ok()) Refuse(flag, "{}", MessageOf(result.status()));
  return *std::move(result);
}

std::string HostName() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string VariableOf(std::string_view key) {
  std::string variable = "GYRE_" + absl::AsciiStrToUpper(ToAbsl(key));
  std::ranges::replace(variable, '-', '_');
  return variable;
}

std::string Environment(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  return value == nullptr ? "" : value;
}

// CLI11 by itself would let the file win over the environment.
class TomlFile : public CLI::ConfigTOML {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(input);
    std::erase_if(items, [](const CLI::ConfigItem& item) {
      return !Environment(VariableOf(item.name)).empty();
    });
    for (CLI::ConfigItem& item : items) std::ranges::replace(item.name, '_', '-');
    return items;
  }
};

// What the user wrote, where it needs work before it is part of a Config.
struct Flags {
  std::string data_dir = "./gyre-data";
  std::string listen = "127.0.0.1:7400";
  std::string redis_listen;
  std::string redis_cluster_listen;
  std::string http_listen;
  std::string peer_listen;
  std::string advertise;
  std::string advertise_client;
  std::string advertise_peer;
  std::vector<std::string> seeds;
  uint64_t memory = 1 * kGiB;
  // The other half of the cores is for the disk, compaction, gRPC and the kernel.
  int threads = static_cast<int>(std::max(std::thread::hardware_concurrency() / 2, 1U));
  bool insecure = false;
  std::string salvage;
};

void Declare(CLI::App& app, Flags& flags, NodeOptions& node) {
  const auto option = [&app](const std::string& key, const std::string& type, auto& value,
                             const std::string& help) {
    return app.add_option("--" + key, value, help)->type_name(type)->envname(VariableOf(key));
  };
  const auto flag = [&app](const std::string& key, bool& value, const std::string& help) {
    app.add_flag("--" + key, value, help)->envname(VariableOf(key));
  };

  option("name", "NAME", node.name, "What operators call this node. Default: the host name");
  option("data-dir", "DIR", flags.data_dir, "Where it keeps its data. Default: ./gyre-data");
  option("listen", "ADDRESS", flags.listen, "gRPC. Default: 127.0.0.1:7400");
  option("redis-listen", "ADDRESS", flags.redis_listen,
         "The Redis protocol, or 'off'. Default: the gRPC port + 100");
  option("redis-cluster-listen", "ADDRESS", flags.redis_cluster_listen,
         "The same for cluster-aware clients, or 'off'. Default: the gRPC port + 200");
  option("http-listen", "ADDRESS", flags.http_listen,
         "/healthz and /readyz, or 'off'. Default: the gRPC port + 300");
  option("peer-listen", "ADDRESS", flags.peer_listen,
         "The replication link. Default: the gRPC port + 400");
  option("advertise", "ADDRESS", flags.advertise,
         "Where peers dial its gRPC port. Default: where it listens");
  option("advertise-client", "ADDRESS", flags.advertise_client,
         "Where clients do. Default: the same");
  option("advertise-peer", "ADDRESS", flags.advertise_peer,
         "Where peers dial its replication link. Default: that host, and the link's port");
  option("seeds", "ADDRESS", flags.seeds, "Whom to gossip with first: gRPC addresses, with commas")
      ->delimiter(',');
  option("zone", "NAME", node.zone, "Replicas of a range are kept in different zones");
  option("weight", "NUMBER", node.weight, "Its share of the data, against others'. Default: 1");
  flag("auto-join", node.auto_join, "Ask to be admitted, instead of waiting for gyre join");
  option("replicas", "COUNT", node.replicas, "Copies of each key, read at founding. Default: 3");
  option("vnodes", "COUNT", node.vnodes, "Ranges in the ring, read at founding. Default: 1024");
  option("memory", "SIZE", flags.memory, "For caches, memtables and queues. Default: 1GiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""));
  option("threads", "COUNT", flags.threads,
         "Event loops, rounded down to 1, 2, 4, 8 or 16. Default: half of the cores");
  flag("insecure", flags.insecure, "Listen outside loopback, where anyone may read and write");
  option("salvage", "DIR", flags.salvage,
         "Do not run: write what the stopped node holds to DIR, for gyre restore");

  const std::string file = Environment("GYRE_CONFIG");
  app.set_config("--config", file, "A TOML file with any of the above as keys", !file.empty())
      ->type_name("FILE")
      ->envname("GYRE_CONFIG");
  app.config_formatter(std::make_shared<TomlFile>());
  app.allow_config_extras(CLI::config_extras_mode::error);
  app.set_version_flag("--version", "gyred " GYRE_VERSION, "Print the version and exit");
  app.footer(
      "With no flags, it is a cluster of one. A cluster of three on this machine:\n"
      "  gyred --name n1 --data-dir n1 --listen 127.0.0.1:7400 \\\n"
      "        --seeds 127.0.0.1:7400,127.0.0.1:7401,127.0.0.1:7402\n"
      "and the same for n2 on 7401 and n3 on 7402.");
}

// Labels appear in tables, logs and commands to be typed.
void CheckLabel(std::string_view flag, std::string_view label) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  };
  if (label.empty() || label.size() > kMaxLabelBytes || label.starts_with('-') ||
      !std::ranges::all_of(label, allowed)) {
    Refuse(flag, "'{}' will not do; use 1 to {} letters, digits, '.', '_' or inner '-'",
           Printable(label), kMaxLabelBytes);
  }
}

void CheckPlacement(const NodeOptions& node) {
  CheckLabel("--name", node.name);
  if (!node.zone.empty()) CheckLabel("--zone", node.zone);
  if (!std::isfinite(node.weight) || node.weight <= 0) {
    Refuse("--weight", "{} will not do; choose a positive number", node.weight);
  }
  if (const absl::Status status = CheckCounts(node.replicas, 1); !status.ok()) {
    Refuse("--replicas", "{}", MessageOf(status));
  }
  if (const absl::Status status = CheckCounts(1, node.vnodes); !status.ok()) {
    Refuse("--vnodes", "{}", MessageOf(status));
  }
}

Binding Bind(const std::string& flag, std::string_view text, std::optional<uint16_t> default_port) {
  Address address = ValueOf(flag, Address::Parse(text, default_port));
  const Endpoint endpoint = ValueOf(flag, Resolve(address)).front();
  return {flag, std::move(address), endpoint};
}

// A door that takes what the user left out from the gRPC door.
Binding BindBeside(const Binding& grpc, const std::string& flag, const std::string& text,
                   int offset) {
  const int port = grpc.address.port + offset;
  if (port <= std::numeric_limits<uint16_t>::max()) {
    return Bind(flag, text.empty() ? Address{grpc.address.host, uint16_t(port)}.ToString() : text,
                port);
  }
  if (text.empty()) Refuse(flag, "its default port, {}, is past 65535; name another", port);
  return Bind(flag, text, std::nullopt);
}

void ChooseDoors(const Flags& flags, Config& config) {
  if (flags.listen == "off") Refuse("--listen", "it cannot be off, as gossip needs it");
  if (flags.peer_listen == "off") Refuse("--peer-listen", "it cannot be off, as peers need it");
  config.grpc = Bind("--listen", flags.listen, kDefaultPort);
  config.link = BindBeside(config.grpc, "--peer-listen", flags.peer_listen, 400);
  std::vector<const Binding*> doors = {&config.grpc, &config.link};
  if (flags.redis_listen != "off") {
    config.redis = BindBeside(config.grpc, "--redis-listen", flags.redis_listen, 100);
    doors.push_back(&*config.redis);
  }
  // Whoever closes the Redis door, or keeps it to one host, means this one too.
  const std::string& cluster = flags.redis_cluster_listen;
  if (cluster.empty() ? config.redis.has_value() : cluster != "off") {
    Binding beside = config.grpc;
    if (config.redis.has_value()) beside.address.host = config.redis->address.host;
    config.redis_cluster = BindBeside(beside, "--redis-cluster-listen", cluster, 200);
    doors.push_back(&*config.redis_cluster);
  }
  if (flags.http_listen != "off") {
    config.http = BindBeside(config.grpc, "--http-listen", flags.http_listen, 300);
    doors.push_back(&*config.http);
  }

  config.node.loopback = true;
  for (const Binding* door : doors) {
    if (door->endpoint.loopback()) continue;
    config.node.loopback = false;
    if (flags.insecure) continue;
    Refuse(door->flag,
           "{} is outside loopback, and anyone who reaches it could read and change everything. "
           "If you trust the whole network, add --insecure",
           door->address.ToString());
  }
}

Address Dialable(std::string_view flag, std::string_view text, uint16_t default_port) {
  Address address = ValueOf(flag, Address::Parse(text, default_port));
  if (const std::optional<Endpoint> found = ResolveNumeric(address); found && found->wildcard()) {
    Refuse(flag, "nobody can dial {}; name a host", address.ToString());
  }
  return address;
}

// Where a mapping moves the gRPC port for clients, it is taken to move this one as far.
Address AdvertisedClusterPort(const Config& config, const Address& client) {
  const Binding& door = *config.redis_cluster;
  if (!door.endpoint.wildcard() && door.address.host != config.grpc.address.host) {
    return door.address;
  }
  const int port = door.address.port + client.port - config.grpc.address.port;
  if (port < 1 || port > std::numeric_limits<uint16_t>::max()) {
    Refuse(door.flag, "clients would be told port {}; choose another, or 'off'", port);
  }
  return {client.host, uint16_t(port)};
}

void ChooseAdvertised(const Flags& flags, Config& config) {
  Address grpc = config.grpc.address;
  if (!flags.advertise.empty()) {
    grpc = Dialable("--advertise", flags.advertise, grpc.port);
  } else if (config.grpc.endpoint.wildcard()) {
    grpc.host = HostOfThisMachine(config.grpc.endpoint);
  }

  Address link = config.link.address;
  if (!flags.advertise_peer.empty()) {
    link = Dialable("--advertise-peer", flags.advertise_peer, link.port);
  } else if (config.link.endpoint.wildcard() || link.host == config.grpc.address.host) {
    link.host = grpc.host;
  }

  Address client = grpc;
  if (!flags.advertise_client.empty()) {
    client = Dialable("--advertise-client", flags.advertise_client, config.grpc.address.port);
  }

  config.node.address = grpc.ToString();
  config.node.link_address = link.ToString();
  config.node.client_address = client.ToString();
  if (config.redis_cluster.has_value()) {
    config.node.redis_address = AdvertisedClusterPort(config, client).ToString();
  }
}

void Complete(const Flags& flags, bool salvages, Config& config) {
  CheckPlacement(config.node);
  if (flags.data_dir.empty()) Refuse("--data-dir", "it is empty; name a directory");
  config.data_directory = flags.data_dir;
  if (flags.memory < kLeastMemory || flags.memory > kMostMemory) {
    Refuse("--memory", "{} will not do; give {} to {}, with a unit, such as --memory 1GiB",
           FormatBytes(flags.memory), FormatBytes(kLeastMemory), FormatBytes(kMostMemory));
  }
  config.memory_bytes = flags.memory;
  if (flags.threads < 1) Refuse("--threads", "{} will not do; give 1 or more", flags.threads);
  config.node.lanes = std::bit_floor(std::min<uint32_t>(flags.threads, replication::kMostLanes));

  if (salvages) {
    if (flags.salvage.empty()) Refuse("--salvage", "it is empty; name a new directory");
    config.salvage_to = flags.salvage;
    return;
  }
  ChooseDoors(flags, config);
  ChooseAdvertised(flags, config);
  for (const std::string& text : flags.seeds) {
    const std::string_view trimmed = FromAbsl(absl::StripAsciiWhitespace(text));
    if (trimmed.empty()) continue;
    std::string seed = Dialable("--seeds", trimmed, kDefaultPort).ToString();
    if (std::ranges::count(config.node.seeds, seed) == 0) {
      config.node.seeds.push_back(std::move(seed));
    }
  }
}

// CLI11 quotes what the user wrote as it is.
absl::Status UsageError(std::string message) {
  std::ranges::replace_if(message, [](char c) { return !absl::ascii_isprint(c); }, '?');
  return absl::InvalidArgumentError(message);
}

}  // namespace

absl::StatusOr<Config> ParseConfig(std::span<const char* const> arguments) {
  Config config;
  config.node.name = HostName();
  Flags flags;
  CLI::App app("Runs one node of a Gyre cluster.", "gyred");
  Declare(app, flags, config.node);
  try {
    app.parse(arguments.size(), arguments.data());
    Complete(flags, app.count("--salvage") > 0, config);
  } catch (const CLI::CallForHelp&) {
    config.printout = app.help();
  } catch (const CLI::CallForVersion& version) {
    config.printout = fmt::format("{}\n", version.what());
  } catch (const CLI::ConfigError& error) {
    return UsageError(fmt::format("--config: a key is unknown or misplaced ({})", error.what()));
  } catch (const CLI::ParseError& error) {
    return UsageError(error.what());
  }
  return config;
}

}  // namespace gyre::runtime
