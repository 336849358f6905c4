#include "storage/row_table.h"

#include <algorithm>
#include <utility>

#include <absl/container/btree_map.h>

#include "base/check.h"

namespace gyre::storage {
namespace {

constexpr size_t kBlockBytes = 64 * kKiB;
// What a row costs in the lists and maps that point to it.
constexpr size_t kRowOverhead = 96;
// An index that one large batch has grown is not kept for the next.
constexpr size_t kLargestKeptIndex = 8192;
// Larger values are cached only once they are read. More lets writes push more out of the cache.
constexpr size_t kLargestCachedWrite = 16 * kKiB;

// One kind of a generation's rows, without their prefix: the engine's, under unsynced changes.
class LayeredCursor final : public Cursor {
 public:
  using Changes = absl::btree_map<std::string, std::string>;

  // `stored` is null if the engine has none.
  LayeredCursor(std::unique_ptr<Cursor> stored, Changes changes)
      : stored_(std::move(stored)), changes_(std::move(changes)), change_(changes_.begin()) {
    Settle();
  }

  bool Valid() const override { return on_change_ || HasStored(); }

  void Next() override {
    if (on_change_) {
      ++change_;
    } else {
      stored_->Next();
    }
    Settle();
  }

  std::string_view key() const override {
    return (on_change_ ? std::string_view(change_->first) : stored_->key()).substr(kRowPrefixBytes);
  }

  std::string_view value() const override {
    return on_change_ ? std::string_view(change_->second) : stored_->value();
  }

 private:
  bool HasStored() const { return stored_ != nullptr && stored_->Valid(); }

  // Passes over deletions, and over the stored rows that changes hide.
  void Settle() {
    on_change_ = false;
    for (; change_ != changes_.end(); ++change_) {
      if (HasStored()) {
        if (stored_->key() < change_->first) return;
        if (stored_->key() == change_->first) stored_->Next();
      }
      on_change_ = !change_->second.empty();
      if (on_change_) return;
    }
  }

  const std::unique_ptr<Cursor> stored_;
  const Changes changes_;
  Changes::const_iterator change_;
  bool on_change_ = false;
};

}  // namespace

std::string_view RowTable::Layer::Keep(std::string_view text) {
  if (blocks.empty() || blocks.back().capacity() - blocks.back().size() < text.size()) {
    // The spare room takes the next key, so that large values waste no blocks between them.
    blocks.emplace_back().reserve(text.size() + kBlockBytes);
  }
  bytes += text.size();
  const size_t offset = blocks.back().size();
  return std::string_view(blocks.back().append(text)).substr(offset);
}

void RowTable::Layer::Clear() {
  const bool reuse = !blocks.empty() && blocks.front().capacity() <= 2 * kBlockBytes;
  blocks.resize(reuse ? 1 : 0);
  if (reuse) blocks.front().clear();

  const size_t count = writes.size();
  writes.clear();
  writes.reserve(std::min(count, kLargestKeptIndex));
  bytes = 0;
}

std::string_view RowTable::Read(Generation generation, std::string_view key) {
  if (generation == kNoGeneration) return {};
  const std::string_view row_key = RowKey(generation, key);

  if (const auto cached = cache_.Find(row_key)) return *cached;
  for (const Layer* layer : {&open_, &sealed_}) {
    const auto found = layer->writes.find(row_key);
    if (found != layer->writes.end()) return found->second;
  }
  // The batch in flight does not touch this key, so it cannot matter how far it has got.
  engine_.Read(row_key, value_);
  cached_.insert(generation);
  cache_.Insert(row_key, value_);
  return value_;
}

void RowTable::Prefetch(Generation generation, std::string_view key) {
  cache_.Prefetch(RowKey(generation, key));
}

std::unique_ptr<Cursor> RowTable::Scan(Generation generation, std::string_view from) const {
  LayeredCursor::Changes changes;
  if (generation == kNoGeneration) return std::make_unique<LayeredCursor>(nullptr, changes);

  KeySpan span;
  span.begin = span.end = RowPrefix(generation, RowKind::kValue);
  span.begin += from;
  ++span.end.back();
  for (const Layer* layer : {&sealed_, &open_}) {
    for (const auto& [key, value] : layer->writes) {
      if (span.begin <= key && key < span.end) changes[std::string(key)] = value;
    }
  }
  return std::make_unique<LayeredCursor>(engine_.Scan(std::move(span)), std::move(changes));
}

void RowTable::Write(Generation generation, std::string_view key, std::string_view value,
                     bool likely_read) {
  const std::string_view row_key = open_.Keep(RowKey(generation, key));
  const std::string_view kept_value = open_.Keep(value);
  open_.bytes += kRowOverhead;
  open_.writes.insert_or_assign(row_key, kept_value);
  if (likely_read && !value.empty() && value.size() <= kLargestCachedWrite) {
    cached_.insert(generation);
    cache_.Insert(row_key, kept_value);
  } else if (cached_.contains(generation)) {
    cache_.Update(row_key, kept_value);
  }
}

void RowTable::Append(Generation generation,
                      const google::protobuf::RepeatedPtrField<v1::Row>& rows) {
  if (rows.empty()) return;
  auto run = std::ranges::find(runs_, Raw(generation),
                               [](const Batch::Run& each) { return LeadingNumber(each[0].key); });
  if (run == runs_.end()) run = runs_.emplace(run);

  for (const v1::Row& row : rows) {
    const std::string_view row_key = open_.Keep(RowKey(generation, row.key()));
    GYRE_CHECK(!row.stored().empty() && (run->empty() || run->back().key < row_key));
    run->push_back({row_key, open_.Keep(row.stored())});
    open_.bytes += kRowOverhead;
  }
}

void RowTable::Erase(Generation generation) {
  cached_.erase(generation);
  if (generation != kNoGeneration) erasures_.push_back(SpanOf(generation));
}

bool RowTable::has_changes() const {
  return !open_.writes.empty() || !runs_.empty() || !erasures_.empty();
}

void RowTable::Seal(Batch& batch) {
  // The keys are distinct, so their order has no effect.
  batch.writes.reserve(open_.writes.size());
  for (const auto& [key, value] : open_.writes) batch.writes.push_back({key, value});
  batch.runs.swap(runs_);
  batch.erasures.swap(erasures_);
  std::swap(open_, sealed_);
}

void RowTable::OnSynced() { sealed_.Clear(); }

std::string_view RowTable::RowKey(Generation generation, std::string_view key) {
  return key_.assign(RowPrefix(generation, RowKind::kValue)).append(key);
}

}  // namespace gyre::storage
