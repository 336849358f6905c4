#include "storage/keys.h"

#include <algorithm>

#include "server/data/hash.h"
#include "server/data/operations.h"

namespace gyre::data {
namespace {

bool Allows(const v1::ExpireRequest& expire, storage::UnixMs present, storage::UnixMs deadline) {
  if (present == 0) return !expire.if_deadline() && !expire.if_later();
  const storage::UnixMs end = deadline == 0 ? storage::kNever : deadline;
  return !expire.if_no_deadline() && (!expire.if_later() || end > present) &&
         (!expire.if_earlier() || end < present);
}

}  // namespace

void Run(const v1::DeleteRequest& remove, Draft& draft, v1::Result& result) {
  if (remove.return_value() && !ReturnValue(remove.key(), draft, result)) return;
  const std::optional<Value> old =
      draft.Read(remove.key(), std::nullopt, remove.condition(), result);
  if (!old) return;
  if (!old->present()) return result.set_code(v1::Result::ABSENT);
  draft.Delete(remove.key(), result);
}

void Run(const v1::InspectRequest& inspect, Draft& draft, v1::Result& result) {
  const Value value = draft.Read(inspect.key());
  if (!value.present()) return result.set_code(v1::Result::ABSENT);
  result.set_revision(value.revision);
  result.set_expires_at_ms(value.deadline);

  v1::Info& info = *result.mutable_info();
  info.set_type(value.type);
  info.set_length(value.type == v1::HASH ? Hash(value).size() : value.data.size());
  info.set_stored_bytes(storage::kRowPrefixBytes + inspect.key().size() + value.data.size());
  // A key can outlive its deadline while the clock is in doubt.
  if (value.deadline != 0)
    info.set_ttl_ms(std::max<int64_t>(value.deadline - draft.clock().now, 1));
}

void Run(const v1::ExpireRequest& expire, Draft& draft, v1::Result& result) {
  if (expire.return_value() && !ReturnValue(expire.key(), draft, result)) return;
  Value value = draft.Read(expire.key());
  result.set_revision(value.revision);
  if (!value.present()) return result.set_code(v1::Result::ABSENT);

  const storage::UnixMs deadline = draft.DeadlineOf(expire.expiry(), value.deadline);
  if (!Allows(expire, value.deadline, deadline)) {
    return result.set_code(v1::Result::CONDITION_FAILED);
  }
  if (expire.expiry().keep() || (deadline == 0 && value.deadline == 0)) return;
  value.deadline = deadline;
  result.set_number(1);
  draft.Write(expire.key(), value, result);
}

void Run(const v1::CopyRequest& copy, Draft& draft, v1::Result& result) {
  if (!draft.Read(copy.key()).present()) return result.set_code(v1::Result::ABSENT);
  if (!draft.Read(copy.to(), std::nullopt, copy.condition(), result)) return;
  if (copy.key() == copy.to()) return;

  draft.Write(copy.to(), draft.Read(copy.key()), result);
  v1::Result deleted;
  if (copy.move()) draft.Delete(copy.key(), deleted);
}

}  // namespace gyre::data
