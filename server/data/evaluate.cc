#include "server/data/evaluate.h"

#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "base/check.h"
#include "base/text.h"
#include "base/units.h"

namespace gyre::data {
namespace {

constexpr size_t kReadBytesPerResponse = 4 * kMiB;

// An absent key decodes to revision 0.
v1::Value DecodeValue(std::string_view stored) {
  v1::Value value;
  GYRE_CHECK(value.ParseFromArray(stored.data(), static_cast<int>(stored.size())));
  return value;
}

bool Holds(const v1::Condition& condition, Seq revision) {
  if (condition.has_if_revision()) return revision != 0 && revision == condition.if_revision();
  return !condition.if_absent() || revision == 0;
}

// A range as one request's writes leave it, so far.
class Draft {
 public:
  Draft(storage::Store& store, RangeId range, v1::Entry& entry, bool many_writes)
      : store_(store), range_(range), entry_(entry), many_writes_(many_writes) {}

  void Put(const v1::PutRequest& put, v1::Result& result) {
    // A plain put is blind, which spares it the disk.
    if (put.has_condition() && !ReadIf(put.key(), put.condition(), result)) return;
    Write(put.key(), put.value(), result);
  }

  void Delete(const v1::DeleteRequest& remove, v1::Result& result) {
    const std::optional<v1::Value> value = ReadIf(remove.key(), remove.condition(), result);
    if (!value) return;
    if (value->revision() == 0) return result.set_code(v1::Result::ABSENT);
    RowFor(remove.key()).clear_stored();
    result.clear_revision();
  }

  void Increment(const v1::IncrementRequest& increment, v1::Result& result) {
    const std::optional<v1::Value> value = ReadIf(increment.key(), increment.condition(), result);
    if (!value) return;
    const std::optional<int64_t> number = value->revision() == 0 ? 0 : ParseInteger(value->data());
    if (!number) return result.set_code(v1::Result::NOT_AN_INTEGER);
    int64_t sum = 0;
    if (__builtin_add_overflow(*number, increment.amount(), &sum)) {
      return result.set_code(v1::Result::WOULD_OVERFLOW);
    }
    result.set_number(sum);
    Write(increment.key(), std::to_string(sum), result);
  }

 private:
  // Nothing if the condition fails, which the result then says.
  std::optional<v1::Value> ReadIf(std::string_view key, const v1::Condition& condition,
                                  v1::Result& result) {
    const auto written = written_.find(ToAbsl(key));
    v1::Value value = DecodeValue(written == written_.end() ? store_.Read(range_, key)
                                                            : written->second->stored());
    result.set_revision(value.revision());
    if (Holds(condition, value.revision())) return value;
    result.set_code(v1::Result::CONDITION_FAILED);
    return std::nullopt;
  }

  void Write(const std::string& key, const std::string& data, v1::Result& result) {
    v1::Value value;
    value.set_revision(entry_.seq());
    value.set_data(data);
    value.SerializeToString(RowFor(key).mutable_stored());
    result.set_revision(entry_.seq());
  }

  v1::Row& RowFor(const std::string& key) {
    if (const auto written = written_.find(key); written != written_.end()) return *written->second;
    v1::Row* row = entry_.add_rows();
    row->set_key(key);
    if (many_writes_) written_.emplace(row->key(), row);
    return *row;
  }

  storage::Store& store_;
  const RangeId range_;
  v1::Entry& entry_;
  const bool many_writes_;  // A lone write has nobody to show its row to.
  absl::flat_hash_map<absl::string_view, v1::Row*> written_;
};

}  // namespace

void EvaluateReads(const v1::Request& request, storage::Store& store, RangeId range,
                   Results& results) {
  size_t bytes = 0;
  for (const v1::Operation& operation : request.operations()) {
    v1::Value value = DecodeValue(store.Read(range, operation.get().key()));
    bytes += value.data().size();
    v1::Result& result = *results.Add();
    result.set_code(value.revision() == 0 ? v1::Result::ABSENT : v1::Result::OK);
    result.set_revision(value.revision());
    result.set_value(std::move(*value.mutable_data()));
    if (bytes >= kReadBytesPerResponse) break;
  }
}

void EvaluateWrites(const v1::Request& request, storage::Store& store, RangeId range,
                    v1::Entry& entry, Results& results) {
  Draft draft(store, range, entry, request.operations_size() > 1);
  for (const v1::Operation& operation : request.operations()) {
    v1::Result& result = *results.Add();
    if (operation.has_put()) draft.Put(operation.put(), result);
    if (operation.has_remove()) draft.Delete(operation.remove(), result);
    if (operation.has_increment()) draft.Increment(operation.increment(), result);
  }
}

}  // namespace gyre::data
