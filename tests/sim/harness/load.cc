#include "tests/sim/harness/load.h"

#include <algorithm>

namespace gyre::sim {

Load::Load(Cluster& cluster, LoadOptions options)
    : cluster_(cluster), random_(cluster.world().random()), options_(options) {
  const size_t ranges = options.ranges != 0 ? options.ranges : cluster.ring().range_count();
  for (size_t range = 0; range < ranges; ++range) {
    const std::string tag = cluster.KeyIn(static_cast<RangeId>(range));
    for (int key = 0; key < options.keys_per_range; ++key) {
      keys_.push_back(fmt::format("{}k{}", tag, key));
    }
  }
  for (int number = 0; number < options.clients; ++number) {
    options.client.retries = number % 2 == 0;
    Client& client = *clients_.emplace_back(&cluster.NewClient(options.client));
    Send(client, /*again=*/true);
    if (options.client.retries) Send(client, /*again=*/true);
  }
}

void Load::Burst() {
  for (Client* client : clients_) Send(*client, /*again=*/false);
}

void Load::Stop() {
  stopped_ = true;
  cluster_.RunUntil([this](Cluster&) { return under_way_ == 0; });
}

void Load::Send(Client& client, bool again) {
  if (stopped_) return;
  ++under_way_;
  client.Begin(InventRequest(), [this, &client, again](const Client::Call& call) {
    --under_way_;
    ++(call.operation().outcome == checker::Outcome::kAnswered ? answered_ : unanswered_);
    slowest_ = std::max(slowest_, call.took);
    for (const Operation& operation : call.operations) {
      if (operation.result.revision != 0) revisions_[operation.key] = operation.result.revision;
    }
    if (!again) return;
    cluster_.world().After(random_.UpTo(2 * options_.pause),
                           [this, &client] { Send(client, /*again=*/true); });
  });
}

std::vector<Operation> Load::InventRequest() {
  const bool reads = random_.OneIn(3);
  size_t key = random_.Below(std::ssize(keys_));
  std::vector<Operation> operations;
  do {
    operations.push_back(reads ? Get(keys_[key]) : InventWrite(key));
  } while (++key % options_.keys_per_range != 0 && random_.OneIn(4));
  return operations;
}

// Every other key is mostly a counter. Values never repeat, so a read names the write that it saw.
Operation Load::InventWrite(size_t key) {
  const std::string& name = keys_[key];
  const bool counter = key % 2 == 1;
  Operation write = Increment(name);
  if (random_.OneIn(counter ? 12 : 5)) {
    write = Delete(name);
  } else if (counter && random_.OneIn(10)) {
    write = Put(name, std::to_string(++values_ * 1'000'000));
  } else if (!counter && !random_.OneIn(20)) {
    write = Put(name, fmt::format("v{}{}", ++values_, std::string(options_.padding, '.')));
  }
  const int condition = random_.Below(8);
  if (condition == 0) write.if_absent = true;
  if (condition == 1) write.if_revision = revisions_[name];
  return write;
}

}  // namespace gyre::sim
