#pragma once

#include <cstdint>

#include "gyre/v1/range.pb.h"
#include "storage/position.h"

namespace gyre::storage {

// The results that a range keeps so that a retry is answered instead of applied again. They are
// part of its replicated state: the same entries leave the same receipts on every replica.
class Receipts {
 public:
  Receipts() = default;
  explicit Receipts(const v1::Receipts& encoded);

  // Equal receipts encode to equal bytes.
  v1::Receipts Encode() const;

  // Evicts the entry's `evicted` client, raising `forgotten` to that client's latest seq. Then
  // keeps the entry's receipt, and drops its client's receipts below `lowest_awaited`.
  void Apply(const v1::Entry& entry);

  // Null if there is none. Valid until the next Apply.
  const v1::Receipt* Find(uint64_t client, uint64_t number) const;

  // The highest `lowest_awaited` that the client has sent. 0 if and only if it has no receipts.
  uint64_t LowestAwaited(uint64_t client) const;

  size_t client_count() const;
  uint64_t LeastRecentClient() const;  // Needs at least one.
  Seq forgotten() const;
};

}  // namespace gyre::storage
