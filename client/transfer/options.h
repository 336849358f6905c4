#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace gyre::transfer {

enum class Format { kCsv, kTsv, kJsonLines, kJson };

// What the user says about a file. The rest is worked out from its name and its first lines.
struct FileOptions {
  std::optional<Format> format;
  std::optional<std::string> encoding;  // As iconv names it.

  // A name, or in a table a number from 1.
  std::optional<std::string> key_column;
  std::optional<std::string> value_column;

  // Of a table.
  std::optional<char> separator;
  std::optional<bool> header;
  std::optional<uint64_t> skip_lines;  // If set, the table begins right after them.
  bool quotes = true;                  // Without, a quote is a character like any other.

  // Puts a question of yes or no to the user. Null if there is nobody to ask.
  std::function<bool(std::string_view)> ask;
};

}  // namespace gyre::transfer
