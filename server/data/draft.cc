#include "server/data/draft.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"

namespace gyre::data {
namespace {

constexpr storage::UnixMs kPast = -1;

// Roughly half a second, after which peers would begin to take this node for dead.
constexpr size_t kMostWork = 1 * kGiB;
constexpr size_t kWorkPerHashByte = 2;
constexpr size_t kWorkPerJournaledKey = 1 * kKiB;
// In bytes of the journal. More lets a watched key that is absent be vouched for over a longer
// time.
constexpr size_t kLongestSearch = 16 * kMiB;

}  // namespace

Value Decoded(std::string_view stored) {
  const std::optional<Value> value = storage::DecodeValue(stored);
  GYRE_CHECK(value.has_value());
  return *value;
}

Value Draft::Read(std::string_view key) {
  const auto row = index_.find(key);
  const Value value = Decoded(row != index_.end() ? entry_.rows(row->second).stored()
                                                  : subject_.store.Read(subject_.range, key));
  work_ += value.data.size() * (value.type == v1::HASH ? kWorkPerHashByte : 1);
  if (!clock().HasExpired(value)) return value;
  expired_.emplace(key);
  return {};
}

std::optional<Value> Draft::Read(std::string_view key, std::optional<v1::Type> type,
                                 const v1::Condition& condition, v1::Result& result) {
  const Value value = Read(key);
  result.set_revision(value.revision);
  if (value.present() && type.has_value() && value.type != type) {
    result.set_code(v1::Result::WRONG_TYPE);
  } else if (!Holds(condition, key, value)) {
    result.set_code(v1::Result::CONDITION_FAILED);
  } else {
    return value;
  }
  return std::nullopt;
}

bool Draft::Holds(const v1::Condition& condition, std::string_view key, const Value& value) {
  switch (condition.kind_case()) {
    case v1::Condition::kIfAbsent:
      return !condition.if_absent() || !value.present();
    case v1::Condition::kIfPresent:
      return !condition.if_present() || value.present();
    case v1::Condition::kIfRevision:
      return value.present() && value.revision == condition.if_revision();
    case v1::Condition::kIfValue:
      return value.present() && value.type == v1::STRING && value.data == condition.if_value();
    case v1::Condition::kIfUnchangedSince:
      return UnchangedSince(condition.if_unchanged_since(), key, value);
    case v1::Condition::KIND_NOT_SET:
      break;
  }
  return true;
}

bool Draft::UnchangedSince(Seq seq, std::string_view key, const Value& value) {
  if (value.present()) return value.revision <= seq;
  if (index_.contains(key) || expired_.contains(key)) return false;

  const auto [changed, is_new] = changed_after_.try_emplace(seq);
  if (is_new) {
    changed->second = subject_.store.SearchBriefly(subject_.range, seq, kLongestSearch);
    if (changed->second) work_ += changed->second->size() * kWorkPerJournaledKey;
  }
  return changed->second && !std::ranges::binary_search(*changed->second, key);
}

storage::UnixMs Draft::DeadlineOf(const v1::Expiry& expiry, storage::UnixMs present) const {
  if (expiry.has_ttl_ms()) {
    if (expiry.ttl_ms() <= 0) return kPast;
    return clock().now + std::min(expiry.ttl_ms(), storage::kNever - clock().now);
  }
  if (expiry.has_at_ms()) {
    const bool past = expiry.at_ms() <= (clock().trusted ? clock().now : 0);
    return past ? kPast : expiry.at_ms();
  }
  return expiry.keep() ? present : 0;
}

void Draft::Write(const std::string& key, Value value, v1::Result& result) {
  if (value.data.size() > kMaxValueBytes) return result.set_code(v1::Result::TOO_LARGE);
  if (value.deadline < 0) return Delete(key, result);
  value.revision = entry_.seq();
  result.set_revision(value.revision);
  SetRow(key, storage::EncodeValue(value));
}

void Draft::Delete(const std::string& key, v1::Result& result) {
  result.clear_revision();
  SetRow(key, {});
}

// A key has one row, so that nobody sees the states between a request's operations.
void Draft::SetRow(const std::string& key, std::string stored) {
  written_bytes_ += stored.size();
  const auto found = index_.find(key);
  if (found == index_.end()) {
    v1::Row& row = *entry_.add_rows();
    row.set_key(key);
    row.set_stored(std::move(stored));
    written_bytes_ += key.size();
    if (indexed_) index_.emplace(row.key(), entry_.rows_size() - 1);
    return;
  }
  entry_.mutable_rows(found->second)->mutable_stored()->swap(stored);
  if (found->second >= saved_rows_) {
    written_bytes_ -= stored.size();
  } else {
    overwritten_.emplace_back(found->second, std::move(stored));
  }
}

// A full request fits, with what its rows add to each value.
bool Draft::too_large() const { return bytes() > kMaxRequestBytes + 4 * kMiB || work_ > kMostWork; }

Draft::Savepoint Draft::Save() {
  saved_rows_ = entry_.rows_size();
  return {saved_rows_, overwritten_.size(), written_bytes_, returned_bytes_};
}

void Draft::RollBackTo(const Savepoint& savepoint) {
  for (; overwritten_.size() > savepoint.overwritten; overwritten_.pop_back()) {
    auto& [row, stored] = overwritten_.back();
    entry_.mutable_rows(row)->set_stored(std::move(stored));
  }
  while (entry_.rows_size() > savepoint.rows) {
    index_.erase(entry_.rows().rbegin()->key());
    entry_.mutable_rows()->RemoveLast();
  }
  saved_rows_ = savepoint.rows;
  written_bytes_ = savepoint.written_bytes;
  returned_bytes_ = savepoint.returned_bytes;
}

// Whoever was told "absent" must never see the key again, whatever a later leader's clock says.
void Draft::Finish() {
  for (const std::string& key : expired_) {
    const bool rewritten = indexed_ ? index_.contains(key) : !entry_.rows().empty();
    if (!rewritten) entry_.add_rows()->set_key(key);
  }
}

}  // namespace gyre::data
