#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/types.h"

namespace gyre {

// Steps that Client::Apply takes in order, at one instant: all of them, or none. Their keys must
// lie in one range, as keys that share a {tag} do.
//
//   gyre::Batch batch;
//   batch.RequireRevision("{ada}:cart", cart.revision)
//       .Delete("{ada}:cart")
//       .Put("{ada}:order:7", cart.value, {.if_absent = true});
//
// Each step is as the Client's call of that name, and sees the steps before it. A malformed one
// makes Apply fail. Timeouts in the options are ignored.
class Batch {
 public:
  // What came of one step.
  struct Result {
    bool found = true;      // False if a Get, Delete, DeleteFields or Expire met no key.
    Revision revision = 0;  // As the step left the key. 0 if it is absent.
    std::string value;      // Of a Get.
    int64_t number = 0;     // An increment's sum, or how many fields were new or were deleted.
  };

  Batch();
  Batch(Batch&& other) noexcept;
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  // These are tested before the first step, wherever they stand, and have no Result.
  Batch& RequireAbsent(std::string_view key);
  Batch& RequirePresent(std::string_view key);
  Batch& RequireRevision(std::string_view key, Revision revision);
  Batch& RequireValue(std::string_view key, std::string_view value);

  Batch& Get(std::string_view key);
  Batch& Put(std::string_view key, std::string_view value, const WriteOptions& options = {});
  Batch& Delete(std::string_view key, const WriteOptions& options = {});
  Batch& Increment(std::string_view key, int64_t amount = 1, const WriteOptions& options = {});
  Batch& Expire(std::string_view key, std::chrono::milliseconds ttl);
  Batch& PutFields(std::string_view key, Fields fields, const WriteOptions& options = {});
  Batch& DeleteFields(std::string_view key, const std::vector<std::string>& names);
  Batch& IncrementField(std::string_view key, std::string_view name, int64_t amount = 1,
                        const WriteOptions& options = {});

 private:
  friend class Client;
  struct Steps;

  std::unique_ptr<Steps> steps_;
};

}  // namespace gyre
