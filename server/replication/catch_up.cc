#include "server/replication/catch_up.h"

#include <algorithm>
#include <functional>

#include "base/check.h"

namespace gyre::replication {
namespace {

// Looking up one key, or opening a scan, takes about as long as scanning this much.
constexpr size_t kSeekCost = 1 * kKiB;
constexpr size_t kRowOverhead = 8;

constexpr size_t kPartsInFlight = 16;
constexpr size_t kIdlePartsPerTick = 8;
constexpr double kBusynessKeptPerTick = 0.99;

size_t AddRow(storage::Rows& rows, std::string_view key, std::string_view stored) {
  v1::Row& row = *rows.Add();
  row.set_key(key.data(), key.size());
  row.set_stored(stored.data(), stored.size());
  return key.size() + stored.size() + kRowOverhead;
}

}  // namespace

CatchUp::CatchUp(Context& context, RangeId range, Peer& peer,
                 const v1::RangeMessage::Report& report)
    : context_(context),
      range_(range),
      peer_(peer),
      from_(Decode(report.position())),
      base_(report.base()),
      whole_(report.whole()) {
  for (const std::string& key : report.keys()) AddKey(key);
}

void CatchUp::OnSearched(std::optional<std::vector<std::string>> keys) {
  if (!keys) return GoWhole();
  for (std::string& key : *keys) AddKey(std::move(key));
}

void CatchUp::NoteChanges(const v1::Entry& entry) {
  if (entry.clear()) GoWhole();
  for (const v1::Row& row : entry.rows()) AddKey(row.key());
}

void CatchUp::AddKey(std::string key) {
  if (whole_) return;
  key_bytes_ += key.size() + kRowOverhead;
  keys_.push_back(std::move(key));
  if (key_bytes_ > context_.options.queue_bytes) GoWhole();
}

void CatchUp::GoWhole() {
  whole_ = true;
  keys_ = std::vector<std::string>();
}

size_t CatchUp::SendPart() {
  GYRE_CHECK(!finished_at_);
  const storage::RangeState& state = context_.store.state(range_);
  v1::RangeMessage& message = context_.Send(peer_, range_, state.position.ballot);
  message.set_committed(state.committed);

  v1::RangeMessage::Part& part = *message.mutable_part();
  if (!started_) Start(*part.mutable_start());
  size_t cost = kSeekCost;
  part.set_seq(state.position.seq);
  part.set_last(whole_ ? ReadAllRows(*part.mutable_rows(), cost)
                       : ReadChangedRows(*part.mutable_rows(), cost));
  if (part.last()) finished_at_ = state.position.seq;

  const size_t bytes = part.ByteSizeLong();
  peer_.AddToOutgoing(bytes);
  peer_.part_bytes_in_flight += bytes;
  return cost;
}

void CatchUp::Start(v1::RangeMessage::Part::Start& start) {
  started_ = true;
  Encode(from_, start.mutable_from());
  start.set_whole(whole_);
  *start.mutable_receipts() = context_.store.state(range_).receipts.Encode();
  std::ranges::sort(keys_, std::greater());
  keys_.erase(std::ranges::unique(keys_).begin(), keys_.end());
}

bool CatchUp::ReadChangedRows(storage::Rows& rows, size_t& cost) {
  while (!keys_.empty() && (rows.empty() || cost < context_.options.part_bytes)) {
    cost += kSeekCost + AddRow(rows, keys_.back(), context_.store.Read(range_, keys_.back()));
    keys_.pop_back();
  }
  return keys_.empty();
}

bool CatchUp::ReadAllRows(storage::Rows& rows, size_t& cost) {
  const std::unique_ptr<storage::Cursor> cursor = context_.store.Scan(range_, resume_key_);
  for (; cursor->Valid() && (rows.empty() || cost < context_.options.part_bytes); cursor->Next()) {
    cost += AddRow(rows, cursor->key(), cursor->value());
  }
  if (!cursor->Valid()) return true;
  // Right after the last key sent, since a key may yet be written between it and the cursor's.
  resume_key_ = rows.rbegin()->key() + '\0';
  return false;
}

void CatchUpQueue::Add(const std::shared_ptr<CatchUp>& catch_up) {
  if (catch_up->whole()) return Enqueue(catch_up);
  searches_.Add(catch_up->query(), catch_up, [this, weak = std::weak_ptr(catch_up)](auto keys) {
    weak.lock()->OnSearched(std::move(keys));
    Enqueue(weak.lock());
    return size_t{0};
  });
}

void CatchUpQueue::Enqueue(const std::shared_ptr<CatchUp>& catch_up) {
  Lines& lines = lines_[catch_up->peer().id()];
  (catch_up->whole() ? lines.whole : lines.changed).push_back(catch_up);
}

void CatchUpQueue::Tick() {
  // A recent peak: clients that a copy holds up send less, and that must not speed the copy up.
  busyness_ = std::max<double>(context_.client_work, busyness_ * kBusynessKeptPerTick);

  // An idle node copies flat out. The busier it is, the less, down to a trickle that still ends.
  const size_t part = std::max(context_.options.part_bytes, kSeekCost);
  const size_t most = kIdlePartsPerTick * part;
  const size_t allowance = std::max<size_t>(most / (1 + busyness_ * busyness_ / 16), part / 16);
  copy_credit_ = std::min<int64_t>(copy_credit_ + allowance, std::max(allowance, part));
  context_.client_work = 0;
}

void CatchUpQueue::Advance() {
  searches_.Advance(context_.options.part_bytes);
  for (auto next = lines_.begin(); next != lines_.end();) {
    auto& [changed, whole] = next->second;
    Send(changed, whole, context_.options.part_bytes);
    if (copy_credit_ > 0) {
      copy_credit_ -= Send(whole, whole, std::min<size_t>(copy_credit_, 4 * kMiB));
    }
    next = changed.empty() && whole.empty() ? lines_.erase(next) : std::next(next);
  }
}

// Serves the front of the line until the budget or the peer's window is spent. Returns the cost.
size_t CatchUpQueue::Send(Line& line, Line& whole, size_t budget) {
  const size_t window =
      std::min(kPartsInFlight * context_.options.part_bytes, context_.options.queue_bytes / 2);
  size_t cost = 0;
  while (!line.empty() && cost < budget) {
    const std::shared_ptr<CatchUp> catch_up = line.front().lock();
    if (catch_up == nullptr || catch_up->finished_at()) {
      line.pop_front();
    } else if (catch_up->whole() && &line != &whole) {
      whole.push_back(catch_up);  // Its keys outgrew their bound while it waited.
      line.pop_front();
    } else if (catch_up->peer().part_bytes_in_flight > window) {
      break;
    } else {
      cost += catch_up->SendPart();
    }
  }
  return cost;
}

}  // namespace gyre::replication
