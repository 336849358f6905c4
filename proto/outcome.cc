#include "proto/outcome.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "base/text.h"
#include "proto/operation.h"

namespace gyre {
namespace {

absl::Status Refusal(const v1::Result& result) {
  switch (result.code()) {
    case v1::Result::CONDITION_FAILED:
      return absl::FailedPreconditionError(
          result.revision() == 0
              ? "the condition does not hold, as the key is absent"
              : fmt::format("the condition does not hold, as the key is at revision {}",
                            result.revision()));
    case v1::Result::NOT_AN_INTEGER:
      return absl::FailedPreconditionError("the value is not a 64-bit integer in decimal");
    case v1::Result::NOT_A_FLOAT:
      return absl::FailedPreconditionError("the value or the amount is not a number in decimal");
    case v1::Result::WRONG_TYPE:
      return absl::FailedPreconditionError(
          "the key holds a hash where a string is needed, or the other way round");
    case v1::Result::WOULD_OVERFLOW:
      return absl::OutOfRangeError("the sum would be too large to keep");
    case v1::Result::TOO_LARGE:
      return absl::OutOfRangeError(fmt::format(
          "a value would pass the limit of {}, or one call would write and return over {} or go "
          "through over 1 GiB; use several",
          FormatBytes(kMaxValueBytes), FormatBytes(kMaxRequestBytes)));
    default:
      return absl::NotFoundError("there is no such key");
  }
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
    case v1::Result::NOT_APPLIED:
      return NotApplied(result.value());
    case v1::Result::UNKNOWN:
      return OutcomeUnknown(result.value());
    case v1::Result::TOO_FAR_BEHIND:
      return absl::OutOfRangeError(
          "the watch is too far behind to tell what changed; watch anew, then scan");
    case v1::Result::ABSENT:
      if (kind == v1::Operation::kRemove || kind == v1::Operation::kRemoveFields) {
        return absl::OkStatus();
      }
      if (kind != v1::Operation::kBatch) return absl::NotFoundError("no such key");
      break;
    default:
      if (v1::Result::Code_IsValid(result.code())) break;
      return OutcomeUnknown(fmt::format("result code {} is from a later version; upgrade",
                                        static_cast<int>(result.code())));
  }
  const absl::Status refusal = Refusal(result);
  if (kind != v1::Operation::kBatch) return NotApplied(refusal);
  return NotApplied({refusal.code(), fmt::format("at step {} of the batch, {}", result.number() + 1,
                                                 MessageOf(refusal))});
}

absl::Status StatusOf(v1::Operation::KindCase kind, const v1::Response& response) {
  absl::Status status = StatusOf(response);
  if (absl::IsUnknown(status) && OnlyReads(kind)) return NotApplied(response.reason());
  if (!status.ok()) return status;
  if (response.results_size() != 1) {
    return OutcomeUnknown(fmt::format("one operation got {} results", response.results_size()));
  }
  return StatusOf(kind, response.results(0));
}

}  // namespace gyre
