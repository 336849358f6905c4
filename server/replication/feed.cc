#include "server/replication/feed.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "base/limits.h"
#include "server/data/draft.h"
#include "server/data/evaluate.h"

namespace gyre::replication {
namespace {

constexpr Duration kLongestWait = 30s;
// How long a watcher may take between polls and still see every change, memory allowing.
constexpr Duration kTailLife = 5s;

// A watcher may have a poll on every range, and must have room for all of their answers.
constexpr size_t kPageBytes = 128 * kKiB;
// Every page from the journal reads all the changed keys, so pages grow with those. Past the two
// limits, listing again is quicker and holds the loop for less time.
constexpr size_t kJournalPages = 8;
constexpr size_t kMostChangedKeys = 50'000;
constexpr size_t kMostChangedBytes = 256 * kMiB;

constexpr size_t kReadCost = 1 * kKiB;
constexpr size_t kRowOverhead = 128;
constexpr size_t kWaiterOverhead = 256;

// Returns about the bytes that it added.
size_t AddChange(std::string_view key, const storage::Value& value, Seq seq, v1::Page& page) {
  v1::Item& item = *page.add_items();
  data::Describe(key, value, item);
  item.set_revision(seq);
  return key.size() + value.data.size();
}

v1::Response ResponseWith(v1::Page&& page) {
  v1::Response response;
  *response.add_results()->mutable_page() = std::move(page);
  return response;
}

v1::Response TooFarBehind() {
  v1::Response response;
  response.add_results()->set_code(v1::Result::TOO_FAR_BEHIND);
  return response;
}

}  // namespace

bool Feed::Waiter::Wants(std::string_view key) const {
  return request.exact() ? key == request.prefix() : key.starts_with(request.prefix());
}

Feed::Feed(Context& context, RangeId range, AnswerLater answer_later)
    : context_(context),
      range_(range),
      state_(context.store.state(range)),
      answer_later_(std::move(answer_later)),
      polled_at_(context.now),
      tail_start_(state_.position.seq) {}

Feed::~Feed() {
  Forget([this](const WaiterPtr& waiter) {
    v1::Response response;
    response.set_outcome(v1::Response::NOT_APPLIED);
    context_.Answer(waiter->asker, std::move(response));
    return true;
  });
  while (!tail_.empty()) DropOldest();
}

bool Feed::Poll(const v1::PollRequest& request, Asker asker) {
  if (context_.poll_bytes > context_.options.queue_bytes / 2) return false;
  KeepAlive();
  const Instant until = context_.now + std::min<Duration>(request.wait_ms() * 1ms, kLongestWait);
  auto waiter = std::make_shared<Waiter>(request, asker, until);
  if (Serve(waiter) || Expire(*waiter)) return true;
  context_.poll_bytes += request.prefix().size() + kWaiterOverhead;
  waiters_.push_back(std::move(waiter));
  return true;
}

void Feed::OnEntry(const v1::Entry& entry) {
  const size_t bytes = entry.ByteSizeLong() + (entry.rows_size() + 1) * kRowOverhead;
  tail_.push_back({entry.rows(), bytes, context_.now});
  context_.tail_bytes += bytes;
  // A clear names no keys, so only the journal can say that they are unknown.
  const size_t room = context_.options.queue_bytes / 2;
  while (!tail_.empty() && (entry.clear() || context_.tail_bytes > room)) DropOldest();
}

void Feed::DropOldest() {
  context_.tail_bytes -= tail_.front().bytes;
  tail_.pop_front();
  ++tail_start_;
}

void Feed::OnCommitted() {
  Forget([this](const WaiterPtr& waiter) { return Serve(waiter); });
}

bool Feed::Review() {
  Forget([this](const WaiterPtr& waiter) { return Serve(waiter) || Expire(*waiter); });
  while (!tail_.empty() && tail_start_ < state_.committed &&
         context_.now - tail_.front().at > kTailLife) {
    DropOldest();
  }
  if (!waiters_.empty()) KeepAlive();
  return context_.now - polled_at_ <= kTailLife;
}

void Feed::Forget(absl::FunctionRef<bool(const WaiterPtr&)> done) {
  std::erase_if(waiters_, [&](const WaiterPtr& waiter) {
    if (!done(waiter)) return false;
    context_.poll_bytes -= waiter->request.prefix().size() + kWaiterOverhead;
    return true;
  });
}

bool Feed::Serve(const WaiterPtr& waiter) {
  if (waiter->searching || !context_.HasRoomToAnswer(waiter->asker)) return false;
  if (waiter->request.after() < tail_start_) {
    waiter->searching = true;
    context_.watch_searches.Add(
        {range_, waiter->request.after(),
         [asked = Waiter{waiter->request}](std::string_view key) { return asked.Wants(key); },
         kMostChangedKeys},
        waiter, [this, asking = waiter.get(), searched = state_.position.seq](auto keys) {
          asking->searching = false;
          if (!context_.HasRoomToAnswer(asking->asker)) return size_t{0};
          const size_t cost = OnSearched(*asking, searched, std::move(keys));
          Forget([asking](const WaiterPtr& each) { return each.get() == asking; });
          return cost;
        });
    return false;
  }

  v1::Page page;
  page.set_seq(waiter->request.after());
  AddTail(*waiter, page);
  waiter->request.set_after(page.seq());
  if (page.items().empty()) return false;
  Answer(*waiter, std::move(page));
  return true;
}

// An empty answer keeps the watcher's seq above the journal's floor.
bool Feed::Expire(const Waiter& waiter) {
  if (waiter.searching || context_.now < waiter.until) return false;
  v1::Page page;
  page.set_seq(waiter.request.after());
  Answer(waiter, std::move(page));
  return true;
}

void Feed::Answer(const Waiter& waiter, v1::Page&& page) {
  context_.read_bytes += page.ByteSizeLong();
  v1::Response response = ResponseWith(std::move(page));
  response.set_outcome(v1::Response::DONE);
  response.set_committed(state_.committed);
  context_.Answer(waiter.asker, std::move(response));
}

// Takes the page on from its seq, which must not be below the tail's start.
void Feed::AddTail(const Waiter& waiter, v1::Page& page) const {
  for (size_t bytes = 0; page.seq() < state_.committed && bytes < kPageBytes;) {
    const Change& change = tail_[page.seq() - tail_start_];
    page.set_seq(page.seq() + 1);
    for (const v1::Row& row : change.rows) {
      if (!waiter.Wants(row.key())) continue;
      bytes += AddChange(row.key(), data::Decoded(row.stored()), page.seq(), page);
    }
  }
}

// The others come from the tail, where their earlier states must not follow a later one.
std::vector<std::string> Feed::ChangedBeforeTail(std::vector<std::string> keys) const {
  if (keys.empty()) return keys;
  absl::flat_hash_set<std::string_view> in_tail;
  for (const Change& change : tail_) {
    for (const v1::Row& row : change.rows) in_tail.insert(row.key());
  }
  std::erase_if(keys, [&](const std::string& key) { return in_tail.contains(key); });
  return keys;
}

// The journal has given the keys that changed after the waiter's seq, up to `searched` at least.
size_t Feed::OnSearched(const Waiter& waiter, Seq searched,
                        std::optional<std::vector<std::string>> keys) {
  if (!keys) {
    answer_later_(waiter.asker, TooFarBehind());
    return 0;
  }
  keys = ChangedBeforeTail(*std::move(keys));

  // A delete leaves no revision to be paged by, so all of them go first.
  const Seq last = std::min(searched, tail_start_);
  v1::Page page;
  std::vector<std::pair<Seq, std::string_view>> present;
  size_t changed_bytes = 0;
  for (const std::string& key : *keys) {
    const storage::Value value = data::Decoded(context_.store.Read(range_, key));
    changed_bytes += key.size() + value.data.size();
    if (changed_bytes > kMostChangedBytes) break;
    if (!value.present()) {
      AddChange(key, value, tail_start_, page);
    } else if (value.revision > waiter.request.after() && value.revision <= last) {
      present.emplace_back(value.revision, key);
    }
  }
  const size_t cost = changed_bytes + keys->size() * kReadCost;

  std::ranges::sort(present);
  const size_t room = std::max(kPageBytes, changed_bytes / kJournalPages);
  auto next = present.begin();
  for (size_t added = 0; next != present.end() && (added < room || next->first == page.seq());
       ++next) {
    const auto& [revision, key] = *next;
    added += AddChange(key, data::Decoded(context_.store.Read(range_, key)), revision, page);
    page.set_seq(revision);
  }
  if (next == present.end()) page.set_seq(last);
  if (page.seq() == tail_start_) AddTail(waiter, page);

  // What hid a key from this answer, or stands in it, may not be committed yet.
  const size_t bytes = page.ByteSizeLong();
  context_.read_bytes += bytes;
  const bool fits = changed_bytes <= kMostChangedBytes && bytes <= kMaxRequestBytes;
  answer_later_(waiter.asker, fits ? ResponseWith(std::move(page)) : TooFarBehind());
  return cost;
}

}  // namespace gyre::replication
