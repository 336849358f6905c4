#include "server/rpc/prefix_streams.h"

#include <utility>

#include "proto/outcome.h"
#include "server/rpc/channel.h"

namespace gyre::rpc {
namespace {

constexpr Duration kBookmarkInterval = 1s;

}  // namespace

// The callbacks in this file may hold `this`, since the stream owns what calls them.

void ScanStream::Produce() {
  if (scanner_ == nullptr) scanner_ = std::make_shared<keyspace::Scanner>(gateway_, request_, 0ms);
  scanner_->Next([this](absl::StatusOr<keyspace::Items> page) {
    if (ending()) return;
    if (!page.ok() || page->empty()) return End(ToGrpc(page.status()));
    v1::ScanResponse response;
    response.mutable_items()->Swap(&*page);
    wire_.Write(response, BeginWrite());
  });
}

void WatchStream::Produce() {
  if (request_.keys_case() == v1::WatchRequest::KEYS_NOT_SET) {
    return End(ToGrpc(NotApplied(absl::InvalidArgumentError("a watch needs a key or a prefix"))));
  }
  if (watcher_ == nullptr) {
    constexpr size_t kWaitingBytes = 1 * kMiB;  // A node may carry hundreds of watches.
    auto started =
        keyspace::Watcher::Start(gateway_, request_, [this] { Advance(); }, kWaitingBytes);
    if (!started.ok()) return End(ToGrpc(started.status()));
    watcher_ = *std::move(started);
  }
  if (const absl::Status status = watcher_->status(); !status.ok()) return End(ToGrpc(status));
  if (!watcher_->in_place()) {
    // Until it has written, the stream cannot tell whether anyone still waits for it.
    if (!watcher_->trouble().ok()) End(ToGrpc(watcher_->trouble()));
    return;
  }

  v1::WatchResponse response;
  if (std::exchange(announced_, true)) *response.mutable_changes() = watcher_->Take();
  if (std::exchange(bookmark_due_, false)) {
    response.set_bookmark(watcher_->Bookmark());
  } else if (response.changes().empty()) {
    return;
  }
  wire_.Write(response, BeginWrite());
}

void WatchStream::OnTick(Instant now) {
  if (now >= next_bookmark_) {
    bookmark_due_ |= next_bookmark_ != Instant();
    next_bookmark_ = now + kBookmarkInterval;
  }
  watcher_->Tick();
  Advance();
}

}  // namespace gyre::rpc
