#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "server/redis/command.h"

namespace gyre::redis {

// What a connection has gathered for its next EXEC. It stays within the limits of one request.
class Transaction {
 public:
  struct Step {
    const Command* command;
    Args args;
  };

  // From MULTI on, commands are queued.
  void Open() { open_ = true; }
  bool open() const { return open_; }
  bool begun() const { return open_ || !watched_.empty(); }

  // May move from the arguments. After an error, the caller must Abort.
  absl::Status Queue(const Command& command, Args& args);
  std::vector<Step>& steps() { return steps_; }

  // A command was refused, so EXEC will be. Does nothing before MULTI.
  void Abort();
  bool aborted() const { return aborted_; }

  // `seq` is a committed one of the key's range. A key's first watch stands.
  absl::Status Watch(const std::string& key, uint64_t seq);
  const std::map<std::string, uint64_t>& watched() const { return watched_; }

  // A WATCH failed. Its client may have sent EXEC already, which must not go unguarded.
  void LoseWatch() { watch_lost_ = true; }
  bool watch_lost() const { return watch_lost_; }

 private:
  absl::Status Count(size_t bytes, size_t keys);

  bool open_ = false;
  bool aborted_ = false;
  bool watch_lost_ = false;
  std::vector<Step> steps_;
  std::map<std::string, uint64_t> watched_;
  size_t bytes_ = 0;
  size_t keys_ = 0;
  size_t costly_steps_ = 0;
};

}  // namespace gyre::redis
