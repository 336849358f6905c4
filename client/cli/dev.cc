// gyre dev: a local cluster in the foreground.

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/check.h"
#include "client/cli/cluster.h"
#include "client/cli/commands.h"
#include "client/cli/overview.h"

namespace gyre::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kRedisPortOffset = 100;
constexpr Duration kStartWait = 30s;

struct DevNode {
  std::string name;
  int port = 0;
  fs::path data_dir;
  fs::path log;
  bool is_new = false;
  pid_t pid = 0;  // 0 while it does not run.
};

// Checked before anything starts, lest our nodes take a stranger for one of their seeds.
absl::Status CheckPortIsFree(int port) {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int error =
      bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
  close(fd);
  if (error == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      fmt::format("cannot listen on {}: {}. Stop what runs there, or choose others with --port.",
                  LoopbackAddress(port), std::strerror(error)));
}

// Runs the program with its output appended to `log`. 0, with errno set, if that cannot be done.
pid_t Spawn(std::vector<std::string> arguments, const fs::path& log) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const int output = open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (output < 0) return 0;

  const pid_t pid = fork();
  if (pid == 0) {
    setpgid(0, 0);                     // Ctrl-C is for us to pass on.
    prctl(PR_SET_PDEATHSIG, SIGTERM);  // No node outlives us, even if we are killed.
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    execv(argv[0], argv.data());
    _exit(127);
  }
  close(output);
  return std::max(pid, 0);
}

// gyred's last words say why it exited.
std::string LastLineOf(const fs::path& log) {
  std::ifstream file(log);
  std::string last;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) last = line;
  }
  return last;
}

// Reading the terminal from the background would stop this process.
bool OwnsTerminal() { return tcgetpgrp(STDIN_FILENO) == getpgrp(); }

class DevCluster {
 public:
  // Before any thread starts, so that all of them leave the signals to `signals_`.
  DevCluster(const DevOptions& options, fs::path gyred)
      : options_(options), gyred_(std::move(gyred)) {
    for (int i = 0; i < options.nodes; ++i) {
      const std::string name = fmt::format("n{}", i + 1);
      const fs::path data_dir = fs::path(options.data_dir) / name;
      std::error_code ignored;
      nodes_.push_back({name, options.port + i, data_dir, data_dir.string() + ".log",
                        !fs::exists(data_dir, ignored)});
      addresses_.push_back(LoopbackAddress(options.port + i));
    }
    sigset_t wanted;
    sigemptyset(&wanted);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGUSR1}) sigaddset(&wanted, signal);
    sigprocmask(SIG_BLOCK, &wanted, nullptr);
    signals_ = signalfd(-1, &wanted, SFD_CLOEXEC);
    GYRE_CHECK(signals_ >= 0);
  }

  DevCluster(const DevCluster&) = delete;
  DevCluster& operator=(const DevCluster&) = delete;

  ~DevCluster() {
    Signal(SIGTERM);
    Signal(SIGCONT);
    stopping_ = true;
    while (Running() > 0) {
      if (NextSignal(-1) == SIGINT) Signal(SIGKILL);
    }
    close(signals_);
  }

  Exit Run() {
    Say(fmt::format("Starting {} in {}", Count(nodes_.size(), "node"), options_.data_dir));
    for (DevNode& node : nodes_) Start(node);
    const absl::StatusOr<v1::ClusterStatus> status = AwaitService();
    if (!status.ok()) return Fail(status.status());
    if (!stopping_) Welcome(*status);

    serving_ = true;
    while (!stopping_) React(-1);
    Say(fmt::format("\nStopping. The data stays in {}", options_.data_dir));
    return Exit::kDone;
  }

 private:
  void Start(DevNode& node) {
    std::vector<std::string> arguments = {gyred_,
                                          "--name",
                                          node.name,
                                          "--data-dir",
                                          node.data_dir,
                                          "--listen",
                                          LoopbackAddress(node.port)};
    if (nodes_.size() > 1) {
      arguments.insert(arguments.end(), {"--seeds", fmt::format("{}", fmt::join(addresses_, ","))});
    }
    node.pid = Spawn(std::move(arguments), node.log);
    if (node.pid == 0) {
      Say(fmt::format("Cannot start {} with its log in {}: {}", node.name, node.log.string(),
                      std::strerror(errno)));
    }
  }

  absl::StatusOr<v1::ClusterStatus> AwaitService() {
    Admin admin({.endpoints = addresses_, .timeout = 1s});
    for (const Instant deadline = std::chrono::steady_clock::now() + kStartWait; !stopping_;) {
      // A cluster is founded by all of its nodes, but restarts with a majority.
      const auto blocks = [](const DevNode& node) { return node.pid == 0 && node.is_new; };
      if (Running() == 0 || std::ranges::any_of(nodes_, blocks)) {
        return absl::AbortedError("the cluster did not start, for the reason above");
      }
      absl::StatusOr<v1::ClusterStatus> status = admin.GetStatus();
      if (status.ok() && Serves(*status)) {
        admin.LetSettle();
        return status;
      }
      if (std::chrono::steady_clock::now() > deadline) {
        return absl::AbortedError(fmt::format(
            "the cluster does not serve after {0}. See the logs in {1}; if it had more nodes "
            "before, give --nodes; to start afresh, delete {1}",
            FormatDuration(kStartWait), options_.data_dir));
      }
      React(50);
    }
    return v1::ClusterStatus();
  }

  void Welcome(const v1::ClusterStatus& status) const {
    SayVerdict(true, "Ready: the cluster serves.\n");
    Table table({"NODE", "GRPC", "REDIS", "PID", "LOG"}, 5);
    for (const DevNode& node : nodes_) {
      table.Add({node.name, LoopbackAddress(node.port),
                 LoopbackAddress(node.port + kRedisPortOffset),
                 node.pid == 0 ? "-" : std::to_string(node.pid), node.log});
    }
    table.Print(stdout);

    const std::string gyre = Command();
    Say(fmt::format(
        "\nTry these in another terminal:\n\n  {0} put greeting hello\n  {0} get greeting"
        "\n  {0} status\n",
        gyre));
    if (const std::vector<std::string> waiting = NodesWaiting(status); !waiting.empty()) {
      Say(fmt::format("To admit the new nodes, run: {} join {}", gyre, JoinNames(waiting, " ")));
    }
    if (nodes_.size() >= 3) Say("Then kill -9 any one node, and carry on.");
    Say("Ctrl-C stops them all.");
  }

  // How to run this program against this cluster, from the present directory.
  std::string Command() const {
    const fs::path self = gyred_.parent_path() / "gyre";
    std::string command = program_invocation_name == self.filename() ? "gyre" : self.string();
    if (options_.port == kDefaultPort && nodes_.front().pid != 0) return command;
    return fmt::format("{} --endpoints {}", command, fmt::join(addresses_, ","));
  }

  void React(int timeout_ms) {
    const int signal = NextSignal(timeout_ms);
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP) stopping_ = true;
    if (signal != SIGUSR1) return;
    for (DevNode& node : nodes_) {
      if (node.pid != 0) continue;
      Start(node);
      if (node.pid != 0) Say(fmt::format("{} is starting again, as pid {}.", node.name, node.pid));
    }
  }

  // 0 if none came. Enter counts as SIGUSR1.
  int NextSignal(int timeout_ms) {
    const bool listen = serving_ && !stopping_ && !input_ended_ && OwnsTerminal();
    std::array<pollfd, 2> sources = {{{signals_, POLLIN}, {listen ? STDIN_FILENO : -1, POLLIN}}};
    if (poll(sources.data(), sources.size(), timeout_ms) <= 0) return 0;
    if (sources[0].revents == 0) {
      if (!OwnsTerminal()) return 0;
      std::array<char, 256> line{};
      input_ended_ = read(STDIN_FILENO, line.data(), line.size()) <= 0;
      return input_ended_ ? 0 : SIGUSR1;
    }
    signalfd_siginfo info{};
    if (read(signals_, &info, sizeof info) != sizeof info) return 0;
    if (info.ssi_signo == SIGCHLD) Reap();
    return static_cast<int>(info.ssi_signo);
  }

  void Reap() {
    for (DevNode& node : nodes_) {
      int how = 0;
      if (node.pid == 0 || waitpid(node.pid, &how, WNOHANG) != node.pid) continue;
      node.pid = 0;
      if (!stopping_) Mourn(node, how);
    }
  }

  void Mourn(const DevNode& node, int how) const {
    if (WIFSIGNALED(how)) {
      Say(fmt::format("\n{} was ended by signal {}.", node.name, WTERMSIG(how)));
    } else {
      Say(fmt::format("\n{} exited with status {}: {}", node.name, WEXITSTATUS(how),
                      LastLineOf(node.log)));
    }
    if (!serving_) return;
    Say(fmt::format("{} of {} still running. To bring it back, {}run: kill -USR1 {}", Running(),
                    nodes_.size(), OwnsTerminal() ? "press Enter here, or " : "", getpid()));
  }

  void Signal(int signal) const {
    for (const DevNode& node : nodes_) {
      if (node.pid != 0) kill(node.pid, signal);
    }
  }

  size_t Running() const { return nodes_.size() - std::ranges::count(nodes_, 0, &DevNode::pid); }

  const DevOptions options_;
  const fs::path gyred_;
  std::vector<DevNode> nodes_;
  std::vector<std::string> addresses_;
  int signals_ = -1;
  bool serving_ = false;
  bool stopping_ = false;
  bool input_ended_ = false;
};

}  // namespace

Exit Dev(const DevOptions& options) {
  std::error_code error;
  const fs::path gyred = fs::read_symlink("/proc/self/exe", error).parent_path() / "gyred";
  if (access(gyred.c_str(), X_OK) != 0) {
    return Fail(Exit::kNotApplied,
                fmt::format("cannot run {}: {}. Build or install gyred beside gyre.",
                            gyred.string(), std::strerror(errno)));
  }
  for (int i = 0; i < options.nodes; ++i) {
    if (const absl::Status status = CheckPortIsFree(options.port + i); !status.ok()) {
      return Fail(status);
    }
  }
  fs::create_directories(options.data_dir, error);
  if (error) {
    return Fail(Exit::kNotApplied, fmt::format("cannot create {}: {}. Choose another --data-dir.",
                                               options.data_dir, error.message()));
  }
  return DevCluster(options, gyred).Run();
}

}  // namespace gyre::cli
