#include <algorithm>

#include "base/limits.h"
#include "server/data/operations.h"

namespace gyre::data {
namespace {

std::string_view SliceOf(std::string_view text, const v1::GetRequest::Slice& slice) {
  if (slice.last() < 0 && slice.first() < 0 && slice.first() > slice.last()) return {};
  const auto offset = [size = std::ssize(text)](int64_t end) {
    return end < 0 ? std::max<int64_t>(size + end, 0) : end;
  };
  const int64_t first = offset(slice.first());
  const int64_t last = std::min(offset(slice.last()), std::ssize(text) - 1);
  return first > last ? std::string_view() : text.substr(first, last - first + 1);
}

void Return(std::string_view text, Draft& draft, v1::Result& result) {
  result.set_value(text.data(), text.size());
  draft.CountReturned(text.size());
}

}  // namespace

bool ReturnValue(const std::string& key, Draft& draft, v1::Result& result) {
  const std::optional<Value> value =
      draft.Read(key, v1::STRING, v1::Condition::default_instance(), result);
  if (!value) return false;
  result.set_had_value(value->present());
  Return(value->data, draft, result);
  return true;
}

void Run(const v1::GetRequest& get, Draft& draft, v1::Result& result) {
  const std::optional<Value> value =
      draft.Read(get.key(), v1::STRING, v1::Condition::default_instance(), result);
  if (!value) return;
  if (!value->present()) return result.set_code(v1::Result::ABSENT);
  result.set_expires_at_ms(value->deadline);
  Return(get.has_slice() ? SliceOf(value->data, get.slice()) : value->data, draft, result);
}

void Run(const v1::PutRequest& put, Draft& draft, v1::Result& result) {
  if (put.return_value() && !ReturnValue(put.key(), draft, result)) return;
  std::optional<Value> old = Value();
  // A plain put is blind, which spares it the disk.
  if (put.has_condition() || put.expiry().keep()) {
    old = draft.Read(put.key(), std::nullopt, put.condition(), result);
    if (!old) return;
  }
  draft.Write(put.key(),
              {.data = put.value(), .deadline = draft.DeadlineOf(put.expiry(), old->deadline)},
              result);
}

void Run(const v1::SpliceRequest& splice, Draft& draft, v1::Result& result) {
  const std::optional<Value> old =
      draft.Read(splice.key(), v1::STRING, v1::Condition::default_instance(), result);
  if (!old) return;
  const std::string& part = splice.value();
  if (splice.has_offset() && part.empty()) return result.set_number(old->data.size());
  const uint64_t offset = splice.has_offset() ? splice.offset() : old->data.size();
  if (offset > kMaxValueBytes - part.size()) return result.set_code(v1::Result::TOO_LARGE);

  std::string text(old->data);
  text.resize(std::max<size_t>(text.size(), offset + part.size()));
  text.replace(offset, part.size(), part);
  result.set_number(text.size());
  draft.Write(splice.key(), {.data = text, .deadline = old->deadline}, result);
}

}  // namespace gyre::data
