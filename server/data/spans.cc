#include "server/data/spans.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "proto/packed_items.h"
#include "server/data/draft.h"

namespace gyre::data {
namespace {

// Each bounds how long one request holds the loop.
constexpr size_t kMostListedKeys = 16'384;
constexpr size_t kMostClearedKeys = 50'000;
constexpr size_t kMostPageBytes = 4 * kMiB;
constexpr size_t kMostBytesPassed = 16 * kMiB;

// Up to here, clearing a range deletes key by key, which its watchers can follow.
constexpr size_t kFewKeys = 1'000;
// Passing this much takes about as long as passing a small row.
constexpr size_t kBytesPerRow = 512;

// Calls `visit(key, value)` for each row of the span until it returns false. Returns the key at
// which to resume, unless there is none.
template <typename Visit>
std::optional<std::string> Pass(const Subject& subject, std::string_view prefix,
                                std::string_view from, Visit visit) {
  const std::unique_ptr<storage::Cursor> rows =
      subject.store.Scan(subject.range, std::max(prefix, from));
  for (bool wanted = true; rows->Valid(); rows->Next()) {
    const std::string_view key = rows->key();
    if (!key.starts_with(prefix)) break;
    if (!wanted) return std::string(key);
    wanted = visit(key, Decoded(rows->value()));
  }
  return std::nullopt;
}

void AddDelete(std::string_view key, v1::Entry& entry) {
  entry.add_rows()->set_key(key.data(), key.size());
}

size_t AtMost(size_t asked, size_t most) { return asked == 0 ? most : std::min(asked, most); }

// Returns the bytes that it put in.
size_t FillItem(const v1::ListRequest& list, std::string_view key, Value value, v1::Item& item) {
  if (list.detail() == v1::ListRequest::KEYS) {
    item.set_key(key.data(), key.size());
    item.set_type(value.type);
    return key.size();
  }
  if (list.max_contents_bytes() != 0 && value.data.size() > list.max_contents_bytes()) {
    item.set_omitted_bytes(std::exchange(value.data, {}).size());
  }
  Describe(key, value, item);
  return key.size() + value.data.size();
}

size_t AddItem(const v1::ListRequest& list, std::string_view key, const Value& value,
               v1::Item& scratch, v1::Page& page) {
  if (list.detail() == v1::ListRequest::COUNT) return 0;
  if (!list.packed()) return FillItem(list, key, value, *page.add_items());
  scratch.Clear();
  const size_t bytes = FillItem(list, key, value, scratch);
  PackItem(scratch, *page.mutable_packed_items());
  return bytes;
}

}  // namespace

void List(const v1::ListRequest& list, const Subject& subject, v1::Entry& entry, v1::Page& page) {
  const size_t most_keys = AtMost(list.max_keys(), kMostListedKeys);
  const size_t most_bytes = AtMost(list.max_bytes(), kMostPageBytes);
  v1::Item scratch;
  size_t bytes = 0;
  size_t bytes_passed = 0;
  const auto visit = [&](std::string_view key, const Value& value) {
    bytes_passed += key.size() + value.data.size();
    if (subject.clock.HasExpired(value)) {
      AddDelete(key, entry);
    } else {
      page.set_count(page.count() + 1);
      bytes += AddItem(list, key, value, scratch, page);
    }
    return page.count() < most_keys && bytes < most_bytes && bytes_passed < kMostBytesPassed &&
           std::cmp_less(entry.rows_size(), kMostListedKeys);
  };
  if (auto next = Pass(subject, list.span().prefix(), list.span().from(), visit)) {
    page.set_resume_at(*std::move(next));
  }
}

void Clear(const v1::ClearRequest& clear, const Subject& subject, v1::Entry& entry,
           v1::Page& page) {
  const v1::Span& span = clear.span();
  const bool whole = span.prefix().empty() && span.from().empty() && !clear.count();
  const size_t most_keys = whole ? kFewKeys : kMostClearedKeys;
  size_t bytes = 0;
  size_t bytes_passed = 0;
  const auto visit = [&](std::string_view key, const Value& value) {
    AddDelete(key, entry);
    if (clear.count() && !subject.clock.HasExpired(value)) page.set_count(page.count() + 1);
    bytes += key.size();
    bytes_passed += value.data.size();
    return std::cmp_less(entry.rows_size(), most_keys) && bytes < kMostPageBytes &&
           bytes_passed < (whole ? kMostBytesPassed : 8 * kMostBytesPassed);
  };
  std::optional<std::string> next = Pass(subject, span.prefix(), span.from(), visit);
  if (!next) return;
  if (!whole) return page.set_resume_at(*std::move(next));
  entry.clear_rows();
  entry.set_clear(true);
}

size_t Advance(Sweep& sweep, size_t budget, const Subject& subject, v1::Entry& entry) {
  size_t cost = 0;
  const auto visit = [&](std::string_view key, const Value& value) {
    if (subject.clock.HasExpired(value)) {
      AddDelete(key, entry);
    } else if (value.deadline != 0) {
      sweep.first_deadline = std::min(sweep.first_deadline, value.deadline);
    }
    cost += 1 + (key.size() + value.data.size()) / kBytesPerRow;
    return cost < budget;
  };
  sweep.resume_at = Pass(subject, {}, *sweep.resume_at, visit);
  return cost;
}

}  // namespace gyre::data
