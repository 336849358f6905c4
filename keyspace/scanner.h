#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "keyspace/gateway.h"
#include "keyspace/prefix.h"

namespace gyre::keyspace {

// The keys that start with a prefix, in byte order: a merge of one stream of pages from each range.
// A key that is present throughout appears once, through failovers and moves.
//
// It reads ahead by some tens of MiB, however large the values are. It must be owned by a
// shared_ptr, which may be dropped at any time: a reply that is still due then never comes.
class Scanner : public std::enable_shared_from_this<Scanner> {
 public:
  using Reply = absl::AnyInvocable<void(absl::StatusOr<Items>)>;

  // `timeout` is for each request to a range, and 0 means the default.
  Scanner(Gateway& gateway, v1::ScanRequest request, std::chrono::milliseconds timeout);

  // `reply` gets the next page, perhaps inside this call. It is empty at the end, and past 3 MiB
  // only if it is one item. After an error, another call goes on where this one was. One at a time.
  void Next(Reply reply);

 private:
  using ItemPtr = std::unique_ptr<v1::Item>;

  struct Stream {
    RangeId range{};
    // Items wait packed, since a message for each would scatter a million allocations over memory.
    ItemPtr head;  // Null if there are none.
    std::string packed;
    size_t unpacked_bytes = 0;        // At the front of `packed`.
    size_t items = 0;                 // With the head.
    std::optional<std::string> from;  // Unset once the range has given all that it has.
    bool asking = false;
    size_t last_page_keys = 0;
    size_t item_bytes = 0;  // On average, in the last page. 0 before the first.
  };

  struct Head {
    std::string_view key;
    Stream* stream;

    bool operator<(const Head& other) const { return key > other.key; }  // The least on top.
  };

  absl::Status Open();
  void Advance();
  void Merge();
  void Finish(absl::StatusOr<Items> page);
  uint64_t keys_wanted() const;

  void Ask(Stream& stream);
  void OnPage(Stream& stream, uint64_t asked_in_call, v1::Response& response);
  void Offer(Stream& stream);
  static void UnpackHead(Stream& stream);

  void FetchOmitted(ItemPtr& item);
  void OnFetched(ItemPtr& item, v1::Response& response);
  void Submit(v1::ListRequest list, Done done);

  Gateway& gateway_;
  const v1::ScanRequest request_;
  const std::chrono::milliseconds timeout_;

  std::vector<Stream> streams_;
  size_t live_ = 0;          // The streams that have items, or may get more.
  std::vector<Head> heads_;  // A heap. The least key is known only while it has all live streams.
  std::vector<Stream*> failed_;  // Out of items, and to be asked again by the next call.
  absl::Status failure_;         // Of the last of them.

  std::vector<ItemPtr>
      page_;  // Merged, and perhaps waiting for contents. Null where a key is gone.
  size_t fetching_ = 0;
  absl::Status fetch_status_;

  Reply reply_;
  uint64_t calls_ = 0;
  uint64_t emitted_ = 0;
};

}  // namespace gyre::keyspace
