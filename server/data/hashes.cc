#include "server/data/hash.h"
#include "server/data/operations.h"

namespace gyre::data {
namespace {

// Nothing unless the key holds a hash. The result then says why.
std::optional<Value> ReadHash(const std::string& key, Draft& draft, v1::Result& result) {
  const std::optional<Value> value =
      draft.Read(key, v1::HASH, v1::Condition::default_instance(), result);
  if (!value || value->present()) return value;
  result.set_code(v1::Result::ABSENT);
  return std::nullopt;
}

}  // namespace

void Run(const v1::GetFieldsRequest& get, Draft& draft, v1::Result& result) {
  const std::optional<Value> value = ReadHash(get.key(), draft, result);
  if (!value) return;
  result.set_expires_at_ms(value->deadline);
  if (get.names().empty()) {
    Hash(*value).CopyTo(*result.mutable_fields());
    return draft.CountReturned(value->data.size());
  }

  Hash hash(*value);
  for (const std::string& name : get.names()) {
    if (draft.too_large()) return;  // One large field can be asked for many times.
    v1::Field& field = *result.add_fields();
    field.set_name(name);
    if (const auto found = hash.Find(name)) field.set_value(found->data(), found->size());
    draft.CountReturned(field.ByteSizeLong());
  }
}

void Run(const v1::PutFieldsRequest& put, Draft& draft, v1::Result& result) {
  std::optional<Value> old = Value();
  if (!put.replace() || put.has_condition() || put.expiry().keep()) {
    const auto type = put.replace() ? std::nullopt : std::optional(v1::HASH);
    old = draft.Read(put.key(), type, put.condition(), result);
    if (!old) return;
  }

  Hash hash(put.replace() ? Value() : *old);
  int64_t added = 0;
  for (const v1::Field& field : put.fields()) {
    if (put.only_new() && hash.Find(field.name())) continue;
    if (hash.Set(field.name(), field.value())) ++added;
  }
  result.set_number(added);
  if (put.only_new() && added == 0 && !put.has_expiry()) return;

  const storage::UnixMs deadline = put.has_expiry() || put.replace()
                                       ? draft.DeadlineOf(put.expiry(), old->deadline)
                                       : old->deadline;
  draft.Write(put.key(), {.data = hash.Encode(), .deadline = deadline, .type = v1::HASH}, result);
}

void Run(const v1::DeleteFieldsRequest& remove, Draft& draft, v1::Result& result) {
  const std::optional<Value> old = ReadHash(remove.key(), draft, result);
  if (!old) return;
  Hash hash(*old);
  for (const std::string& name : remove.names()) {
    if (hash.Erase(name)) result.set_number(result.number() + 1);
  }
  if (result.number() == 0) return;
  if (hash.size() == 0) return draft.Delete(remove.key(), result);
  draft.Write(remove.key(), {.data = hash.Encode(), .deadline = old->deadline, .type = v1::HASH},
              result);
}

}  // namespace gyre::data
