#include "proto/outcome.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "base/text.h"

namespace gyre {
namespace {

absl::Status ConditionFailed(uint64_t revision) {
  return absl::FailedPreconditionError(
      revision == 0
          ? "the condition does not hold, as the key is absent"
          : fmt::format("the condition does not hold, as the key is at revision {}", revision));
}

}  // namespace

absl::Status NotApplied(std::string_view reason) {
  return NotApplied(absl::AbortedError(ToAbsl(reason)));
}

absl::Status NotApplied(const absl::Status& refusal) {
  return {refusal.code(), fmt::format("not applied: {}", MessageOf(refusal))};
}

absl::Status OutcomeUnknown(std::string_view reason) {
  return absl::UnknownError(fmt::format("outcome unknown: {}", reason));
}

bool IsWrite(const v1::Operation& operation) { return !operation.has_get(); }

std::string_view KeyOf(const v1::Operation& operation) {
  switch (operation.kind_case()) {
    case v1::Operation::kGet:
      return operation.get().key();
    case v1::Operation::kPut:
      return operation.put().key();
    case v1::Operation::kRemove:
      return operation.remove().key();
    case v1::Operation::kIncrement:
      return operation.increment().key();
    case v1::Operation::KIND_NOT_SET:
      break;
  }
  return {};
}

absl::Status CheckSizes(const v1::Operation& operation) {
  absl::Status status = CheckKeySize(KeyOf(operation).size());
  status.Update(CheckValueSize(operation.put().value().size()));
  return status;
}

absl::Status CheckSizes(const v1::Request& request) {
  size_t bytes = 0;
  for (const v1::Operation& operation : request.operations()) {
    if (absl::Status status = CheckSizes(operation); !status.ok()) return status;
    bytes += KeyOf(operation).size() + operation.put().value().size();
  }
  return CheckRequestSize(bytes, request.operations_size());
}

absl::Status StatusOf(const v1::Response& response) {
  switch (response.outcome()) {
    case v1::Response::DONE:
      return absl::OkStatus();
    case v1::Response::INVALID:
      return NotApplied(absl::InvalidArgumentError(response.reason()));
    case v1::Response::NOT_APPLIED:
      return NotApplied(response.reason());
    default:  // STALE_MARK too: it is the last word only after an attempt that may have applied.
      return OutcomeUnknown(response.reason());
  }
}

absl::Status StatusOf(v1::Operation::KindCase kind, const v1::Result& result) {
  switch (result.code()) {
    case v1::Result::OK:
      return absl::OkStatus();
    case v1::Result::ABSENT:
      return kind == v1::Operation::kGet ? absl::NotFoundError("no such key") : absl::OkStatus();
    case v1::Result::CONDITION_FAILED:
      return NotApplied(ConditionFailed(result.revision()));
    case v1::Result::NOT_AN_INTEGER:
      return NotApplied(
          absl::FailedPreconditionError("the value is not a 64-bit integer in decimal"));
    case v1::Result::WOULD_OVERFLOW:
      return NotApplied(absl::OutOfRangeError("the sum would not fit in a signed 64-bit integer"));
    default:
      return OutcomeUnknown(fmt::format("result code {} is from a later version; upgrade",
                                        static_cast<int>(result.code())));
  }
}

absl::Status StatusOf(v1::Operation::KindCase kind, const v1::Response& response) {
  absl::Status status = StatusOf(response);
  if (absl::IsUnknown(status) && kind == v1::Operation::kGet) return NotApplied(response.reason());
  if (!status.ok()) return status;
  if (response.results_size() != 1) {
    return OutcomeUnknown(fmt::format("one operation got {} results", response.results_size()));
  }
  return StatusOf(kind, response.results(0));
}

}  // namespace gyre
