#include "client/cli/rows.h"

#include <algorithm>

#include "client/cli/terminal.h"

namespace gyre::cli {

void Rows::Add(std::initializer_list<std::string_view> cells) {
  for (const std::string_view cell : cells) AddCell(cell);
  text_.back() = '\n';
}

void Rows::Add(std::initializer_list<std::string_view> cells, const Item& item) {
  for (const std::string_view cell : cells) AddCell(cell);
  if (item.fields.empty()) AddCell(item.value);
  for (const auto& [name, value] : item.fields) {
    AddCell(name);
    AddCell(value);
  }
  text_.back() = '\n';
}

void Rows::AddCell(std::string_view bytes) {
  for (;;) {
    const auto stop = std::ranges::find_if(bytes, [](char c) { return c == '\t' || c == '\n'; });
    text_.append(bytes.begin(), stop);
    if (stop == bytes.end()) break;
    text_ += *stop == '\t' ? "\\x09" : "\\x0a";
    bytes = {stop + 1, bytes.end()};
  }
  text_ += '\t';
}

void Rows::Print() const { Write(stdout, IsTerminal(stdout) ? Escaped(text_) : text_); }

}  // namespace gyre::cli
