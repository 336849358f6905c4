#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/ledger.h"
#include "gyre/v1/kv.pb.h"
#include "membership/ids.h"
#include "tests/checker/history.h"
#include "tests/sim/harness/machine.h"

namespace gyre::sim {

class Cluster;
using checker::Operation;

Operation Get(std::string key);
Operation Put(std::string key, std::string value);
Operation Delete(std::string key);
Operation Increment(std::string key, int64_t amount = 1);
Operation IfAbsent(Operation write);

struct ClientOptions {
  // Whether it numbers and retries its writes, as the SDK does. If not, it makes one attempt and
  // the node retries, as for a Redis client.
  bool retries = false;
  Machine* via = nullptr;  // If null, each attempt goes to any machine that runs.
  Duration timeout = 5s;
  Duration patience = 1500ms;  // With each attempt, if it retries.
  // The chance, in percent, that an attempt straggles, and also that its reply is lost.
  int mishaps = 0;
};

// Sends requests from outside the network's cuts, and writes all that it sees into the history.
class Client {
 public:
  // A request, until and after it has ended.
  struct Call {
    std::vector<Operation> operations;  // With their outcomes, once finished.
    bool finished = false;
    std::string reason;
    Duration took{};

    const Operation& operation() const { return operations.front(); }

   private:
    friend Client;
    v1::Request request_;
    RangeId range_{};
    size_t history_index_ = 0;
    Duration began_{};
    bool maybe_applied_ = false;
    std::function<void(const Call&)> done_;
  };
  using CallPtr = std::shared_ptr<Call>;

  Client(Cluster& cluster, int number, ClientOptions options);

  // All reads or all writes, of different keys in one range.
  CallPtr Begin(std::vector<Operation> operations, std::function<void(const Call&)> done = {});
  CallPtr Begin(Operation operation) { return Begin(std::vector{std::move(operation)}); }
  // Runs the cluster until the call has ended.
  Operation Await(const CallPtr& call);
  Operation Do(Operation operation) { return Await(Begin(std::move(operation))); }

  // The next attempt goes nowhere until it is released.
  void HoldNextAttempt() { hold_next_attempt_ = true; }
  void ReleaseAttempt();
  void LoseNextReply() { lose_next_reply_ = true; }

  ClientOptions options;

 private:
  void Attempt(const CallPtr& call);
  void Arrive(const CallPtr& call, Machine& machine, v1::Request request);
  void Reply(const CallPtr& call, v1::Response response);
  void OnResponse(const CallPtr& call, const v1::Response& response);
  void Finish(Call& call, const v1::Response& response);

  Cluster& cluster_;
  World& world_;
  const int number_;
  const uint64_t id_;
  std::map<RangeId, Ledger> ledgers_;
  uint64_t last_tag_ = 0;

  bool hold_next_attempt_ = false;
  bool lose_next_reply_ = false;
  std::function<void()> held_attempt_;
};

}  // namespace gyre::sim
