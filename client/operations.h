// Between the SDK's types and those of operation.proto.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "gyre/types.h"
#include "gyre/v1/operation.pb.h"

namespace gyre::sdk {

// InvalidArgument, with a bare reason, if its options contradict each other.
using Operation = absl::StatusOr<v1::Operation>;

v1::Operation GetOperation(std::string_view key, const ReadOptions& options);
v1::Operation InspectOperation(std::string_view key, const ReadOptions& options);
v1::Operation GetFieldsOperation(std::string_view key, const std::vector<std::string>& names,
                                 const ReadOptions& options);

Operation PutOperation(std::string_view key, std::string_view value, const WriteOptions& options);
Operation PutOperation(Item item);
Operation DeleteOperation(std::string_view key, const WriteOptions& options);
Operation IncrementOperation(std::string_view key, std::optional<std::string_view> field,
                             int64_t amount, const WriteOptions& options);
v1::Operation AppendOperation(std::string_view key, std::string_view value);
// To the options' ttl or expires_at, or else to never.
Operation ExpireOperation(std::string_view key, const WriteOptions& options);
Operation CopyOperation(std::string_view key, std::string_view to, bool move,
                        const WriteOptions& options);
Operation PutFieldsOperation(std::string_view key, Fields fields, const WriteOptions& options);
v1::Operation DeleteFieldsOperation(std::string_view key, const std::vector<std::string>& names);

// These move from their argument.
Entry EntryIn(v1::Result& result);
Hash HashIn(v1::Result& result);
KeyInfo InfoIn(v1::Result& result);
Revision RevisionIn(v1::Result& result);
bool ExistedIn(v1::Result& result);
Counter CounterIn(v1::Result& result);
uint64_t CountIn(v1::Result& result);
Item ItemIn(v1::Item& item);

}  // namespace gyre::sdk
