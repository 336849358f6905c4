#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "gyre/types.h"

namespace gyre::cli {

// Lines of users' bytes, with tabs between them, for standard output. A tab or a line break inside
// them is written as \xNN, so that it cannot pass for ours. On a terminal they are Escaped too.
class Rows {
 public:
  void Add(std::initializer_list<std::string_view> cells);
  // Followed by the item's value, or by the name and the value of each field.
  void Add(std::initializer_list<std::string_view> cells, const Item& item);

  void Print() const;

 private:
  void AddCell(std::string_view bytes);

  std::string text_;
};

}  // namespace gyre::cli
