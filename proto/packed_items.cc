#include "proto/packed_items.h"

#include <google/protobuf/io/coded_stream.h>

namespace gyre {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

void PackItem(const v1::Item& item, std::string& packed) {
  const size_t length = item.ByteSizeLong();
  const size_t offset = packed.size();
  packed.resize(offset + CodedOutputStream::VarintSize64(length) + length);
  auto* const out = reinterpret_cast<uint8_t*>(packed.data() + offset);
  item.SerializeWithCachedSizesToArray(CodedOutputStream::WriteVarint64ToArray(length, out));
}

bool UnpackItem(std::string_view& packed, v1::Item& item) {
  CodedInputStream in(reinterpret_cast<const uint8_t*>(packed.data()),
                      static_cast<int>(packed.size()));
  uint32_t length = 0;
  if (!in.ReadVarint32(&length)) return false;
  const std::string_view bytes = packed.substr(in.CurrentPosition(), length);
  packed.remove_prefix(in.CurrentPosition() + bytes.size());
  return bytes.size() == length && item.ParseFromArray(bytes.data(), static_cast<int>(length));
}

}  // namespace gyre
