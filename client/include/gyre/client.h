// The C++ client of a Gyre cluster.
//
//   absl::StatusOr<gyre::Client> client = gyre::Client::Connect({.endpoints = {"db1:7400"}});
//   absl::StatusOr<gyre::Revision> written = client->Put("user:123", "Ada");
//   absl::StatusOr<gyre::Entry> read = client->Get("user:123");
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "gyre/batch.h"
#include "gyre/streams.h"
#include "gyre/types.h"

namespace gyre {

namespace sdk {
class Session;
}  // namespace sdk

struct ClientOptions {
  // HOST:PORT of some nodes. One that answers is enough: the client learns of the others from it.
  std::vector<std::string> endpoints = {"127.0.0.1:7400"};
  // For Connect, and for each call that names none. Less than about 2 s may not outlast a failover.
  std::chrono::milliseconds timeout = std::chrono::seconds(5);
  // Has Connect give up once every endpoint has proved unreachable, instead of trying again.
  bool fail_fast = false;

  // Past either bound, on calls or on their keys and values, a new call waits for room. More keeps
  // a distant cluster busier, and costs memory. A call on many keys counts once for each range that
  // it waits for, and a watch does not count.
  size_t max_calls_in_flight = 4096;
  size_t max_bytes_in_flight = size_t{64} << 20;
};

// Linearizable reads and writes. A key holds a string or a hash, and perhaps a deadline. It has 0
// to 64 KiB, and a string or a whole hash 0 to 16 MiB, of any bytes. One call carries up to 64 MiB
// and 100,000 keys. Thread-safe, and meant to be shared: concurrent calls travel together.
//
// A call retries through failovers until its timeout, and never applies twice. It ends with:
//
//   OK                  applied
//   NotFound            there is no such key, and the call needs one
//   InvalidArgument     not applied: it is malformed or past a limit
//   FailedPrecondition  not applied: its condition does not hold, or the key holds the wrong kind
//   OutOfRange          not applied: the sum or the value would be too large
//   Aborted             not applied: the cluster did not serve it in time; calling again is safe
//   Unknown             outcome unknown: the write may have been applied, or may yet be
class Client {
 public:
  // Runs exactly once, on the client's own thread, and so must neither block nor throw. It may
  // start asynchronous calls. A blocking call made from it is refused.
  template <typename T>
  using Callback = absl::AnyInvocable<void(absl::StatusOr<T>)>;

  // Waits for one endpoint to answer, and from then on talks to that node's cluster only. Aborted
  // if none does; InvalidArgument if the options are malformed.
  static absl::StatusOr<Client> Connect(ClientOptions options = {});

  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  // Waits for the calls in flight and for their callbacks, so a callback must not destroy it.
  ~Client();

  // ---- Strings

  // An empty value is not absent.
  absl::StatusOr<Entry> Get(std::string_view key, const ReadOptions& options = {});
  // Replaces whatever the key holds. With a condition, it is a compare-and-set.
  absl::StatusOr<Revision> Put(std::string_view key, std::string_view value,
                               const WriteOptions& options = {});
  // Adds to a value that is a signed 64-bit integer in decimal. An absent key counts as 0.
  absl::StatusOr<Counter> Increment(std::string_view key, int64_t amount = 1,
                                    const WriteOptions& options = {});
  // The new length. An absent key counts as empty. This and Increment keep the key's deadline.
  absl::StatusOr<uint64_t> Append(std::string_view key, std::string_view value,
                                  const CallOptions& options = {});

  // ---- Hashes

  // Those of the named fields that exist, in that order. No names asks for all.
  absl::StatusOr<Hash> GetFields(std::string_view key, const std::vector<std::string>& names = {},
                                 const ReadOptions& options = {});
  // Sets at least one field, and leaves the others. Makes the hash if the key is absent.
  absl::StatusOr<Revision> PutFields(std::string_view key, Fields fields,
                                     const WriteOptions& options = {});
  // How many existed. The key goes with its last field.
  absl::StatusOr<uint64_t> DeleteFields(std::string_view key, const std::vector<std::string>& names,
                                        const CallOptions& options = {});
  absl::StatusOr<Counter> IncrementField(std::string_view key, std::string_view name,
                                         int64_t amount = 1, const WriteOptions& options = {});

  // ---- Keys of either type

  // Whether the key existed. With a condition, it is a compare-and-delete.
  absl::StatusOr<bool> Delete(std::string_view key, const WriteOptions& options = {});
  absl::StatusOr<KeyInfo> Inspect(std::string_view key, const ReadOptions& options = {});
  // Both set the key's deadline. The TTL must be above 0. A deadline that has passed deletes.
  absl::Status Expire(std::string_view key, std::chrono::milliseconds ttl,
                      const CallOptions& options = {});
  absl::Status ExpireAt(std::string_view key, Deadline deadline, const CallOptions& options = {});
  // Removes the key's deadline, and tells whether it had one.
  absl::StatusOr<bool> Persist(std::string_view key, const CallOptions& options = {});
  // Both replace `to`, deadline included, and their condition is on `to`. The two keys must lie in
  // one range, as keys that share a {tag} do.
  absl::StatusOr<Revision> Copy(std::string_view key, std::string_view to,
                                const WriteOptions& options = {});
  absl::StatusOr<Revision> Rename(std::string_view key, std::string_view to,
                                  const WriteOptions& options = {});

  // ---- Several keys

  // All or nothing. A Result for each step, or the status of the first that failed.
  absl::StatusOr<std::vector<Batch::Result>> Apply(const Batch& batch,
                                                   const CallOptions& options = {});

  // These take any keys, in one message for each node, and are not atomic: each key has an outcome
  // of its own, in the order given. The outer status is for a call of which nothing was sent, as
  // when it is malformed or past a limit. Once MultiGet has 64 MiB, further keys are OutOfRange.
  absl::StatusOr<std::vector<absl::StatusOr<Entry>>> MultiGet(const std::vector<std::string>& keys,
                                                              const ReadOptions& options = {});
  // Replaces each key with the item: string or hash, and deadline. Items of one key apply in order.
  absl::StatusOr<std::vector<absl::StatusOr<Revision>>> MultiPut(std::vector<Item> items,
                                                                 const CallOptions& options = {});
  absl::StatusOr<std::vector<absl::StatusOr<bool>>> MultiDelete(
      const std::vector<std::string>& keys, const CallOptions& options = {});

  // ---- Prefixes. One that holds a whole {tag} concerns one range, and any other all of them.

  // Sends nothing until the first Next.
  Scanner Scan(std::string_view prefix, const ScanOptions& options = {});
  // Both give the number of keys. They go range by range, with the timeout for each request. After
  // Unknown some keys may be gone, and deleting again is safe.
  absl::StatusOr<uint64_t> CountPrefix(std::string_view prefix, const CallOptions& options = {});
  absl::StatusOr<uint64_t> DeletePrefix(std::string_view prefix,
                                        const DeletePrefixOptions& options = {});
  // Both return once the watch is in place, so a scan that follows misses nothing. InvalidArgument
  // if the bookmark is malformed, or from another cluster.
  absl::StatusOr<Watcher> Watch(std::string_view prefix, const WatchOptions& options = {});
  absl::StatusOr<Watcher> WatchKey(std::string_view key, const WatchOptions& options = {});

  // ---- Without waiting

  // These copy their arguments and return at once, unless they must wait for room. Calls that are
  // in flight together take effect in any order, even on one key.
  void GetAsync(std::string_view key, const ReadOptions& options, Callback<Entry> done);
  void PutAsync(std::string_view key, std::string_view value, const WriteOptions& options,
                Callback<Revision> done);
  void DeleteAsync(std::string_view key, const WriteOptions& options, Callback<bool> done);
  void IncrementAsync(std::string_view key, int64_t amount, const WriteOptions& options,
                      Callback<Counter> done);

 private:
  explicit Client(std::shared_ptr<sdk::Session> session);
  void Drain();
  absl::StatusOr<Watcher> StartWatch(std::string_view keys, bool whole_key,
                                     const WatchOptions& options);

  std::shared_ptr<sdk::Session> session_;  // Shared with scanners and watchers.
};

}  // namespace gyre
