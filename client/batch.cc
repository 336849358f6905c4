#include "gyre/batch.h"

#include <utility>

#include "client/operations.h"
#include "client/session.h"
#include "gyre/client.h"

namespace gyre {

struct Batch::Steps {
  v1::Condition& Require(std::string_view key) {
    v1::BatchRequest::Check& check = *all.mutable_batch()->add_checks();
    check.set_key(key.data(), key.size());
    return *check.mutable_condition();
  }

  void Add(sdk::Operation operation) {
    status.Update(operation.status());
    if (operation.ok()) *all.mutable_batch()->add_operations() = *std::move(operation);
  }

  v1::Operation all;
  absl::Status status;
};

Batch::Batch() : steps_(std::make_unique<Steps>()) { steps_->all.mutable_batch(); }
Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

Batch& Batch::RequireAbsent(std::string_view key) {
  steps_->Require(key).set_if_absent(true);
  return *this;
}

Batch& Batch::RequirePresent(std::string_view key) {
  steps_->Require(key).set_if_present(true);
  return *this;
}

Batch& Batch::RequireRevision(std::string_view key, Revision revision) {
  steps_->Require(key).set_if_revision(revision);
  return *this;
}

Batch& Batch::RequireValue(std::string_view key, std::string_view value) {
  steps_->Require(key).set_if_value(value.data(), value.size());
  return *this;
}

Batch& Batch::Get(std::string_view key) {
  steps_->Add(sdk::GetOperation(key, {}));
  return *this;
}

Batch& Batch::Put(std::string_view key, std::string_view value, const WriteOptions& options) {
  steps_->Add(sdk::PutOperation(key, value, options));
  return *this;
}

Batch& Batch::Delete(std::string_view key, const WriteOptions& options) {
  steps_->Add(sdk::DeleteOperation(key, options));
  return *this;
}

Batch& Batch::Increment(std::string_view key, int64_t amount, const WriteOptions& options) {
  steps_->Add(sdk::IncrementOperation(key, std::nullopt, amount, options));
  return *this;
}

Batch& Batch::Expire(std::string_view key, std::chrono::milliseconds ttl) {
  steps_->Add(sdk::ExpireOperation(key, {.ttl = ttl}));
  return *this;
}

Batch& Batch::PutFields(std::string_view key, Fields fields, const WriteOptions& options) {
  steps_->Add(sdk::PutFieldsOperation(key, std::move(fields), options));
  return *this;
}

Batch& Batch::DeleteFields(std::string_view key, const std::vector<std::string>& names) {
  steps_->Add(sdk::DeleteFieldsOperation(key, names));
  return *this;
}

Batch& Batch::IncrementField(std::string_view key, std::string_view name, int64_t amount,
                             const WriteOptions& options) {
  steps_->Add(sdk::IncrementOperation(key, name, amount, options));
  return *this;
}

absl::StatusOr<std::vector<Batch::Result>> Client::Apply(const Batch& batch,
                                                         const CallOptions& options) {
  const Batch::Steps& steps = *batch.steps_;
  absl::StatusOr<v1::Result> whole =
      session_->Call(steps.status.ok() ? sdk::Operation(steps.all) : steps.status, options.timeout);
  if (!whole.ok()) return whole.status();

  std::vector<Batch::Result> results;
  for (v1::Result& result : *whole->mutable_results()) {
    results.push_back({.found = sdk::ExistedIn(result),
                       .revision = result.revision(),
                       .value = std::move(*result.mutable_value()),
                       .number = result.number()});
  }
  return results;
}

}  // namespace gyre
