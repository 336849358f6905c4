#include "storage/value.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace gyre::storage {
namespace {

using google::protobuf::internal::WireFormatLite;

// The tags and numbers of a value.
constexpr size_t kMostFramingBytes = 32;

}  // namespace

std::optional<Value> DecodeValue(std::string_view stored) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(stored.data()),
                                            static_cast<int>(stored.size()));
  Value value;
  while (const uint32_t tag = in.ReadTag()) {
    uint64_t number = 0;  // For the data, its length.
    if (!in.ReadVarint64(&number)) return std::nullopt;
    switch (WireFormatLite::GetTagFieldNumber(tag)) {
      case v1::Value::kRevisionFieldNumber:
        value.revision = number;
        break;
      case v1::Value::kDataFieldNumber:
        value.data = stored.substr(in.CurrentPosition(), number);
        if (value.data.size() != number || !in.Skip(static_cast<int>(number))) return std::nullopt;
        break;
      case v1::Value::kDeadlineFieldNumber:
        value.deadline = static_cast<UnixMs>(number);
        break;
      case v1::Value::kTypeFieldNumber:
        if (number > v1::Type_MAX) return std::nullopt;
        value.type = static_cast<v1::Type>(number);
        break;
      default:
        return std::nullopt;
    }
  }
  return value;
}

std::string EncodeValue(const Value& value) {
  std::string stored(value.data.size() + kMostFramingBytes, '\0');
  auto* const begin = reinterpret_cast<uint8_t*>(stored.data());
  uint8_t* out =
      WireFormatLite::WriteUInt64ToArray(v1::Value::kRevisionFieldNumber, value.revision, begin);
  if (value.deadline != 0) {
    out = WireFormatLite::WriteInt64ToArray(v1::Value::kDeadlineFieldNumber, value.deadline, out);
  }
  if (value.type != v1::STRING) {
    out = WireFormatLite::WriteEnumToArray(v1::Value::kTypeFieldNumber, value.type, out);
  }
  out = WireFormatLite::WriteTagToArray(v1::Value::kDataFieldNumber,
                                        WireFormatLite::WIRETYPE_LENGTH_DELIMITED, out);
  out = WireFormatLite::WriteUInt64NoTagToArray(value.data.size(), out);
  out += value.data.copy(reinterpret_cast<char*>(out), value.data.size());
  stored.resize(out - begin);
  return stored;
}

}  // namespace gyre::storage
