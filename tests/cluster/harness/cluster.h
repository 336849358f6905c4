#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <gyre/client.h>

#include "gyre/v1/admin.pb.h"
#include "tests/cluster/harness/process.h"
#include "tests/cluster/harness/socket.h"

namespace gyre::harness {

// The programs of the build that this test belongs to.
extern const char* const kGyred;
extern const char* const kGyre;

// A gyred that keeps its ports and its data directory from one start to the next.
class Node {
 public:
  Node(std::string name, Doors doors, std::filesystem::path data_dir, const Words& flags);

  const std::string& name() const { return name_; }
  const Doors& doors() const { return doors_; }
  const std::filesystem::path& data_dir() const { return data_dir_; }
  // The latest, whether or not it still runs.
  Process& process() { return *process_; }

  // The flags count for this start only.
  void Start(const Words& more_flags = {});
  void Kill();
  // Sends SIGTERM, and waits for the exit.
  Output Stop();
  // For a node that should end by itself.
  Output AwaitExit();
  void Freeze();
  void Thaw();

  // Whether it was left running, and not frozen.
  bool awake() const { return state_ == State::kAwake; }
  // Whether it ever ended without being told or expected to, or a sanitizer ended it.
  bool crashed();
  // Whether /readyz says so.
  bool ready() const;
  // Of all its starts.
  std::string log() const;

 private:
  enum class State { kDown, kAwake, kFrozen };

  std::string name_;
  Doors doors_;
  std::filesystem::path data_dir_;
  Words command_;
  State state_ = State::kDown;
  bool crashed_ = false;
  std::string earlier_log_;
  std::optional<Process> process_;
};

// Real gyred processes on loopback. They and their data go with this object.
class Cluster {
 public:
  // Starts the nodes n1, n2, and so on, which found a cluster. Every node gets the flags.
  explicit Cluster(int founders, Words flags = {});

  // Prepares a node that has the founders as seeds and an empty data directory.
  Node& Prepare(std::string name, const Words& flags = {});
  // Also starts it, and waits until the cluster lists it as pending.
  [[nodiscard]] bool AddPending(const std::string& name, const Words& flags = {});

  // The newest node of that name.
  Node& operator[](std::string_view name);
  std::deque<Node>& nodes() { return nodes_; }

  // The gRPC addresses of the nodes that are awake.
  Words endpoints() const;
  // The calls of this client fail only if the cluster outlasts a test's patience.
  Client Connect() const;

  // These ask the oldest node that is awake.
  v1::ClusterStatus Status() const;
  Words CliCommand(const Words& arguments) const;
  Output Cli(const Words& arguments, std::string_view input = "") const;
  [[nodiscard]] bool AwaitSettled(int members) const;
  [[nodiscard]] bool AwaitKnownDown(std::string_view name) const;

 private:
  TempDir data_;
  Words flags_;
  std::deque<Node> nodes_;
};

}  // namespace gyre::harness
