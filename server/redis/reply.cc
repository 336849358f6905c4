#include "server/redis/reply.h"

#include <algorithm>
#include <string>

#include <fmt/format.h>

namespace gyre::redis {
namespace {

constexpr std::string_view kEndOfLine = "\r\n";
constexpr size_t kMostFramingBytes = 32;

}  // namespace

void Reply::Simple(std::string_view text) { Line('+', text); }

void Reply::Error(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return c == '\r' || c == '\n'; }, ' ');
  Line('-', line);
}

void Reply::Integer(int64_t number) {
  const fmt::format_int digits(number);
  Line(':', {digits.data(), digits.size()});
}

void Reply::Bulk(std::string_view bytes) {
  output_.Reserve(bytes.size() + kMostFramingBytes);
  const fmt::format_int digits(bytes.size());
  Line('$', {digits.data(), digits.size()});
  output_.Append(bytes);
  output_.Append(kEndOfLine);
}

void Reply::Null() { Line('$', "-1"); }

void Reply::Line(char type, std::string_view text) {
  output_.Append({&type, 1});
  output_.Append(text);
  output_.Append(kEndOfLine);
}

}  // namespace gyre::redis
