#include "server/data/evaluate.h"

#include <algorithm>

#include "base/check.h"
#include "proto/operation.h"
#include "server/data/hash.h"
#include "server/data/operations.h"
#include "server/data/spans.h"

namespace gyre::data {
namespace {

using Kind = v1::Operation;

// A request stops once it has written and returned this much more than it brought.
constexpr size_t kEnoughBytes = 4 * kMiB;
// Or once it has gone through this much, so that one large value keeps nobody else waiting.
constexpr size_t kEnoughWork = 32 * kMiB;
// What a row may add to the put or the increment that made it.
constexpr size_t kGrowthPerOperation = 32;

void Run(const v1::Operation& operation, Draft& draft, v1::Result& result);

bool Failed(const v1::Operation& operation, const v1::Result& result) {
  return result.code() != v1::Result::OK &&
         (result.code() != v1::Result::ABSENT || operation.has_copy() || operation.has_batch());
}

void Run(const v1::BatchRequest& batch, Draft& draft, v1::Result& result) {
  int64_t step = 0;
  for (const v1::BatchRequest::Check& check : batch.checks()) {
    if (!draft.Read(check.key(), std::nullopt, check.condition(), result) || draft.too_large()) {
      if (draft.too_large()) result.set_code(v1::Result::TOO_LARGE);
      return result.set_number(step);
    }
    ++step;
  }
  result.clear_revision();

  const Draft::Savepoint before = draft.Save();
  for (const v1::Operation& operation : batch.operations()) {
    v1::Result& own = *result.add_results();
    Run(operation, draft, own);
    if (draft.too_large() || (!batch.keep_going() && Failed(operation, own))) {
      result.set_code(draft.too_large() ? v1::Result::TOO_LARGE : own.code());
      result.set_revision(own.revision());
      result.set_number(step);
      result.clear_results();
      return draft.RollBackTo(before);
    }
    ++step;
  }
}

void Run(const v1::Operation& operation, Draft& draft, v1::Result& result) {
  switch (operation.kind_case()) {
    case Kind::kGet:
      return data::Run(operation.get(), draft, result);
    case Kind::kPut:
      return data::Run(operation.put(), draft, result);
    case Kind::kRemove:
      return data::Run(operation.remove(), draft, result);
    case Kind::kIncrement:
      return data::Run(operation.increment(), draft, result);
    case Kind::kAddFloat:
      return data::Run(operation.add_float(), draft, result);
    case Kind::kSplice:
      return data::Run(operation.splice(), draft, result);
    case Kind::kInspect:
      return data::Run(operation.inspect(), draft, result);
    case Kind::kExpire:
      return data::Run(operation.expire(), draft, result);
    case Kind::kCopy:
      return data::Run(operation.copy(), draft, result);
    case Kind::kGetFields:
      return data::Run(operation.get_fields(), draft, result);
    case Kind::kPutFields:
      return data::Run(operation.put_fields(), draft, result);
    case Kind::kRemoveFields:
      return data::Run(operation.remove_fields(), draft, result);
    case Kind::kBatch:
      return Run(operation.batch(), draft, result);
    case Kind::kList:
    case Kind::kClear:
    case Kind::kPoll:
    case Kind::KIND_NOT_SET:
      GYRE_CHECK(false);
  }
}

size_t RunAll(const v1::Request& request, Draft& draft, Results& results) {
  std::optional<size_t> brought;  // Measured only if it matters.
  for (const v1::Operation& operation : request.operations()) {
    const Draft::Savepoint before = draft.Save();
    v1::Result& result = *results.Add();
    Run(operation, draft, result);

    if (draft.too_large()) {
      draft.RollBackTo(before);
      result.Clear();
      result.set_code(v1::Result::TOO_LARGE);
    }
    // Beside others, it may only have lacked room. It gets a request of its own.
    if (result.code() == v1::Result::TOO_LARGE && results.size() > 1) {
      results.RemoveLast();
      break;
    }
    if (draft.work() >= kEnoughWork) break;
    if (draft.bytes() < kEnoughBytes) continue;
    if (!brought)
      brought = request.ByteSizeLong() + request.operations_size() * kGrowthPerOperation;
    if (draft.returned_bytes() >= kEnoughBytes || draft.bytes() >= kEnoughBytes + *brought) break;
  }
  draft.Finish();
  return draft.returned_bytes();
}

}  // namespace

size_t Evaluate(const v1::Request& request, const Subject& subject, v1::Entry& entry,
                Results& results) {
  const v1::Operation& first = request.operations(0);
  if (first.has_list()) {
    v1::Page& page = *results.Add()->mutable_page();
    List(first.list(), subject, entry, page);
    return page.ByteSizeLong();
  }
  if (first.has_clear()) {
    Clear(first.clear(), subject, entry, *results.Add()->mutable_page());
    return 0;
  }
  Draft draft(subject, entry,
              /*index=*/request.operations_size() > 1 || first.has_batch() || first.has_copy());
  return RunAll(request, draft, results);
}

bool EvaluateStale(const v1::Request& request, const Subject& subject, Results& results) {
  // Even a clock in doubt may say that a key looks expired.
  const Subject doubting{subject.store, subject.range, {.now = subject.clock.now}};
  v1::Entry expiries;
  Evaluate(request, doubting, expiries, results);

  const Seq committed = subject.store.state(subject.range).committed;
  v1::Condition is_committed;
  is_committed.set_if_unchanged_since(committed);
  Draft judge(doubting, expiries, /*index=*/false);
  bool sound = expiries.rows().empty();
  for (int index = 0; sound && index < results.size(); ++index) {
    const v1::Result& result = results[index];
    sound = result.code() != v1::Result::TOO_LARGE &&
            judge.Holds(is_committed, KeyOf(request.operations(index)), {result.revision()});
  }
  if (!sound) results.Clear();
  return sound;
}

void Describe(std::string_view key, const storage::Value& value, v1::Item& item) {
  item.set_key(key.data(), key.size());
  item.set_deleted(!value.present());
  item.set_revision(value.revision);
  item.set_expires_at_ms(value.deadline);
  item.set_type(value.type);
  if (value.type == v1::HASH) {
    Hash(value).CopyTo(*item.mutable_fields());
  } else {
    item.set_value(value.data.data(), value.data.size());
  }
}

}  // namespace gyre::data
