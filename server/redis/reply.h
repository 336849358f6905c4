#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <absl/status/status.h>

#include "base/text.h"
#include "server/runtime/byte_queue.h"

namespace gyre::redis {

enum class Protocol { kResp2 = 2, kResp3 = 3 };

// Writes replies. What RESP2 has no type for takes the form that Redis gives it there.
class Reply {
 public:
  // It follows `protocol` as that changes.
  Reply(runtime::ByteQueue& output, const Protocol& protocol)
      : output_(&output), protocol_(&protocol) {}

  Protocol protocol() const { return *protocol_; }
  size_t buffered_bytes() const { return output_->size(); }

  void Ok() const { Simple("OK"); }
  void Simple(std::string_view text) const { Line('+', text); }
  // The text starts with a code, such as ERR. A line break in it becomes a space.
  void Error(std::string_view text) const;
  void Error(const absl::Status& error) const { Error(MessageOf(error)); }
  void Integer(int64_t number) const { Number(':', number); }
  void Bulk(std::string_view bytes) const;
  void Text(std::string_view lines) const;  // For people: redis-cli prints it as it is.
  void Null() const { resp3() ? Line('_', "") : Number('$', -1); }
  void NullArray() const { resp3() ? Line('_', "") : Number('*', -1); }

  // Each is followed by that many replies, or pairs of them.
  void Array(size_t size) const { Number('*', size); }
  void Set(size_t size) const { Number(resp3() ? '~' : '*', size); }
  void Map(size_t pairs) const { resp3() ? Number('%', pairs) : Array(2 * pairs); }

  // A pair of a map.
  void Entry(std::string_view name, std::string_view value) const;
  void Entry(std::string_view name, int64_t value) const;

  // Replies that were written elsewhere.
  void Append(const runtime::ByteQueue& replies) const { output_->Append(replies.view()); }

 private:
  bool resp3() const { return *protocol_ == Protocol::kResp3; }
  void Line(char type, std::string_view text) const;
  void Number(char type, int64_t number) const;

  runtime::ByteQueue* output_;
  const Protocol* protocol_;
};

}  // namespace gyre::redis
