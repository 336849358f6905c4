#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "base/units.h"
#include "server/redis/reply.h"

namespace gyre::redis {

// What a connection has said about itself.
struct Client {
  int64_t id = 0;
  Instant connected;
  Protocol protocol = Protocol::kResp2;
  std::string name;
  std::string library;
  std::string library_version;
};

// A node's Redis connections, for any thread.
class Clients {
 public:
  Client Add() {
    const std::lock_guard lock(mutex_);
    const Client client = {.id = ++last_id_, .connected = std::chrono::steady_clock::now()};
    return by_id_[client.id] = client;
  }

  void Update(const Client& client) {
    const std::lock_guard lock(mutex_);
    by_id_[client.id] = client;
  }

  void Remove(const Client& client) {
    const std::lock_guard lock(mutex_);
    by_id_.erase(client.id);
  }

  size_t count() const {
    const std::lock_guard lock(mutex_);
    return by_id_.size();
  }

  std::map<int64_t, Client> All() const {
    const std::lock_guard lock(mutex_);
    return by_id_;
  }

 private:
  mutable std::mutex mutex_;
  int64_t last_id_ = 0;
  std::map<int64_t, Client> by_id_;
};

}  // namespace gyre::redis
