#pragma once

#include <cstddef>
#include <string>

#include <absl/status/status.h>
#include <gyre/client.h>

namespace gyre::harness {

// Many keys whose values are incompressible and follow from the fields, so that none is remembered.
struct Dataset {
  std::string prefix = "data:";
  int keys = 2000;
  size_t value_bytes = 100;
  int version = 0;  // Another version has other values under the same keys.

  std::string Key(int index) const;
  std::string Value(int index) const;

  // Each covers every key, many at a time, and returns the first failure.
  absl::Status Write(Client& client) const;
  absl::Status Delete(Client& client) const;
  absl::Status CheckPresent(Client& client) const;
  absl::Status CheckAbsent(Client& client) const;
};

}  // namespace gyre::harness
