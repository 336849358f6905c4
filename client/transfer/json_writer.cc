#include "client/transfer/json_writer.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/escaping.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include "base/text.h"

namespace gyre::transfer {
namespace {

using Writer = rapidjson::Writer<rapidjson::StringBuffer>;

bool IsUtf8(std::string_view bytes) {
  // Most text is ASCII, and a loop without a branch finds that out many bytes at a time.
  unsigned char bits = 0;
  for (const char c : bytes) bits |= c;
  if (bits < 0x80) return true;

  rapidjson::MemoryStream stream(bytes.data(), bytes.size());
  for (unsigned code_point = 0; stream.Tell() < bytes.size();) {
    if (!rapidjson::UTF8<>::Decode(stream, &code_point)) return false;
  }
  return true;
}

void WriteString(Writer& writer, std::string_view bytes, bool base64 = false) {
  if (base64) return WriteString(writer, absl::Base64Escape(ToAbsl(bytes)));
  writer.String(bytes.data(), bytes.size());
}

void WriteMember(Writer& writer, std::string_view name, std::string_view base64_name,
                 std::string_view bytes) {
  const bool base64 = !IsUtf8(bytes);
  WriteString(writer, base64 ? base64_name : name);
  WriteString(writer, bytes, base64);
}

void WriteFields(Writer& writer, const Fields& fields) {
  const bool base64 = !std::all_of(fields.begin(), fields.end(), [](const auto& field) {
    return IsUtf8(field.first) && IsUtf8(field.second);
  });
  WriteString(writer, base64 ? "fields_base64" : "fields");
  writer.StartObject();
  for (const auto& [name, value] : fields) {
    WriteString(writer, name, base64);
    WriteString(writer, value, base64);
  }
  writer.EndObject();
}

}  // namespace

void AppendJsonLines(std::span<const Item> items, std::string& text) {
  rapidjson::StringBuffer line;
  Writer writer;
  for (const Item& item : items) {
    line.Clear();
    writer.Reset(line);
    writer.StartObject();
    WriteMember(writer, "key", "key_base64", item.key);
    if (item.fields.empty()) {
      WriteMember(writer, "value", "value_base64", item.value);
    } else {
      WriteFields(writer, item.fields);
    }
    if (item.expires_at) {
      WriteString(writer, "expires_at");
      writer.Int64(item.expires_at->time_since_epoch().count());
    }
    writer.EndObject();
    line.Put('\n');
    const size_t size = line.GetSize();
    text.append(line.GetString(), size);
  }
}

}  // namespace gyre::transfer
