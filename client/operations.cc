#include "client/operations.h"

#include <utility>

#include "base/units.h"

namespace gyre::sdk {
namespace {

int ExpiriesIn(const WriteOptions& options) {
  return options.ttl.has_value() + options.expires_at.has_value() + options.keep_ttl;
}

template <typename Request>
absl::Status SetCondition(Request& request, const WriteOptions& options) {
  const int conditions = options.if_absent + options.if_revision.has_value() + options.if_present +
                         options.if_value.has_value();
  if (conditions > 1) {
    return absl::InvalidArgumentError(
        "a write takes one of if_absent, if_revision, if_present and if_value; set one");
  }
  if (options.if_absent) request.mutable_condition()->set_if_absent(true);
  if (options.if_revision) request.mutable_condition()->set_if_revision(*options.if_revision);
  if (options.if_present) request.mutable_condition()->set_if_present(true);
  if (options.if_value) request.mutable_condition()->set_if_value(*options.if_value);
  return absl::OkStatus();
}

template <typename Request>
absl::Status SetExpiry(Request& request, const WriteOptions& options) {
  if (ExpiriesIn(options) > 1) {
    return absl::InvalidArgumentError("a write takes one of ttl, expires_at and keep_ttl; set one");
  }
  if (options.ttl) {
    // Elsewhere 0 often means "never", and here it would delete the key.
    if (*options.ttl <= 0s) return absl::InvalidArgumentError("a TTL must be above 0");
    request.mutable_expiry()->set_ttl_ms(options.ttl->count());
  }
  if (options.expires_at) {
    request.mutable_expiry()->set_at_ms(options.expires_at->time_since_epoch().count());
  }
  if (options.keep_ttl) request.mutable_expiry()->set_keep(true);
  return absl::OkStatus();
}

// Sets what all kinds of write have in common. `request` is the operation's.
template <typename Request>
Operation Write(v1::Operation& operation, Request& request, std::string_view key,
                const WriteOptions& options) {
  request.set_key(key.data(), key.size());
  absl::Status status;
  if constexpr (requires { request.condition(); }) status = SetCondition(request, options);
  if constexpr (requires { request.expiry(); }) {
    status.Update(SetExpiry(request, options));
  } else if (ExpiriesIn(options) > 0) {
    return absl::InvalidArgumentError(
        "only Put and PutFields take ttl, expires_at or keep_ttl; use Expire, perhaps in a batch");
  }
  if (!status.ok()) return status;
  return std::move(operation);
}

std::optional<Deadline> DeadlineOf(int64_t unix_ms) {
  if (unix_ms == 0) return std::nullopt;
  return Deadline(std::chrono::milliseconds(unix_ms));
}

Fields FieldsIn(google::protobuf::RepeatedPtrField<v1::Field>& given) {
  Fields fields;
  fields.reserve(given.size());
  for (v1::Field& field : given) {
    if (!field.has_value()) continue;
    fields.emplace_back(std::move(*field.mutable_name()), std::move(*field.mutable_value()));
  }
  return fields;
}

}  // namespace

v1::Operation GetOperation(std::string_view key, const ReadOptions& options) {
  v1::Operation operation;
  operation.mutable_get()->set_key(key.data(), key.size());
  operation.mutable_get()->set_stale(options.stale);
  return operation;
}

v1::Operation InspectOperation(std::string_view key, const ReadOptions& options) {
  v1::Operation operation;
  operation.mutable_inspect()->set_key(key.data(), key.size());
  operation.mutable_inspect()->set_stale(options.stale);
  return operation;
}

v1::Operation GetFieldsOperation(std::string_view key, const std::vector<std::string>& names,
                                 const ReadOptions& options) {
  v1::Operation operation;
  v1::GetFieldsRequest& request = *operation.mutable_get_fields();
  request.set_key(key.data(), key.size());
  request.mutable_names()->Add(names.begin(), names.end());
  request.set_stale(options.stale);
  return operation;
}

Operation PutOperation(std::string_view key, std::string_view value, const WriteOptions& options) {
  v1::Operation operation;
  operation.mutable_put()->set_value(value.data(), value.size());
  return Write(operation, *operation.mutable_put(), key, options);
}

Operation PutOperation(Item item) {
  const WriteOptions options = {.expires_at = item.expires_at};
  if (item.fields.empty()) {
    v1::Operation operation;
    operation.mutable_put()->set_value(std::move(item.value));
    return Write(operation, *operation.mutable_put(), item.key, options);
  }
  if (!item.value.empty()) {
    return absl::InvalidArgumentError("an item has both a value and fields; give it one of them");
  }
  Operation operation = PutFieldsOperation(item.key, std::move(item.fields), options);
  if (operation.ok()) operation->mutable_put_fields()->set_replace(true);
  return operation;
}

Operation DeleteOperation(std::string_view key, const WriteOptions& options) {
  v1::Operation operation;
  return Write(operation, *operation.mutable_remove(), key, options);
}

Operation IncrementOperation(std::string_view key, std::optional<std::string_view> field,
                             int64_t amount, const WriteOptions& options) {
  v1::Operation operation;
  operation.mutable_increment()->set_amount(amount);
  if (field) operation.mutable_increment()->set_field(field->data(), field->size());
  return Write(operation, *operation.mutable_increment(), key, options);
}

v1::Operation AppendOperation(std::string_view key, std::string_view value) {
  v1::Operation operation;
  operation.mutable_splice()->set_key(key.data(), key.size());
  operation.mutable_splice()->set_value(value.data(), value.size());
  return operation;
}

Operation ExpireOperation(std::string_view key, const WriteOptions& options) {
  v1::Operation operation;
  return Write(operation, *operation.mutable_expire(), key, options);
}

Operation CopyOperation(std::string_view key, std::string_view to, bool move,
                        const WriteOptions& options) {
  v1::Operation operation;
  operation.mutable_copy()->set_to(to.data(), to.size());
  operation.mutable_copy()->set_move(move);
  return Write(operation, *operation.mutable_copy(), key, options);
}

Operation PutFieldsOperation(std::string_view key, Fields fields, const WriteOptions& options) {
  v1::Operation operation;
  for (auto& [name, value] : fields) {
    v1::Field& field = *operation.mutable_put_fields()->add_fields();
    field.set_name(std::move(name));
    field.set_value(std::move(value));
  }
  return Write(operation, *operation.mutable_put_fields(), key, options);
}

v1::Operation DeleteFieldsOperation(std::string_view key, const std::vector<std::string>& names) {
  v1::Operation operation;
  operation.mutable_remove_fields()->set_key(key.data(), key.size());
  operation.mutable_remove_fields()->mutable_names()->Add(names.begin(), names.end());
  return operation;
}

Entry EntryIn(v1::Result& result) {
  return {std::move(*result.mutable_value()), result.revision(),
          DeadlineOf(result.expires_at_ms())};
}

Hash HashIn(v1::Result& result) {
  return {FieldsIn(*result.mutable_fields()), result.revision(),
          DeadlineOf(result.expires_at_ms())};
}

KeyInfo InfoIn(v1::Result& result) {
  KeyInfo info = {.is_hash = result.info().type() == v1::HASH,
                  .length = result.info().length(),
                  .revision = result.revision(),
                  .expires_at = DeadlineOf(result.expires_at_ms())};
  if (info.expires_at) info.ttl = std::chrono::milliseconds(result.info().ttl_ms());
  return info;
}

Revision RevisionIn(v1::Result& result) { return result.revision(); }
bool ExistedIn(v1::Result& result) { return result.code() == v1::Result::OK; }
Counter CounterIn(v1::Result& result) { return {result.number(), result.revision()}; }
uint64_t CountIn(v1::Result& result) { return result.number(); }

Item ItemIn(v1::Item& item) {
  // Asking for an empty value as mutable would allocate one.
  return {.key = std::move(*item.mutable_key()),
          .value = item.value().empty() ? std::string() : std::move(*item.mutable_value()),
          .fields = FieldsIn(*item.mutable_fields()),
          .expires_at = DeadlineOf(item.expires_at_ms()),
          .revision = item.revision()};
}

}  // namespace gyre::sdk
