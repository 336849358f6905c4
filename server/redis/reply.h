#pragma once

#include <cstdint>
#include <string_view>

#include "server/runtime/byte_queue.h"

namespace gyre::redis {

// Writes replies in RESP2.
class Reply {
 public:
  explicit Reply(runtime::ByteQueue& output) : output_(output) {}

  void Simple(std::string_view text);
  // The text starts with a code, such as ERR. A line break in it becomes a space.
  void Error(std::string_view text);
  void Integer(int64_t number);
  void Bulk(std::string_view bytes);
  void Null();

 private:
  void Line(char type, std::string_view text);

  runtime::ByteQueue& output_;
};

}  // namespace gyre::redis
