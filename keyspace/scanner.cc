#include "keyspace/scanner.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "proto/outcome.h"
#include "proto/packed_items.h"

namespace gyre::keyspace {
namespace {

// For one page from each range. More spares the ranges seeks.
constexpr size_t kReadAheadBytes = 24 * kMiB;
// The ranges run low at about the same time, so more also holds up other clients for longer.
constexpr size_t kReadAheadKeys = size_t{1} << 18;
constexpr size_t kMaxShareBytes = 1 * kMiB;

// The first page waits for every range, so they are first asked for this little, all together. In
// 1,024 ranges, it takes some 400 keys to use up the 4 that one of them gave.
constexpr size_t kFirstRoundKeys = 4096;
constexpr size_t kFirstRoundBytes = 4 * kMiB;
constexpr size_t kGrowth = 4;

constexpr size_t kPageKeys = 2048;
constexpr size_t kPageBytes = 3 * kMiB;  // gRPC clients take 4 MiB unless they are told otherwise.

}  // namespace

Scanner::Scanner(Gateway& gateway, v1::ScanRequest request, std::chrono::milliseconds timeout)
    : gateway_(gateway), request_(std::move(request)), timeout_(timeout) {}

void Scanner::Next(Reply reply) {
  GYRE_CHECK(reply_ == nullptr);
  ++calls_;
  if (streams_.empty()) {
    if (const absl::Status status = Open(); !status.ok()) return reply(status);
  }
  reply_ = std::move(reply);
  for (Stream* stream : std::exchange(failed_, {})) Ask(*stream);
  Advance();
}

absl::Status Scanner::Open() {
  const absl::StatusOr<std::vector<RangeId>> ranges = FindRanges(gateway_, request_.prefix());
  if (!ranges.ok()) return ranges.status();
  if (const absl::Status size = CheckKeySize(request_.after().size()); !size.ok()) {
    return NotApplied(size);
  }
  const std::string from =
      std::max(request_.prefix(), request_.has_after() ? request_.after() + '\0' : "");
  live_ = ranges->size();
  streams_ = std::vector<Stream>(live_);
  for (size_t index = 0; index < live_; ++index) {
    streams_[index].range = (*ranges)[index];
    streams_[index].from = from;
    Ask(streams_[index]);
  }
  return absl::OkStatus();
}

void Scanner::Advance() {
  if (reply_ == nullptr || fetching_ > 0) return;
  std::erase(page_, nullptr);
  if (!fetch_status_.ok()) return Finish(std::exchange(fetch_status_, {}));
  if (page_.empty()) Merge();
  if (page_.empty() && live_ > 0 && keys_wanted() > 0) {
    if (!failed_.empty()) Finish(failure_);
    return;
  }

  for (ItemPtr& item : page_) {
    if (item->omitted_bytes() > 0) FetchOmitted(item);
  }
  if (fetching_ > 0) return;

  Items items;
  items.Reserve(page_.size());
  for (ItemPtr& item : page_) items.AddAllocated(item.release());
  emitted_ += page_.size();
  page_.clear();
  Finish(std::move(items));
}

void Scanner::Merge() {
  size_t bytes = 0;
  while (live_ > 0 && heads_.size() == live_ && page_.size() < kPageKeys && keys_wanted() > 0) {
    Stream& stream = *heads_.front().stream;
    bytes += FootprintOf(*stream.head) + stream.head->omitted_bytes();
    if (bytes > kPageBytes && !page_.empty()) return;

    std::pop_heap(heads_.begin(), heads_.end());
    heads_.pop_back();
    page_.push_back(std::move(stream.head));
    --stream.items;
    Offer(stream);
  }
}

void Scanner::Finish(absl::StatusOr<Items> page) {
  std::exchange(reply_, nullptr)(std::move(page));
}

uint64_t Scanner::keys_wanted() const {
  if (request_.limit() == 0) return std::numeric_limits<uint64_t>::max();
  return request_.limit() - emitted_ - page_.size();
}

void Scanner::UnpackHead(Stream& stream) {
  std::string_view rest = std::string_view(stream.packed).substr(stream.unpacked_bytes);
  stream.head = std::make_unique<v1::Item>();
  GYRE_CHECK(UnpackItem(rest, *stream.head));
  stream.unpacked_bytes = stream.packed.size() - rest.size();
}

// Puts a stream that is out of the heap back in if it can be, and keeps it supplied.
void Scanner::Offer(Stream& stream) {
  if (stream.items > 0) {
    UnpackHead(stream);
    heads_.push_back({stream.head->key(), &stream});
    std::push_heap(heads_.begin(), heads_.end());
  } else if (!stream.from) {
    --live_;
  }
  const size_t left = stream.items;
  // Even past the limit if it is out of items, since a key in `page_` may turn out to be gone.
  const bool low = left == 0 || (left <= stream.last_page_keys / 2 && left < keys_wanted());
  if (low && stream.from && !stream.asking) Ask(stream);
}

void Scanner::Ask(Stream& stream) {
  const bool first = stream.item_bytes == 0;
  const size_t bytes =
      std::min((first ? kFirstRoundBytes : kReadAheadBytes) / live_, kMaxShareBytes);
  const size_t keys = first ? std::clamp<size_t>(kFirstRoundKeys / live_, 2, kPageKeys)
                            : std::min({kGrowth * stream.last_page_keys, bytes / stream.item_bytes,
                                        kReadAheadKeys / live_});
  v1::ListRequest list;
  list.mutable_span()->set_range(Raw(stream.range));
  list.mutable_span()->set_prefix(request_.prefix());
  list.mutable_span()->set_from(*stream.from);
  list.set_detail(request_.keys_only() ? v1::ListRequest::KEYS : v1::ListRequest::ITEMS);
  list.set_max_keys(std::max<uint64_t>(std::min<uint64_t>(keys, keys_wanted()), 1));
  list.set_max_bytes(bytes);
  list.set_packed(true);
  list.set_max_contents_bytes(bytes / 2);

  stream.asking = true;
  Submit(std::move(list),
         [weak = weak_from_this(), &stream, call = calls_](v1::Response&& response) {
           if (const auto self = weak.lock()) self->OnPage(stream, call, response);
         });
}

void Scanner::OnPage(Stream& stream, uint64_t asked_in_call, v1::Response& response) {
  stream.asking = false;
  const bool awaited = stream.items == 0;
  if (absl::Status status = StatusOf(v1::Operation::kList, response); !status.ok()) {
    if (!awaited) return;
    // What failed for an earlier call says little about now.
    if (reply_ != nullptr && asked_in_call != calls_) return Ask(stream);
    failed_.push_back(&stream);
    failure_ = std::move(status);
    return Advance();
  }

  v1::Page& page = *response.mutable_results(0)->mutable_page();
  stream.from.reset();
  if (page.has_resume_at()) stream.from = std::move(*page.mutable_resume_at());
  if (page.count() > 0) {
    stream.packed =
        stream.packed.substr(std::exchange(stream.unpacked_bytes, 0)) + page.packed_items();
    stream.items += page.count();
    stream.last_page_keys = page.count();
    stream.item_bytes = page.packed_items().size() / page.count();
  }
  if (!awaited) return;
  Offer(stream);
  Advance();
}

// As a list of one, which serves for either type.
void Scanner::FetchOmitted(ItemPtr& item) {
  v1::ListRequest list;
  list.mutable_span()->set_range(Raw(gateway_.ring()->RangeOf(item->key())));
  list.mutable_span()->set_prefix(item->key());
  list.mutable_span()->set_from(item->key());
  list.set_max_keys(1);
  list.set_max_contents_bytes(2 * item->omitted_bytes());  // If it has grown more, we ask again.

  ++fetching_;
  Submit(std::move(list), [weak = weak_from_this(), &item](v1::Response&& response) {
    if (const auto self = weak.lock()) self->OnFetched(item, response);
  });
}

void Scanner::OnFetched(ItemPtr& item, v1::Response& response) {
  --fetching_;
  const absl::Status status = StatusOf(v1::Operation::kList, response);
  fetch_status_.Update(status);
  if (status.ok()) {
    v1::Page& page = *response.mutable_results(0)->mutable_page();
    if (!page.items().empty() && page.items(0).key() == item->key()) {
      item->Swap(page.mutable_items(0));
    } else if (!page.has_resume_at() || page.resume_at() > item->key()) {
      item = nullptr;
    }
  }
  Advance();
}

void Scanner::Submit(v1::ListRequest list, Done done) {
  v1::Request request;
  request.set_timeout_ms(timeout_.count());
  *request.add_operations()->mutable_list() = std::move(list);
  gateway_.Submit(std::move(request), std::move(done));
}

}  // namespace gyre::keyspace
