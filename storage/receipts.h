#pragma once

#include <cstdint>
#include <string>

#include <absl/container/inlined_vector.h>

#include "gyre/v1/range.pb.h"
#include "storage/position.h"

namespace gyre::storage {

// The results that a range keeps so that a retry is answered instead of applied again. They are
// part of its replicated state: the same entries leave the same receipts on every replica.
class Receipts {
 public:
  struct Receipt {
    uint64_t number = 0;
    uint64_t lowest_awaited = 0;
    Seq seq = 0;
    std::string results;
  };

  Receipts() = default;
  explicit Receipts(const v1::Receipts& encoded);

  // Equal receipts encode to equal bytes.
  v1::Receipts Encode() const;

  // Evicts the entry's `evicted` client, raising `forgotten` to that client's latest seq. Then
  // keeps the entry's receipt, and drops its client's receipts below `lowest_awaited`.
  void Apply(const v1::Entry& entry);

  // Null if there is none. Valid until the next Apply.
  const Receipt* Find(uint64_t client, uint64_t number) const;

  // The highest `lowest_awaited` that the client has sent. 0 if and only if it has no receipts.
  uint64_t LowestAwaited(uint64_t client) const;

  size_t client_count() const { return clients_.size(); }
  size_t bytes() const { return bytes_; }  // About what they take.
  // Both need at least one.
  uint64_t LeastRecentClient() const;
  uint64_t LargestClient() const;
  Seq forgotten() const { return forgotten_; }

 private:
  // Every write passes through here, so the usual few lie inside the range's state.
  struct Client {
    uint64_t id = 0;
    absl::InlinedVector<Receipt, 2> receipts;  // By number. Never empty.
    // The highest among the receipts.
    uint64_t lowest_awaited = 0;
    Seq latest_seq = 0;
  };

  const Client* FindClient(uint64_t id) const;
  void Evict(uint64_t id);
  void Keep(const v1::Receipt& receipt, uint64_t drop_below);

  absl::InlinedVector<Client, 1> clients_;  // By id.
  Seq forgotten_ = 0;
  size_t bytes_ = 0;
};

}  // namespace gyre::storage
