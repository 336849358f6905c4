// What can be said of an operation without running it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "gyre/v1/kv.pb.h"

namespace gyre {

bool OnlyReads(v1::Operation::KindCase kind);  // False for a batch, which may write.
bool IsWrite(const v1::Operation& operation);
bool IsWrite(const v1::Request& request);

// Whether all of its operations are reads that any replica may answer.
bool IsStale(const v1::Request& request);
bool IsPoll(const v1::Request& request);

// Its first key. Empty if it has none.
std::string_view KeyOf(const v1::Operation& operation);
void ForEachKey(const v1::Operation& operation, absl::FunctionRef<void(std::string_view)> visit);

// Set for an operation that names a range instead of keys.
std::optional<uint32_t> NamedRange(const v1::Operation& operation);

// InvalidArgument if it is malformed, or a key, a value or the whole is past its limit. The message
// is a bare reason, fit for Response.reason or for NotApplied.
absl::Status Validate(const v1::Operation& operation);
absl::Status Validate(const v1::Request& request);

}  // namespace gyre
