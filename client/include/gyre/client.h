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

namespace gyre {

namespace sdk {
class Session;
}  // namespace sdk

// Names a key's last write. Never 0. It rises with every write to the key, even across a delete,
// but not by one, and revisions of different keys do not compare.
using Revision = uint64_t;

struct Entry {
  std::string value;
  Revision revision = 0;
};

// What an increment left in its key.
struct Counter {
  int64_t value = 0;
  Revision revision = 0;
};

struct ClientOptions {
  // HOST:PORT of some nodes. One that answers is enough: the client learns of the others from it.
  std::vector<std::string> endpoints = {"127.0.0.1:7400"};
  // For Connect, and for each call that names none. Less than about 2 s may not outlast a failover.
  std::chrono::milliseconds timeout = std::chrono::seconds(5);
  // Has Connect give up once every endpoint has proved unreachable, instead of trying again.
  bool fail_fast = false;

  // Past either bound, on calls or on their keys and values, a new call waits for room. More keeps
  // a distant cluster busier, and costs memory.
  size_t max_calls_in_flight = 4096;
  size_t max_bytes_in_flight = size_t{64} << 20;
};

struct ReadOptions {
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
};

// At most one condition may be set.
struct WriteOptions {
  bool if_absent = false;                              // Applies only if the key is absent.
  std::optional<Revision> if_revision = std::nullopt;  // Only if it is present, at this revision.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
};

// Linearizable reads and writes of single keys. A key holds 0 to 64 KiB and a value 0 to 16 MiB, of
// any bytes. Thread-safe, and meant to be shared: concurrent calls travel together.
//
// A call retries through failovers until its timeout, and never applies twice. It ends with:
//
//   OK                  applied
//   NotFound            Get found no such key
//   InvalidArgument     not applied: it is malformed or past a limit
//   FailedPrecondition  not applied: its condition does not hold, or the value is no integer
//   OutOfRange          not applied: the increment would overflow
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

  // An empty value is not absent.
  absl::StatusOr<Entry> Get(std::string_view key, const ReadOptions& options = {});
  absl::StatusOr<Revision> Put(std::string_view key, std::string_view value,
                               const WriteOptions& options = {});
  // Whether the key existed.
  absl::StatusOr<bool> Delete(std::string_view key, const WriteOptions& options = {});
  // Adds to a value that is a signed 64-bit integer in decimal. An absent key counts as 0.
  absl::StatusOr<Counter> Increment(std::string_view key, int64_t amount = 1,
                                    const WriteOptions& options = {});

  // These copy their arguments and return at once, unless they must wait for room. Calls that are
  // in flight together take effect in any order, even on one key.
  void GetAsync(std::string_view key, const ReadOptions& options, Callback<Entry> done);
  void PutAsync(std::string_view key, std::string_view value, const WriteOptions& options,
                Callback<Revision> done);
  void DeleteAsync(std::string_view key, const WriteOptions& options, Callback<bool> done);
  void IncrementAsync(std::string_view key, int64_t amount, const WriteOptions& options,
                      Callback<Counter> done);

 private:
  explicit Client(std::unique_ptr<sdk::Session> session);
  void Drain();

  std::unique_ptr<sdk::Session> session_;
};

}  // namespace gyre
