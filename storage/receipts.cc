#include "storage/receipts.h"

#include <algorithm>
#include <span>

#include "base/check.h"

namespace gyre::storage {
namespace {

size_t BytesOf(std::span<const Receipts::Receipt> receipts) {
  size_t bytes = 0;
  for (const Receipts::Receipt& receipt : receipts)
    bytes += sizeof(receipt) + receipt.results.size();
  return bytes;
}

}  // namespace

Receipts::Receipts(const v1::Receipts& encoded) : forgotten_(encoded.forgotten()) {
  for (const v1::Receipt& receipt : encoded.receipts()) Keep(receipt, /*drop_below=*/0);
}

v1::Receipts Receipts::Encode() const {
  v1::Receipts encoded;
  for (const Client& client : clients_) {
    for (const Receipt& kept : client.receipts) {
      v1::Receipt& receipt = *encoded.add_receipts();
      receipt.set_client(client.id);
      receipt.set_number(kept.number);
      receipt.set_lowest_awaited(kept.lowest_awaited);
      receipt.set_seq(kept.seq);
      receipt.set_results(kept.results);
    }
  }
  encoded.set_forgotten(forgotten_);
  return encoded;
}

void Receipts::Apply(const v1::Entry& entry) {
  if (entry.evicted() != 0) Evict(entry.evicted());
  if (entry.has_receipt()) Keep(entry.receipt(), entry.receipt().lowest_awaited());
}

const Receipts::Receipt* Receipts::Find(uint64_t client, uint64_t number) const {
  const Client* found = FindClient(client);
  if (found == nullptr) return nullptr;
  const auto kept = std::ranges::lower_bound(found->receipts, number, {}, &Receipt::number);
  return kept != found->receipts.end() && kept->number == number ? &*kept : nullptr;
}

uint64_t Receipts::LowestAwaited(uint64_t client) const {
  const Client* found = FindClient(client);
  return found == nullptr ? 0 : std::max<uint64_t>(found->lowest_awaited, 1);
}

uint64_t Receipts::LeastRecentClient() const {
  GYRE_CHECK(!clients_.empty());
  return std::ranges::min_element(clients_, {}, &Client::latest_seq)->id;
}

uint64_t Receipts::LargestClient() const {
  GYRE_CHECK(!clients_.empty());
  const auto bytes = [](const Client& client) { return BytesOf(client.receipts); };
  return std::ranges::max_element(clients_, {}, bytes)->id;
}

const Receipts::Client* Receipts::FindClient(uint64_t id) const {
  const auto found = std::ranges::lower_bound(clients_, id, {}, &Client::id);
  return found != clients_.end() && found->id == id ? &*found : nullptr;
}

void Receipts::Evict(uint64_t id) {
  const Client* client = FindClient(id);
  if (client == nullptr) return;
  forgotten_ = std::max(forgotten_, client->latest_seq);
  bytes_ -= BytesOf(client->receipts);
  clients_.erase(clients_.begin() + (client - clients_.data()));
}

void Receipts::Keep(const v1::Receipt& receipt, uint64_t drop_below) {
  auto client = std::ranges::lower_bound(clients_, receipt.client(), {}, &Client::id);
  if (client == clients_.end() || client->id != receipt.client()) {
    client = clients_.insert(client, Client{.id = receipt.client()});
  }
  auto& kept = client->receipts;

  const size_t count_before = kept.size();
  const auto awaited = std::ranges::lower_bound(kept, drop_below, {}, &Receipt::number);
  bytes_ -= BytesOf({kept.begin(), awaited});
  kept.erase(kept.begin(), awaited);

  auto place = std::ranges::lower_bound(kept, receipt.number(), {}, &Receipt::number);
  if (place == kept.end() || place->number != receipt.number()) {
    place = kept.emplace(place);
    bytes_ += sizeof(Receipt);
  }
  bytes_ += receipt.results().size() - place->results.size();
  place->number = receipt.number();
  place->lowest_awaited = receipt.lowest_awaited();
  place->seq = receipt.seq();
  place->results = receipt.results();

  // The summaries depend only on what is kept, so that they survive encoding.
  const auto summarize = [&client](const Receipt& each) {
    client->lowest_awaited = std::max(client->lowest_awaited, each.lowest_awaited);
    client->latest_seq = std::max(client->latest_seq, each.seq);
  };
  if (kept.size() > count_before) return summarize(*place);
  client->lowest_awaited = client->latest_seq = 0;
  for (const Receipt& each : kept) summarize(each);
}

}  // namespace gyre::storage
