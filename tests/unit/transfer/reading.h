#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/descriptor.h"
#include "client/transfer/options.h"
#include "gyre/types.h"

namespace gyre::transfer {

// A regular file that has no name.
Descriptor FileOf(std::string_view bytes);

absl::StatusOr<std::vector<Item>> ItemsOf(std::string_view bytes, const FileOptions& options = {},
                                          std::string_view name = "-");

// "[a]=[1] [b]={[x]=[1][y]=[2]}@1700", with every byte as it is.
std::string Described(const std::vector<Item>& items);

// That, or else "refused: " and the message.
std::string Read(std::string_view bytes, const FileOptions& options = {},
                 std::string_view name = "-");

inline auto Refused(int line, const std::string& words) {
  return testing::AllOf(testing::StartsWith("refused: line " + std::to_string(line) + ": "),
                        testing::HasSubstr(words));
}

}  // namespace gyre::transfer
