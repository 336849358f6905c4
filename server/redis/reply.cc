#include "server/redis/reply.h"

#include <algorithm>
#include <string>

#include <fmt/format.h>

namespace gyre::redis {
namespace {

constexpr std::string_view kEndOfLine = "\r\n";
constexpr size_t kMostFramingBytes = 32;

}  // namespace

void Reply::Error(std::string_view text) const {
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return c == '\r' || c == '\n'; }, ' ');
  Line('-', line);
}

void Reply::Bulk(std::string_view bytes) const {
  output_->Reserve(bytes.size() + kMostFramingBytes);
  Number('$', bytes.size());
  output_->Append(bytes);
  output_->Append(kEndOfLine);
}

void Reply::Text(std::string_view lines) const {
  if (!resp3()) return Bulk(lines);
  constexpr std::string_view kFormat = "txt:";
  Number('=', kFormat.size() + lines.size());
  for (const std::string_view part : {kFormat, lines, kEndOfLine}) output_->Append(part);
}

void Reply::Entry(std::string_view name, std::string_view value) const {
  Bulk(name);
  Bulk(value);
}

void Reply::Entry(std::string_view name, int64_t value) const {
  Bulk(name);
  Integer(value);
}

void Reply::Line(char type, std::string_view text) const {
  const size_t size = 1 + text.size() + kEndOfLine.size();
  char* line = output_->Reserve(size).data();
  *line = type;
  std::ranges::copy(kEndOfLine, std::ranges::copy(text, line + 1).out);
  output_->Commit(size);
}

void Reply::Number(char type, int64_t number) const {
  const fmt::format_int digits(number);
  Line(type, {digits.data(), digits.size()});
}

}  // namespace gyre::redis
