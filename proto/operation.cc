#include "proto/operation.h"

#include <algorithm>

#include "base/limits.h"

namespace gyre {
namespace {

using Kind = v1::Operation;

constexpr int kDeepestBatch = 2;

// Checks operations one after another, and adds up what they carry.
class Validator {
 public:
  void Add(const v1::Operation& operation, int depth = 0) {
    switch (operation.kind_case()) {
      case Kind::KIND_NOT_SET:
        return Refuse("the request has an operation that this version does not know");
      case Kind::kBatch:
        return AddBatch(operation.batch(), depth + 1);
      case Kind::kList:
        return AddSpan(operation.list().span());
      case Kind::kClear:
        return AddSpan(operation.clear().span());
      case Kind::kPoll:
        return AddKey(operation.poll().prefix());
      default:
        AddKey(KeyOf(operation));
        return AddArguments(operation);
    }
  }

  void Refuse(const char* reason) { status_.Update(absl::InvalidArgumentError(reason)); }

  absl::Status Verdict() const { return status_.ok() ? CheckRequestSize(bytes_, keys_) : status_; }

 private:
  void AddArguments(const v1::Operation& operation) {
    switch (operation.kind_case()) {
      case Kind::kPut:
        AddValue(operation.put().condition().if_value().size());
        return AddValue(operation.put().value().size());
      case Kind::kRemove:
        return AddValue(operation.remove().condition().if_value().size());
      case Kind::kCopy:
        AddKey(operation.copy().to());
        return AddValue(operation.copy().condition().if_value().size());
      case Kind::kSplice:
        return AddValue(operation.splice().value().size());
      case Kind::kPutFields:
        return AddFields(operation.put_fields());
      case Kind::kIncrement:
      case Kind::kAddFloat:
      case Kind::kGetFields:
      case Kind::kRemoveFields:
        // Each name that is asked for makes a part of the answer, as each key does.
        keys_ += std::max(operation.get_fields().names_size() - 1, 0);
        return AddValue(operation.ByteSizeLong() - KeyOf(operation).size());
      default:
        return;
    }
  }

  // They count as they are stored, so that the largest hash can be written back in one piece.
  void AddFields(const v1::PutFieldsRequest& put) {
    if (put.fields().empty()) Refuse("a hash needs at least one field");
    AddValue(put.condition().if_value().size());
    size_t bytes = 0;
    for (const v1::Field& field : put.fields()) {
      const size_t size = field.ByteSizeLong();
      bytes += 1 + google::protobuf::io::CodedOutputStream::VarintSize64(size) + size;
    }
    AddValue(bytes);
  }

  void AddBatch(const v1::BatchRequest& batch, int depth) {
    if (depth > kDeepestBatch) return Refuse("batches are nested too deeply; flatten them");
    if (batch.checks().empty() && batch.operations().empty()) return Refuse("the batch is empty");
    for (const v1::BatchRequest::Check& check : batch.checks()) {
      AddKey(check.key());
      AddValue(check.condition().if_value().size());
    }
    for (const v1::Operation& operation : batch.operations()) {
      if (NamedRange(operation)) Refuse("a batch cannot list, clear or poll a range");
      Add(operation, depth);
    }
  }

  // A page may resume right after the longest key.
  void AddSpan(const v1::Span& span) {
    AddKey(span.prefix());
    AddKey(std::string_view(span.from()).substr(span.from().empty() ? 0 : 1));
  }

  void AddKey(std::string_view key) {
    if (key.size() > kMaxKeyBytes) status_.Update(CheckKeySize(key.size()));
    bytes_ += key.size();
    ++keys_;
  }

  void AddValue(size_t bytes) {
    if (bytes > kMaxValueBytes) status_.Update(CheckValueSize(bytes));
    bytes_ += bytes;
  }

  absl::Status status_;
  size_t bytes_ = 0;
  size_t keys_ = 0;
};

bool AnyWrites(const google::protobuf::RepeatedPtrField<v1::Operation>& operations) {
  return std::any_of(operations.begin(), operations.end(),
                     [](const v1::Operation& operation) { return IsWrite(operation); });
}

}  // namespace

bool OnlyReads(v1::Operation::KindCase kind) {
  return kind == Kind::kGet || kind == Kind::kInspect || kind == Kind::kGetFields ||
         kind == Kind::kList || kind == Kind::kPoll;
}

bool IsWrite(const v1::Operation& operation) {
  if (operation.has_batch()) return AnyWrites(operation.batch().operations());
  return !OnlyReads(operation.kind_case());
}

bool IsWrite(const v1::Request& request) { return AnyWrites(request.operations()); }

bool IsStale(const v1::Request& request) {
  const auto stale = [](const v1::Operation& each) {
    return each.get().stale() || each.inspect().stale() || each.get_fields().stale();
  };
  return std::all_of(request.operations().begin(), request.operations().end(), stale);
}

bool IsPoll(const v1::Request& request) {
  return !request.operations().empty() && request.operations(0).has_poll();
}

std::string_view KeyOf(const v1::Operation& operation) {
  switch (operation.kind_case()) {
    case Kind::kGet:
      return operation.get().key();
    case Kind::kPut:
      return operation.put().key();
    case Kind::kRemove:
      return operation.remove().key();
    case Kind::kIncrement:
      return operation.increment().key();
    case Kind::kAddFloat:
      return operation.add_float().key();
    case Kind::kSplice:
      return operation.splice().key();
    case Kind::kInspect:
      return operation.inspect().key();
    case Kind::kExpire:
      return operation.expire().key();
    case Kind::kCopy:
      return operation.copy().key();
    case Kind::kGetFields:
      return operation.get_fields().key();
    case Kind::kPutFields:
      return operation.put_fields().key();
    case Kind::kRemoveFields:
      return operation.remove_fields().key();
    case Kind::kBatch:
      if (!operation.batch().checks().empty()) return operation.batch().checks(0).key();
      if (!operation.batch().operations().empty()) return KeyOf(operation.batch().operations(0));
      break;
    case Kind::kList:
    case Kind::kClear:
    case Kind::kPoll:
    case Kind::KIND_NOT_SET:
      break;
  }
  return {};
}

void ForEachKey(const v1::Operation& operation, absl::FunctionRef<void(std::string_view)> visit) {
  if (operation.has_batch()) {
    for (const v1::BatchRequest::Check& check : operation.batch().checks()) visit(check.key());
    for (const v1::Operation& each : operation.batch().operations()) ForEachKey(each, visit);
  } else if (!NamedRange(operation)) {
    visit(KeyOf(operation));
    if (operation.has_copy()) visit(operation.copy().to());
  }
}

std::optional<uint32_t> NamedRange(const v1::Operation& operation) {
  if (operation.has_list()) return operation.list().span().range();
  if (operation.has_clear()) return operation.clear().span().range();
  if (operation.has_poll()) return operation.poll().range();
  return std::nullopt;
}

absl::Status Validate(const v1::Operation& operation) {
  Validator validator;
  validator.Add(operation);
  return validator.Verdict();
}

absl::Status Validate(const v1::Request& request) {
  Validator validator;
  if (request.operations().empty()) validator.Refuse("the request is empty");
  for (const v1::Operation& operation : request.operations()) {
    if (request.operations_size() > 1 && NamedRange(operation)) {
      validator.Refuse("listing, clearing or polling a range needs a request to itself");
    }
    validator.Add(operation);
  }
  const v1::Origin& origin = request.origin();
  if (request.has_origin() && (origin.client() == 0 || origin.lowest_awaited() == 0 ||
                               origin.lowest_awaited() > origin.number())) {
    validator.Refuse(
        "the request's origin needs a client, and a lowest_awaited from 1 to its number");
  }
  return validator.Verdict();
}

}  // namespace gyre
