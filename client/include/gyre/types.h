// What the calls of <gyre/client.h> take and give.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gyre {

// Names a key's last write. Never 0. It rises with every write to the key, even across a delete,
// but not by one, and revisions of different keys do not compare.
using Revision = uint64_t;

// From when on a key is absent, by its leader's clock.
using Deadline = std::chrono::sys_time<std::chrono::milliseconds>;

// Names and values, in the order in which they were added.
using Fields = std::vector<std::pair<std::string, std::string>>;

// A string.
struct Entry {
  std::string value;
  Revision revision = 0;
  std::optional<Deadline> expires_at = std::nullopt;
};

// A key with all that it holds.
struct Item {
  std::string key = {};
  std::string value = {};  // Of a string.
  Fields fields = {};      // Not empty if and only if it is a hash.
  std::optional<Deadline> expires_at = std::nullopt;
  Revision revision = 0;  // Ignored by writes.
};

// Some or all of the fields of a hash.
struct Hash {
  Fields fields;
  Revision revision = 0;
  std::optional<Deadline> expires_at = std::nullopt;
};

// What an increment left in its key.
struct Counter {
  int64_t value = 0;
  Revision revision = 0;
};

// A key without its contents.
struct KeyInfo {
  bool is_hash = false;
  uint64_t length = 0;  // A string's bytes, or a hash's fields.
  Revision revision = 0;
  std::optional<Deadline> expires_at = std::nullopt;
  std::optional<std::chrono::milliseconds> ttl = std::nullopt;  // What is left, by that clock.
};

// Wherever a timeout is unset, the client's applies.
struct CallOptions {
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
};

struct ReadOptions {
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
  // Lets the nearest replica answer alone, even while the range has no majority. What it gives was
  // committed, but may have been replaced since, and may be older than an earlier read's.
  bool stale = false;
};

// At most one condition may be set, and at most one of the last three.
struct WriteOptions {
  bool if_absent = false;                              // Applies only if the key is absent.
  std::optional<Revision> if_revision = std::nullopt;  // Only if it is present, at this revision.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
  bool if_present = false;                             // Only if it is present.
  std::optional<std::string> if_value = std::nullopt;  // Only if it holds this string.

  // For Put and PutFields. With none of them, Put removes the key's deadline and PutFields keeps
  // it.
  std::optional<std::chrono::milliseconds> ttl = std::nullopt;  // Above 0.
  std::optional<Deadline> expires_at = std::nullopt;            // One that has passed deletes.
  bool keep_ttl = false;
};

struct DeletePrefixOptions {
  bool everything = false;  // Must be set for an empty prefix, which deletes every key.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;  // For each request to a range.
};

struct ScanOptions {
  std::optional<std::string> after = std::nullopt;  // To resume a scan: the last key that it gave.
  uint64_t limit = 0;                               // 0 means all.
  bool keys_only = false;                           // Leaves all of an Item empty but its key.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;  // For each request to a range.
};

struct WatchOptions {
  // From an earlier watch of the same keys, to go on from there. Empty starts now.
  std::string bookmark = {};
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;  // To put the watch in place.
};

}  // namespace gyre
