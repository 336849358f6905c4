// The command line of `gyre`.

#include <functional>
#include <span>
#include <utility>

#include <CLI/CLI.hpp>
#include <absl/strings/str_split.h>
#include <absl/synchronization/mutex.h>
#include <fmt/core.h>

#include "client/channel.h"
#include "client/cli/arguments.h"
#include "client/cli/commands.h"
#include "gyre/v1/admin.pb.h"

namespace gyre::cli {
namespace {

std::vector<std::string> ParseEndpoints(const std::string& name, const std::string& text) {
  std::vector<std::string> endpoints = absl::StrSplit(text, ',');
  for (const std::string& address : endpoints) {
    const absl::Status status = sdk::CheckAddress(address);
    if (!status.ok()) throw CLI::ValidationError(name, std::string(status.message()));
  }
  return endpoints;
}

// A flag, or else its variable. CLI11 would refuse a bad variable even where a flag overrides it.
template <typename T>
void Resolve(T& to, T (*parse)(const std::string&, const std::string&), const char* flag_name,
             const std::optional<std::string>& flag, const char* variable_name) {
  const char* variable = std::getenv(variable_name);
  if (flag) {
    to = parse(flag_name, *flag);
  } else if (variable != nullptr && *variable != '\0') {
    to = parse(variable_name, variable);
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "gyre " GYRE_VERSION);
    app_.get_formatter()->column_width(26);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    AddCommon(&app_);
    AddKeyCommands();
    AddPrefixCommands();
    AddImport();
    AddExport();
    AddBackupCommands();
    AddLookCommands();
    AddChangeCommands();
    AddDev();
    AddBench();
    app_.footer(
        "Example:\n  gyre put user:123 Ada\n\n"
        "Exit status: 0 done, 1 the answer is no, 2 wrong usage, 3 not applied, 4 outcome unknown");
  }

  Exit Run(std::span<char*> arguments) {
    try {
      app_.parse(Shielded(arguments));
      Resolve(common_.endpoints, ParseEndpoints, "--endpoints", endpoints_, "GYRE_ENDPOINTS");
      Resolve(common_.timeout, ParseDuration, "--timeout", timeout_, "GYRE_TIMEOUT");
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return static_cast<Exit>(app_.exit(error));
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      return Fail(Exit::kUsage,
                  fmt::format("{}\nFor usage, run: gyre {}--help", Unshielded(error.what()),
                              chosen.empty() ? "" : chosen[0]->get_name() + " "));
    }
    if (action_) return action_();
    Say(stderr, app_.help());
    return Exit::kUsage;
  }

 private:
  using Action = std::function<Exit()>;

  // On each command as well as before it, so that each command's help is complete.
  void AddCommon(CLI::App* command) {
    const std::string group = "Common options";
    AddText(command, "--endpoints", "Nodes to ask; default 127.0.0.1:7400 [GYRE_ENDPOINTS]",
            endpoints_)
        ->type_name("A,B")
        ->group(group);
    AddText(command, "--timeout", "For each request; default 5s [GYRE_TIMEOUT]", timeout_)
        ->type_name("TIME")
        ->group(group);
    command->add_flag_callback(
               "--json", [this] { common_.json = true; }, "Print one line of JSON")
        ->group(group);
  }

  CLI::App* Command(const std::string& name, const std::string& summary, const std::string& example,
                    Action action) {
    CLI::App* command = app_.add_subcommand(name, summary)->group(group_);
    command->footer("Example:\n  " + example);
    command->callback([this, action = std::move(action)] { action_ = action; });
    if (name != "dev") AddCommon(command);
    return command;
  }

  void AddKey(CLI::App* command) { AddText(command, "KEY", "Any bytes", key_)->required(); }

  CLI::Option* AddWords(CLI::App* command, const std::string& name, const std::string& help) {
    const auto set = [this](const std::vector<std::string>& words) {
      for (const std::string& word : words) words_.push_back(Unshielded(word));
    };
    return command->add_option_function<std::vector<std::string>>(name, set, help)->required();
  }

  CLI::Option* AddField(CLI::App* command) {
    return AddText(command, "--field", "Only this field of a hash", field_)->type_name("NAME");
  }

  static void AllowOneOf(const std::vector<CLI::Option*>& options) {
    for (size_t i = 0; i < options.size(); ++i) {
      for (size_t j = 0; j < i; ++j) options[i]->excludes(options[j]);
    }
  }

  CLI::Option* AddIfRevision(CLI::App* command) {
    return AddNumber<uint64_t>(command, "--if-revision", "Only if the key is at this revision",
                               write_.if_revision, 1);
  }

  CLI::Option* AddIfValue(CLI::App* command) {
    return AddText(command, "--if-value", "Only if the key holds this string", write_.if_value);
  }

  void AddKeyCommands() {
    group_ = "Data";
    CLI::App* get = Command("get", "Print a key's value", "gyre get user:123",
                            [this] { return Get(common_, key_, field_, stale_); });
    AddKey(get);
    AddField(get);
    get->add_flag("--stale", stale_, "From the nearest replica, which may be behind");

    CLI::App* put =
        Command("put", "Write a value",
                "gyre put session:9 Ada --ttl 30m --if-absent\n  gyre put logo < logo.png",
                [this] { return Put(common_, key_, field_, value_, write_); });
    AddKey(put);
    AddText(put, "VALUE", "Without it, standard input", value_);
    AddDuration(put, "--ttl", "Delete the key after this long, such as 30s", write_.ttl);
    CLI::Option* if_value = AddIfValue(put)->excludes(AddField(put));
    AllowOneOf({put->add_flag("--if-absent", write_.if_absent, "Only if the key is absent"),
                put->add_flag("--if-present", write_.if_present, "Only if the key is present"),
                AddIfRevision(put), if_value});

    AddDelete();

    CLI::App* incr = Command("incr", "Add to a number, and print the sum", "gyre incr stock -3",
                             [this] { return Increment(common_, key_, field_, amount_); });
    AddKey(incr);
    AddNumber(incr, "N", "May be negative; default 1", amount_,
              std::numeric_limits<int64_t>::min());
    AddField(incr);

    CLI::App* expire =
        Command("expire", "Have a key deleted after a while", "gyre expire session:9 30m",
                [this] { return Expire(common_, key_, write_.ttl); });
    AddKey(expire);
    AddDuration(expire, "TTL", "From now, such as 30s", write_.ttl)->required();
    AddKey(Command("persist", "Keep a key from expiring", "gyre persist session:9",
                   [this] { return Expire(common_, key_, std::nullopt); }));
    AddKey(Command("ttl", "Tell when a key expires", "gyre ttl session:9",
                   [this] { return ShowTtl(common_, key_); }));
  }

  void AddDelete() {
    CLI::App* remove =
        Command("delete", "Delete keys",
                "gyre delete user:123 user:124\n  gyre delete --prefix session:", [this] {
                  if (prefix_) return DeletePrefix(common_, *prefix_, everything_, change_);
                  if (words_.empty())
                    return Fail(Exit::kUsage,
                                "KEY or --prefix is required. For usage, run: gyre delete --help");
                  return Delete(common_, words_, field_, write_);
                });
    CLI::Option* keys = AddWords(remove, "KEY", "Each is deleted on its own")->required(false);
    CLI::Option* prefix =
        AddText(remove, "--prefix", "Every key that starts with this; asks first", prefix_)
            ->excludes(keys);
    AllowOneOf({prefix, AddField(remove), AddIfRevision(remove), AddIfValue(remove)});
    remove->add_flag("--everything", everything_, "Allow an empty prefix")->needs(prefix);
    remove->add_flag("-y,--yes", change_.yes, "Do not ask");
    remove->add_flag("--dry-run", change_.dry_run, "Stop after the plan")->needs(prefix);
  }

  void AddPrefixCommands() {
    CLI::App* scan =
        Command("scan", "List keys in byte order", "gyre scan user: --limit 10", [this] {
          scan_.keys_only = !values_;
          return Scan(common_, key_, scan_);
        });
    AddText(scan, "PREFIX", "Without it, every key", key_);
    AddNumber<uint64_t>(scan, "--limit", "At most this many", scan_.limit, 1);
    AddText(scan, "--after", "Only the keys after this one", scan_.after)->type_name("KEY");
    scan->add_flag("--values", values_, "Print what each key holds too");

    CLI::App* watch = Command("watch", "Print changes as they are committed",
                              "gyre watch user: --bookmark users.mark",
                              [this] { return Watch(common_, key_, watch_); });
    AddText(watch, "PREFIX", "Of the keys to watch", key_)->required();
    watch->add_flag("--exact", watch_.exact, "Only the key that is PREFIX itself");
    AddText(watch, "--bookmark", "Keep the position in this file, and resume from it",
            watch_.bookmark_file)
        ->type_name("FILE");
  }

  void AddImport() {
    group_ = "Files";
    CLI::App* import =
        Command("import", "Load keys from a file or from a live Redis",
                "gyre import users.csv --key-column email\n  gyre import redis://cache:6379",
                [this] { return Import(common_, import_); });
    AddText(import, "SOURCE", "CSV, TSV, JSON Lines, JSON, a redis:// URL, or - for standard input",
            import_.source);
    import->add_flag("--dry-run", import_.dry_run, "Print the keys as JSON Lines instead");
    AddFileOptions(import, import_.file);
  }

  void AddExport() {
    CLI::App* command = Command(
        "export", "Write keys as JSON Lines, which import takes",
        "gyre export users.jsonl --prefix user:", [this] { return Export(common_, export_); });
    AddText(command, "FILE", "Without it, standard output", export_.file);
    AddText(command, "--prefix", "Only the keys that start with this", export_.prefix);
  }

  void AddBackupCommands() {
    CLI::App* backup =
        Command("backup", "Copy every key of a live cluster to a directory",
                "gyre backup /backups/monday", [this] { return Backup(common_, name_); });
    AddText(backup, "DIR", "New or empty", name_)->required();

    CLI::App* restore =
        Command("restore", "Fill an empty cluster from a backup, or from salvaged nodes",
                "gyre restore /backups/monday\n  gyre restore /rescue/n1 /rescue/n4",
                [this] { return Restore(common_, words_, change_.dry_run); });
    AddWords(restore, "DIR", "Each range comes from the one where it is furthest along");
    restore->add_flag("--dry-run", change_.dry_run, "Only check them; needs no cluster");
  }

  void AddLookCommands() {
    group_ = "Looking";
    Command("status", "Show the cluster's health and its nodes", "gyre status --json",
            [this] { return ShowStatus(common_); });
    Command("ring", "Show which nodes hold which ranges", "gyre ring --ranges", [this] {
      return ShowRing(common_, every_range_);
    })->add_flag("--ranges", every_range_, "List every range");
    AddKey(Command("locate", "Show which nodes hold a key", "gyre locate user:123",
                   [this] { return Locate(common_, key_); }));
    Command("verify", "Compare the replicas of every range", "gyre verify",
            [this] { return Verify(common_); });
    AddWords(Command("safe-to-stop", "Tell whether every range would serve without some nodes",
                     "gyre safe-to-stop n2 && systemctl restart gyred",
                     [this] { return SafeToStop(common_, words_); }),
             "NAME", "The nodes to stop together");
  }

  CLI::App* WithPlan(CLI::App* command) {
    command->add_flag("-y,--yes", change_.yes, "Do not ask");
    command->add_flag("--dry-run", change_.dry_run, "Stop after the plan");
    command->add_flag("--detach", change_.detach, "Do not wait for the end");
    return command;
  }

  CLI::App* ChangeCommand(const std::string& name, const std::string& summary,
                          const std::string& example,
                          std::function<void(v1::ChangeRequest&)> fill) {
    return WithPlan(Command(name, summary, example, [this, fill = std::move(fill)] {
      v1::ChangeRequest request;
      fill(request);
      return Change(common_, change_, std::move(request));
    }));
  }

  void AddChangeCommands() {
    group_ = "Changing the ring";
    WithPlan(Command("init", "Found a cluster of the nodes that are waiting", "gyre init",
                     [this] { return Init(common_, change_); }));
    AddWords(ChangeCommand("join", "Admit waiting nodes", "gyre join n4 n5",
                           [this](v1::ChangeRequest& request) {
                             request.mutable_join()->mutable_names()->Add(words_.begin(),
                                                                          words_.end());
                           }),
             "NAME", "As `gyre status` lists them");
    AddWords(ChangeCommand("decommission", "Move all ranges off live nodes, which then exit",
                           "gyre decommission n1",
                           [this](v1::ChangeRequest& request) {
                             request.mutable_decommission()->mutable_names()->Add(words_.begin(),
                                                                                  words_.end());
                           }),
             "NAME", "The nodes to retire");

    CLI::App* remove =
        ChangeCommand("remove", "Give a dead node's ranges to the others", "gyre remove n2",
                      [this](v1::ChangeRequest& request) { request.set_remove(name_); });
    AddText(remove, "NAME", "It can never return", name_)->required();

    CLI::App* replace = ChangeCommand("replace", "Give a dead node's ranges to a waiting one",
                                      "gyre replace n2 n5", [this](v1::ChangeRequest& request) {
                                        request.mutable_replace()->set_old_name(name_);
                                        request.mutable_replace()->set_new_name(new_name_);
                                      });
    AddText(replace, "OLD", "The dead node", name_)->required();
    AddText(replace, "NEW", "The waiting node, which may have the same name", new_name_)
        ->required();

    CLI::App* reweight = ChangeCommand("reweight", "Change a node's share of the ranges",
                                       "gyre reweight n3 2", [this](v1::ChangeRequest& request) {
                                         request.mutable_reweight()->set_name(name_);
                                         request.mutable_reweight()->set_weight(weight_);
                                       });
    AddText(reweight, "NAME", "The node", name_)->required();
    AddNumber(reweight, "WEIGHT", "Its share follows this; the usual is 1", weight_, 0.0, 1e9)
        ->required();

    CLI::App* set_replicas = ChangeCommand(
        "set-replicas", "Change how many nodes hold each range", "gyre set-replicas 5",
        [this](v1::ChangeRequest& request) { request.set_set_replicas(replicas_); });
    AddNumber<uint32_t>(set_replicas, "N", "2F + 1 replicas survive F failures", replicas_, 1)
        ->required();

    ChangeCommand("cancel", "Turn back the change under way", "gyre cancel",
                  [](v1::ChangeRequest& request) { request.mutable_cancel(); });
  }

  void AddDev() {
    group_ = "Trying";
    CLI::App* dev = Command("dev", "Run a local cluster in the foreground", "gyre dev --nodes 5",
                            [this] { return Dev(dev_); });
    // A node also takes the ports 100, 200, 300 and 400 above its own.
    AddNumber(dev, "--nodes", "Default 3", dev_.nodes, 1, 100);
    AddNumber(dev, "--port", "Of n1, with the others after it; default 7400", dev_.port, 1, 65000);
    AddText(dev, "--data-dir", "Kept between runs; default gyre-dev", dev_.data_dir)
        ->type_name("DIR");
  }

  void AddBench() {
    CLI::App* bench = Command("bench", "Measure throughput and latency through the SDK",
                              "gyre bench --workload b --distribution zipfian --rate 5000",
                              [this] { return Bench(common_, bench_); });
    AddText(bench, "--workload",
            "YCSB's a (50% gets; the default), b (95%), c (100%); put, get, put-if, scan, watch",
            bench_.workload)
        ->check(CLI::IsMember({"a", "b", "c", "put", "get", "put-if", "scan", "watch"})
                    .description(""));
    AddText(bench, "--distribution", "Of keys: uniform (the default) or zipfian",
            bench_.distribution)
        ->check(CLI::IsMember({"uniform", "zipfian"}).description(""));
    AddNumber<uint64_t>(bench, "--keys", "Default 100000", bench_.keys, 1, 999'999'999'999);
    AddNumber<size_t>(bench, "--value-size", "In bytes, or as 4KiB; default 100", bench_.value_size,
                      0, kMaxValueBytes)
        ->transform(CLI::AsSizeValue(false).description(""));
    AddNumber<size_t>(bench, "--concurrency",
                      "Calls in flight; default 50, or at most 4096 with --rate",
                      bench_.concurrency, 1, 1'000'000);
    AddNumber(bench, "--rate", "Start this many calls a second", bench_.rate, 1.0, 1e9);
    AddDuration(bench, "--duration", "Default 10s", bench_.duration);
    AddDuration(bench, "--ttl", "For each put that is measured", bench_.ttl);
    AddText(bench, "--prefix",
            "Of the keys that it overwrites; default gyre-bench:", bench_.prefix);
    bench->add_flag("--no-load", bench_.no_load, "Do not write every key first");
  }

  CLI::App app_{"The command line of Gyre, a replicated key-value store.", "gyre"};
  std::string group_;  // Of the commands being added.
  Action action_;

  std::optional<std::string> endpoints_;
  std::optional<std::string> timeout_;
  Common common_;
  std::string key_;
  std::optional<std::string> value_;
  std::vector<std::string> words_;
  Field field_;
  bool stale_ = false;
  WriteOptions write_;
  std::optional<std::string> prefix_;
  bool everything_ = false;
  ScanOptions scan_;
  bool values_ = false;
  WatchCommandOptions watch_;
  int64_t amount_ = 1;
  bool every_range_ = false;
  ChangeOptions change_;
  std::string name_;
  std::string new_name_;
  double weight_ = 1;
  uint32_t replicas_ = 0;
  ImportOptions import_;
  ExportOptions export_;
  DevOptions dev_;
  BenchOptions bench_;
};

}  // namespace
}  // namespace gyre::cli

int main(int argc, char** argv) {
  using gyre::cli::Exit;
  // Debian's Abseil has this debugging aid on, and gRPC pays for it at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  Exit exit = gyre::cli::CommandLine().Run({argv + 1, argv + argc});
  // `gyre get KEY > FILE` must not succeed on a full disk.
  if ((std::fflush(stdout) != 0 || std::ferror(stdout) != 0) && exit == Exit::kDone) {
    exit = gyre::cli::Fail(Exit::kUnknown, "the command succeeded, but its output was not written");
  }
  return static_cast<int>(exit);
}
