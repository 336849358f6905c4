#include "storage/receipts.h"

#include <algorithm>

#include "base/check.h"

namespace gyre::storage {
namespace {

// The index of the first receipt with this number or a higher one.
int LowerBound(const google::protobuf::RepeatedPtrField<v1::Receipt>& receipts, uint64_t number) {
  const auto below = [number](const v1::Receipt& receipt) { return receipt.number() < number; };
  return std::partition_point(receipts.begin(), receipts.end(), below) - receipts.begin();
}

}  // namespace

Receipts::Receipts(const v1::Receipts& encoded) : forgotten_(encoded.forgotten()) {
  for (const v1::Receipt& receipt : encoded.receipts()) Keep(receipt, /*drop_below=*/0);
}

v1::Receipts Receipts::Encode() const {
  v1::Receipts encoded;
  for (const Client& client : clients_) encoded.mutable_receipts()->MergeFrom(client.receipts);
  encoded.set_forgotten(forgotten_);
  return encoded;
}

void Receipts::Apply(const v1::Entry& entry) {
  if (entry.evicted() != 0) Evict(entry.evicted());
  if (entry.has_receipt()) Keep(entry.receipt(), entry.receipt().lowest_awaited());
}

const v1::Receipt* Receipts::Find(uint64_t client, uint64_t number) const {
  const Client* found = FindClient(client);
  if (found == nullptr) return nullptr;
  const int index = LowerBound(found->receipts, number);
  if (index == found->receipts.size() || found->receipts[index].number() != number) return nullptr;
  return &found->receipts[index];
}

uint64_t Receipts::LowestAwaited(uint64_t client) const {
  const Client* found = FindClient(client);
  return found == nullptr ? 0 : std::max<uint64_t>(found->lowest_awaited, 1);
}

uint64_t Receipts::LeastRecentClient() const {
  GYRE_CHECK(!clients_.empty());
  return std::ranges::min_element(clients_, {}, &Client::latest_seq)->id;
}

const Receipts::Client* Receipts::FindClient(uint64_t id) const {
  const auto found = std::ranges::lower_bound(clients_, id, {}, &Client::id);
  return found != clients_.end() && found->id == id ? &*found : nullptr;
}

void Receipts::Evict(uint64_t id) {
  const Client* client = FindClient(id);
  if (client == nullptr) return;
  forgotten_ = std::max(forgotten_, client->latest_seq);
  clients_.erase(clients_.begin() + (client - clients_.data()));
}

void Receipts::Keep(const v1::Receipt& receipt, uint64_t drop_below) {
  auto client = std::ranges::lower_bound(clients_, receipt.client(), {}, &Client::id);
  if (client == clients_.end() || client->id != receipt.client()) {
    client = clients_.insert(client, Client{.id = receipt.client()});
  }
  auto& kept = client->receipts;

  const int dropped = LowerBound(kept, drop_below);
  if (dropped > 0) {
    // RemoveLast keeps the object for the next Add, so a steady client costs no allocation.
    kept.DeleteSubrange(0, dropped - 1);
    std::rotate(kept.pointer_begin(), kept.pointer_begin() + 1, kept.pointer_end());
    kept.RemoveLast();
  }

  const int index = LowerBound(kept, receipt.number());
  const bool replaces = index < kept.size() && kept[index].number() == receipt.number();
  if (!replaces) {
    kept.Add();
    std::rotate(kept.pointer_begin() + index, kept.pointer_end() - 1, kept.pointer_end());
  }
  kept[index] = receipt;

  // The summaries depend only on what is kept, so that they survive encoding.
  const auto summarize = [&client](const v1::Receipt& each) {
    client->lowest_awaited = std::max(client->lowest_awaited, each.lowest_awaited());
    client->latest_seq = std::max(client->latest_seq, each.seq());
  };
  if (dropped == 0 && !replaces) return summarize(receipt);
  client->lowest_awaited = client->latest_seq = 0;
  for (const v1::Receipt& each : kept) summarize(each);
}

}  // namespace gyre::storage
