#include "gyre/client.h"

#include <utility>

#include "client/channel.h"
#include "client/operations.h"
#include "client/session.h"
#include "keyspace/multi.h"
#include "keyspace/prefix.h"
#include "proto/outcome.h"

namespace gyre {
namespace {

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

template <typename T>
absl::StatusOr<T> Unpack(absl::StatusOr<v1::Result> result, T (*find)(v1::Result&)) {
  if (!result.ok()) return std::move(result).status();
  return find(*result);
}

template <typename T>
keyspace::Done Unpacking(v1::Operation::KindCase kind, Client::Callback<T> done,
                         T (*find)(v1::Result&)) {
  return [kind, done = std::move(done), find](v1::Response&& response) mutable {
    if (done != nullptr) done(Unpack(sdk::ResultOf(kind, response), find));
  };
}

// Runs `operation_of` each input. To a status, they are all of one kind.
template <typename T, typename Inputs, typename OperationOf>
absl::StatusOr<std::vector<absl::StatusOr<T>>> CallMany(sdk::Session& session, Inputs& inputs,
                                                        OperationOf operation_of,
                                                        sdk::Timeout timeout,
                                                        T (*find)(v1::Result&)) {
  keyspace::Operations operations;
  operations.Reserve(inputs.size());
  for (auto& input : inputs) {
    sdk::Operation operation = operation_of(input);
    if (!operation.ok()) return NotApplied(operation.status());
    operations.Add(*std::move(operation));
  }
  const auto kind = operations.empty() ? v1::Operation::KIND_NOT_SET : operations[0].kind_case();
  absl::StatusOr<keyspace::Results> results = session.Await<keyspace::Results>(
      [&](auto reply) {
        keyspace::RunMulti(session.gateway(), std::move(operations),
                           session.RequestTimeout(timeout), std::move(reply));
      },
      session.DeadlineOf(timeout));
  if (!results.ok()) return results.status();

  std::vector<absl::StatusOr<T>> outcomes;
  outcomes.reserve(results->size());
  for (v1::Result& result : *results) {
    const absl::Status status = StatusOf(kind, result);
    outcomes.push_back(status.ok() ? absl::StatusOr<T>(find(result)) : status);
  }
  return outcomes;
}

}  // namespace

absl::StatusOr<Client> Client::Connect(ClientOptions options) {
  if (absl::Status status = Check(options); !status.ok()) return status;
  auto session = std::make_shared<sdk::Session>(std::move(options));
  if (absl::Status status = session->Connect(); !status.ok()) return status;
  return Client(std::move(session));
}

Client::Client(std::shared_ptr<sdk::Session> session) : session_(std::move(session)) {}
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
  return Unpack(session_->Call(sdk::GetOperation(key, options), options.timeout), sdk::EntryIn);
}

absl::StatusOr<Revision> Client::Put(std::string_view key, std::string_view value,
                                     const WriteOptions& options) {
  return Unpack(session_->Call(sdk::PutOperation(key, value, options), options.timeout),
                sdk::RevisionIn);
}

absl::StatusOr<Counter> Client::Increment(std::string_view key, int64_t amount,
                                          const WriteOptions& options) {
  return Unpack(
      session_->Call(sdk::IncrementOperation(key, std::nullopt, amount, options), options.timeout),
      sdk::CounterIn);
}

absl::StatusOr<uint64_t> Client::Append(std::string_view key, std::string_view value,
                                        const CallOptions& options) {
  return Unpack(session_->Call(sdk::AppendOperation(key, value), options.timeout), sdk::CountIn);
}

absl::StatusOr<Hash> Client::GetFields(std::string_view key, const std::vector<std::string>& names,
                                       const ReadOptions& options) {
  return Unpack(session_->Call(sdk::GetFieldsOperation(key, names, options), options.timeout),
                sdk::HashIn);
}

absl::StatusOr<Revision> Client::PutFields(std::string_view key, Fields fields,
                                           const WriteOptions& options) {
  return Unpack(
      session_->Call(sdk::PutFieldsOperation(key, std::move(fields), options), options.timeout),
      sdk::RevisionIn);
}

absl::StatusOr<uint64_t> Client::DeleteFields(std::string_view key,
                                              const std::vector<std::string>& names,
                                              const CallOptions& options) {
  return Unpack(session_->Call(sdk::DeleteFieldsOperation(key, names), options.timeout),
                sdk::CountIn);
}

absl::StatusOr<Counter> Client::IncrementField(std::string_view key, std::string_view name,
                                               int64_t amount, const WriteOptions& options) {
  return Unpack(
      session_->Call(sdk::IncrementOperation(key, name, amount, options), options.timeout),
      sdk::CounterIn);
}

absl::StatusOr<bool> Client::Delete(std::string_view key, const WriteOptions& options) {
  return Unpack(session_->Call(sdk::DeleteOperation(key, options), options.timeout),
                sdk::ExistedIn);
}

absl::StatusOr<KeyInfo> Client::Inspect(std::string_view key, const ReadOptions& options) {
  return Unpack(session_->Call(sdk::InspectOperation(key, options), options.timeout), sdk::InfoIn);
}

absl::Status Client::Expire(std::string_view key, std::chrono::milliseconds ttl,
                            const CallOptions& options) {
  return session_->Call(sdk::ExpireOperation(key, {.ttl = ttl}), options.timeout).status();
}

absl::Status Client::ExpireAt(std::string_view key, Deadline deadline, const CallOptions& options) {
  return session_->Call(sdk::ExpireOperation(key, {.expires_at = deadline}), options.timeout)
      .status();
}

absl::StatusOr<bool> Client::Persist(std::string_view key, const CallOptions& options) {
  return Unpack<bool>(session_->Call(sdk::ExpireOperation(key, {}), options.timeout),
                      [](v1::Result& result) { return result.number() != 0; });
}

absl::StatusOr<Revision> Client::Copy(std::string_view key, std::string_view to,
                                      const WriteOptions& options) {
  return Unpack(
      session_->Call(sdk::CopyOperation(key, to, /*move=*/false, options), options.timeout),
      sdk::RevisionIn);
}

absl::StatusOr<Revision> Client::Rename(std::string_view key, std::string_view to,
                                        const WriteOptions& options) {
  return Unpack(
      session_->Call(sdk::CopyOperation(key, to, /*move=*/true, options), options.timeout),
      sdk::RevisionIn);
}

absl::StatusOr<std::vector<absl::StatusOr<Entry>>> Client::MultiGet(
    const std::vector<std::string>& keys, const ReadOptions& options) {
  const auto get = [&](const std::string& key) { return sdk::GetOperation(key, options); };
  return CallMany(*session_, keys, get, options.timeout, sdk::EntryIn);
}

absl::StatusOr<std::vector<absl::StatusOr<Revision>>> Client::MultiPut(std::vector<Item> items,
                                                                       const CallOptions& options) {
  const auto put = [](Item& item) { return sdk::PutOperation(std::move(item)); };
  return CallMany(*session_, items, put, options.timeout, sdk::RevisionIn);
}

absl::StatusOr<std::vector<absl::StatusOr<bool>>> Client::MultiDelete(
    const std::vector<std::string>& keys, const CallOptions& options) {
  const auto remove = [](const std::string& key) { return sdk::DeleteOperation(key, {}); };
  return CallMany(*session_, keys, remove, options.timeout, sdk::ExistedIn);
}

absl::StatusOr<uint64_t> Client::CountPrefix(std::string_view prefix, const CallOptions& options) {
  return session_->Await<uint64_t>([&](auto reply) {
    keyspace::CountPrefix(session_->gateway(), prefix, session_->RequestTimeout(options.timeout),
                          std::move(reply));
  });
}

absl::StatusOr<uint64_t> Client::DeletePrefix(std::string_view prefix,
                                              const DeletePrefixOptions& options) {
  v1::DeletePrefixRequest request;
  request.set_prefix(prefix.data(), prefix.size());
  request.set_everything(options.everything);
  return session_->Await<uint64_t>([&](auto reply) {
    keyspace::DeletePrefix(session_->gateway(), request, session_->RequestTimeout(options.timeout),
                           std::move(reply));
  });
}

void Client::GetAsync(std::string_view key, const ReadOptions& options, Callback<Entry> done) {
  session_->Start(sdk::GetOperation(key, options), options.timeout,
                  Unpacking(v1::Operation::kGet, std::move(done), sdk::EntryIn));
}

void Client::PutAsync(std::string_view key, std::string_view value, const WriteOptions& options,
                      Callback<Revision> done) {
  session_->Start(sdk::PutOperation(key, value, options), options.timeout,
                  Unpacking(v1::Operation::kPut, std::move(done), sdk::RevisionIn));
}

void Client::DeleteAsync(std::string_view key, const WriteOptions& options, Callback<bool> done) {
  session_->Start(sdk::DeleteOperation(key, options), options.timeout,
                  Unpacking(v1::Operation::kRemove, std::move(done), sdk::ExistedIn));
}

void Client::IncrementAsync(std::string_view key, int64_t amount, const WriteOptions& options,
                            Callback<Counter> done) {
  session_->Start(sdk::IncrementOperation(key, std::nullopt, amount, options), options.timeout,
                  Unpacking(v1::Operation::kIncrement, std::move(done), sdk::CounterIn));
}

}  // namespace gyre
