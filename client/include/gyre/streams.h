// What Client::Scan and Client::Watch give. Each is for one thread at a time, and may be dropped at
// any moment. Once its client is destroyed, its Next is Cancelled.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "gyre/types.h"

namespace gyre {

// The keys that start with a prefix, in byte order. A key that is present throughout appears once,
// through failovers and moves; one that is written meanwhile may appear as it was or as it is. It
// reads ahead by some tens of MiB, however large the values are.
class Scanner {
 public:
  Scanner(Scanner&& other) noexcept;
  Scanner& operator=(Scanner&& other) noexcept;
  ~Scanner();

  // The next page, which is empty only at the end. Aborted if a range did not answer in time, and
  // then calling again goes on where it was.
  absl::StatusOr<std::vector<Item>> Next();

 private:
  friend class Client;
  struct State;

  explicit Scanner(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

struct KeyChange {
  Item item;             // As the write left it.
  bool deleted = false;  // Or expired. The item then has only its key and a revision.
};

// Committed changes, each key's in revision order. A consumer that keeps up gets every change. One
// that falls behind, resumes from a bookmark or meets a failover gets each changed key's latest
// state, perhaps twice. It waits out an outage for as long as that takes.
class Watcher {
 public:
  Watcher(Watcher&& other) noexcept;
  Watcher& operator=(Watcher&& other) noexcept;
  ~Watcher();

  // Waits for changes, and gives none only if that time passes. OutOfRange if the cluster no longer
  // knows what changed since: watch anew, then scan.
  absl::StatusOr<std::vector<KeyChange>> Next(
      std::chrono::milliseconds wait = std::chrono::milliseconds::max());

  // Covers what Next has given, and no more. Any client of the cluster can resume from it. It has a
  // few bytes for each range, so keep one now and then, and not after each change.
  std::string Bookmark() const;

 private:
  friend class Client;
  struct State;

  explicit Watcher(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace gyre
