#include "base/limits.h"

#include <fmt/core.h>

#include "base/text.h"

namespace gyre {
namespace {

absl::Status CheckSize(std::string_view what, size_t bytes, size_t limit, std::string_view remedy) {
  if (bytes <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format("the {} has {} bytes, past the limit of {}; {}",
                                                what, bytes, FormatBytes(limit), remedy));
}

}  // namespace

absl::Status CheckKeySize(size_t bytes) {
  return CheckSize("key", bytes, kMaxKeyBytes, "use a shorter key, such as its hash");
}

absl::Status CheckValueSize(size_t bytes) {
  return CheckSize("value", bytes, kMaxValueBytes, "split it over several keys");
}

absl::Status CheckRequestSize(size_t bytes, size_t keys) {
  if (keys > kMaxRequestKeys) {
    return absl::InvalidArgumentError(fmt::format(
        "the request has {} keys, past the limit of {}; send several", keys, kMaxRequestKeys));
  }
  return CheckSize("request", bytes, kMaxRequestBytes, "send several smaller ones");
}

}  // namespace gyre
