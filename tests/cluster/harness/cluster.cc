#include "tests/cluster/harness/cluster.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include <fmt/format.h>

#include "base/check.h"
#include "tests/cluster/harness/admin.h"

namespace gyre::harness {

const char* const kGyred = GYRED_PATH;
const char* const kGyre = GYRE_PATH;

Node::Node(std::string name, Doors doors, std::filesystem::path data_dir, const Words& flags)
    : name_(std::move(name)),
      doors_(std::move(doors)),
      data_dir_(std::move(data_dir)),
      command_(Words{kGyred, "--name", name_, "--listen", doors_.grpc(), "--data-dir", data_dir_} +
               flags) {}

void Node::Start(const Words& more_flags) {
  GYRE_CHECK(state_ == State::kDown);
  earlier_log_ = log();
  process_.emplace(command_ + more_flags);
  state_ = State::kAwake;
}

void Node::Kill() {
  crashed_ = crashed();
  process_->Signal(SIGKILL);
  AwaitExit();
}

Output Node::Stop() {
  crashed_ = crashed();
  process_->Signal(SIGTERM);
  return AwaitExit();
}

Output Node::AwaitExit() {
  Output output = process_->Wait();
  state_ = State::kDown;
  if (output.status == kSanitizerStatus || output.status == 128 + SIGABRT) crashed_ = true;
  return output;
}

void Node::Freeze() {
  process_->Freeze();
  state_ = State::kFrozen;
}

void Node::Thaw() {
  process_->Signal(SIGCONT);
  state_ = State::kAwake;
}

bool Node::crashed() { return crashed_ || (state_ != State::kDown && !process_->running()); }

bool Node::ready() const { return HttpStatus(doors_.http(), "/readyz") == 200; }

std::string Node::log() const {
  return process_.has_value() ? earlier_log_ + process_->out() + process_->err() : "";
}

Cluster::Cluster(int founders, Words flags) : flags_(std::move(flags)) {
  std::vector<Doors> doors;
  Words seeds;
  for (int i = 0; i < founders; ++i) seeds.push_back(doors.emplace_back(FreeDoors()).grpc());

  // A lone founder must have no seeds.
  const Words lone_flags = flags_;
  if (founders > 0) flags_ = flags_ + Words{"--seeds", fmt::format("{}", fmt::join(seeds, ","))};
  for (int i = 0; i < founders; ++i) {
    const std::string name = fmt::format("n{}", i + 1);
    nodes_.emplace_back(name, doors[i], data_ / name, founders == 1 ? lone_flags : flags_).Start();
  }
}

Node& Cluster::Prepare(std::string name, const Words& flags) {
  const std::string folder = fmt::format("{}-{}", name, nodes_.size());
  return nodes_.emplace_back(std::move(name), FreeDoors(), data_ / folder, flags_ + flags);
}

bool Cluster::AddPending(const std::string& name, const Words& flags) {
  Node& added = Prepare(name, flags);
  added.Start();
  return Eventually([&] {
    return std::ranges::any_of(Status().nodes(), [&](const v1::NodeStatus& node) {
      return node.address() == added.doors().grpc() && node.up() &&
             node.state() == v1::NodeStatus::PENDING;
    });
  });
}

Node& Cluster::operator[](std::string_view name) {
  const auto node = std::ranges::find(nodes_.rbegin(), nodes_.rend(), name, &Node::name);
  GYRE_CHECK(node != nodes_.rend());
  return *node;
}

Words Cluster::endpoints() const {
  Words addresses;
  for (const Node& node : nodes_) {
    if (node.awake()) addresses.push_back(node.doors().grpc());
  }
  return addresses;
}

Client Cluster::Connect() const {
  return Client::Connect({.endpoints = endpoints(), .timeout = kPatience}).value();
}

v1::ClusterStatus Cluster::Status() const { return GetStatus(endpoints().at(0)); }

Words Cluster::CliCommand(const Words& arguments) const {
  return Words{kGyre, "--endpoints", endpoints().at(0)} + arguments;
}

Output Cluster::Cli(const Words& arguments, std::string_view input) const {
  return Exec(CliCommand(arguments), input);
}

bool Cluster::AwaitSettled(int members) const {
  return Eventually([&] { return IsSettled(Status(), members); });
}

bool Cluster::AwaitKnownDown(std::string_view name) const {
  return Eventually([&] {
    const v1::NodeStatus node = Find(Status(), name);
    return node.name() == name && !node.up();
  });
}

}  // namespace gyre::harness
