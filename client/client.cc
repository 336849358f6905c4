#include "gyre/client.h"

#include <utility>

#include "client/channel.h"
#include "client/session.h"

namespace gyre {
namespace {

using Operation = absl::StatusOr<v1::Operation>;

absl::Status Check(const ClientOptions& options) {
  if (options.endpoints.empty()) {
    return absl::InvalidArgumentError("there are no endpoints; give the address of some node");
  }
  if (options.timeout <= 0s || options.max_calls_in_flight == 0 ||
      options.max_bytes_in_flight == 0) {
    return absl::InvalidArgumentError(
        "timeout, max_calls_in_flight and max_bytes_in_flight must be above 0");
  }
  absl::Status status;
  for (const std::string& address : options.endpoints) status.Update(sdk::CheckAddress(address));
  return status;
}

// Sets what all kinds of write have in common.
template <typename Request>
Operation Write(v1::Operation& operation, Request& request, std::string_view key,
                const WriteOptions& options) {
  if (options.if_absent && options.if_revision) {
    return absl::InvalidArgumentError("if_absent and if_revision cannot both hold; set one");
  }
  request.set_key(key.data(), key.size());
  if (options.if_absent) request.mutable_condition()->set_if_absent(true);
  if (options.if_revision) request.mutable_condition()->set_if_revision(*options.if_revision);
  return std::move(operation);
}

Operation GetOperation(std::string_view key) {
  v1::Operation operation;
  operation.mutable_get()->set_key(key.data(), key.size());
  return operation;
}

Operation PutOperation(std::string_view key, std::string_view value, const WriteOptions& options) {
  v1::Operation operation;
  operation.mutable_put()->set_value(value.data(), value.size());
  return Write(operation, *operation.mutable_put(), key, options);
}

Operation DeleteOperation(std::string_view key, const WriteOptions& options) {
  v1::Operation operation;
  return Write(operation, *operation.mutable_remove(), key, options);
}

Operation IncrementOperation(std::string_view key, int64_t amount, const WriteOptions& options) {
  v1::Operation operation;
  operation.mutable_increment()->set_amount(amount);
  return Write(operation, *operation.mutable_increment(), key, options);
}

Entry EntryIn(v1::Result& result) {
  return {std::move(*result.mutable_value()), result.revision()};
}
Revision RevisionIn(v1::Result& result) { return result.revision(); }
bool ExistedIn(v1::Result& result) { return result.code() == v1::Result::OK; }
Counter CounterIn(v1::Result& result) { return {result.number(), result.revision()}; }

template <typename T>
absl::StatusOr<T> Unpack(absl::StatusOr<v1::Result> result, T (*find)(v1::Result&)) {
  if (!result.ok()) return std::move(result).status();
  return find(*result);
}

template <typename T>
sdk::Done Unpacking(Client::Callback<T> done, T (*find)(v1::Result&)) {
  return [done = std::move(done), find](absl::StatusOr<v1::Result>&& result) mutable {
    if (done != nullptr) done(Unpack(std::move(result), find));
  };
}

}  // namespace

absl::StatusOr<Client> Client::Connect(ClientOptions options) {
  if (absl::Status status = Check(options); !status.ok()) return status;
  auto session = std::make_unique<sdk::Session>(std::move(options));
  if (absl::Status status = session->Connect(); !status.ok()) return status;
  return Client(std::move(session));
}

Client::Client(std::unique_ptr<sdk::Session> session) : session_(std::move(session)) {}
Client::Client(Client&& other) noexcept = default;
Client::~Client() { Drain(); }

Client& Client::operator=(Client&& other) noexcept {
  if (this == &other) return *this;
  Drain();
  session_ = std::move(other.session_);
  return *this;
}

// Before `session_` lets go, since the last callbacks may start calls through it.
void Client::Drain() {
  if (session_ != nullptr) session_->Drain();
}

absl::StatusOr<Entry> Client::Get(std::string_view key, const ReadOptions& options) {
  return Unpack(session_->Call(GetOperation(key), options.timeout), EntryIn);
}

absl::StatusOr<Revision> Client::Put(std::string_view key, std::string_view value,
                                     const WriteOptions& options) {
  return Unpack(session_->Call(PutOperation(key, value, options), options.timeout), RevisionIn);
}

absl::StatusOr<bool> Client::Delete(std::string_view key, const WriteOptions& options) {
  return Unpack(session_->Call(DeleteOperation(key, options), options.timeout), ExistedIn);
}

absl::StatusOr<Counter> Client::Increment(std::string_view key, int64_t amount,
                                          const WriteOptions& options) {
  return Unpack(session_->Call(IncrementOperation(key, amount, options), options.timeout),
                CounterIn);
}

void Client::GetAsync(std::string_view key, const ReadOptions& options, Callback<Entry> done) {
  session_->Start(GetOperation(key), options.timeout, Unpacking(std::move(done), EntryIn));
}

void Client::PutAsync(std::string_view key, std::string_view value, const WriteOptions& options,
                      Callback<Revision> done) {
  session_->Start(PutOperation(key, value, options), options.timeout,
                  Unpacking(std::move(done), RevisionIn));
}

void Client::DeleteAsync(std::string_view key, const WriteOptions& options, Callback<bool> done) {
  session_->Start(DeleteOperation(key, options), options.timeout,
                  Unpacking(std::move(done), ExistedIn));
}

void Client::IncrementAsync(std::string_view key, int64_t amount, const WriteOptions& options,
                            Callback<Counter> done) {
  session_->Start(IncrementOperation(key, amount, options), options.timeout,
                  Unpacking(std::move(done), CounterIn));
}

}  // namespace gyre
