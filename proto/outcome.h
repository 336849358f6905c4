#pragma once

#include <string_view>

#include <absl/status/status.h>

#include "gyre/v1/kv.pb.h"

// What became of a request, in the status codes that kv.proto documents. Abseil and gRPC number
// their codes alike.
namespace gyre {

// Aborted: "not applied: REASON". Sending the request again is safe.
absl::Status NotApplied(std::string_view reason);
// The refusal, which must not be OK, with "not applied: " before its message.
absl::Status NotApplied(const absl::Status& refusal);
// Unknown: "outcome unknown: REASON".
absl::Status OutcomeUnknown(std::string_view reason);

// OK if the response is DONE. It must speak for its request as a whole, not for one attempt.
absl::Status StatusOf(const v1::Response& response);

// OK if the operation did what it was asked. An absent key is NotFound, except to a delete.
absl::Status StatusOf(v1::Operation::KindCase kind, const v1::Result& result);

// Both of the above, for a request of one operation. If OK, the response has exactly one result.
// A read that fails is never "outcome unknown", since it changes nothing.
absl::Status StatusOf(v1::Operation::KindCase kind, const v1::Response& response);

}  // namespace gyre
