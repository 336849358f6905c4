#include "base/check.h"

#include <cstdio>
#include <cstdlib>

#include <fmt/core.h>

namespace gyre::internal {

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: this is a bug in Gyre: expected {}\n", file, line, condition);
  std::abort();
}

}  // namespace gyre::internal
