#include "tests/unit/client/ranges.h"

#include <algorithm>

#include "base/check.h"
#include "membership/phases.h"
#include "membership/planner.h"
#include "proto/operation.h"
#include "proto/packed_items.h"

namespace gyre::keyspace {

Ranges::Ranges(uint32_t count, uint64_t seed, ClusterId cluster) : random(seed), ranges_(count) {
  v1::Member member;
  member.set_id(1);
  member.set_name("n1");
  member.set_weight(1);
  ring_ = FirstRing(cluster, PlanFirstLayout({&member, 1}, 3, count).value().layout);
}

void Ranges::Submit(v1::Request&& request, Done&& done) {
  GYRE_CHECK(Validate(request).ok());
  ++requests;
  pending_.emplace_back(std::move(*request.mutable_operations(0)), std::move(done));
}

void Ranges::Put(const std::string& key, std::string value) {
  v1::Item item;
  item.set_key(key);
  item.set_value(std::move(value));
  Record(std::move(item));
}

void Ranges::Delete(const std::string& key) {
  v1::Item item;
  item.set_key(key);
  item.set_deleted(true);
  Record(std::move(item));
}

void Ranges::Record(v1::Item change) {
  Range& range = ranges_[Raw(ring_->RangeOf(change.key()))];
  change.set_revision(range.changes.size() + 1);
  range.items[change.key()] = change;
  if (change.deleted()) range.items.erase(change.key());
  range.changes.push_back(std::move(change));
}

void Ranges::Forget() {
  for (Range& range : ranges_) range.floor = range.changes.size();
}

bool Ranges::Waits(const v1::Operation& operation) const {
  const v1::PollRequest& poll = operation.poll();
  return poll.wait_ms() > 0 && poll.after() == ranges_[poll.range()].changes.size();
}

bool Ranges::Step() {
  if (pending_.empty()) return false;
  std::swap(pending_[random() % pending_.size()], pending_.back());
  const auto due = std::find_if(pending_.rbegin(), pending_.rend(),
                                [this](const auto& each) { return !Waits(each.first); });
  if (due == pending_.rend()) return false;
  std::swap(*due, pending_.back());
  auto [operation, done] = std::move(pending_.back());
  pending_.pop_back();

  v1::Response response;
  response.set_outcome(v1::Response::DONE);
  if (Chance(percent_refused)) {
    response.set_outcome(v1::Response::NOT_APPLIED);
    response.set_reason("no quorum");
  } else if (operation.has_list()) {
    List(operation.list(), *response.add_results()->mutable_page());
  } else {
    Poll(operation.poll(), *response.add_results());
  }
  bytes_answered += response.ByteSizeLong();
  done(std::move(response));
  return true;
}

void Ranges::Settle() {
  while (Step()) {
  }
}

void Ranges::List(const v1::ListRequest& list, v1::Page& page) {
  const v1::Span& span = list.span();
  const std::map<std::string, v1::Item>& items = ranges_[span.range()].items;
  const size_t max_keys = Chance(percent_cut_short) ? random() % list.max_keys() : list.max_keys();
  const size_t max_bytes = list.max_bytes() == 0 ? 4 * kMiB : list.max_bytes();
  size_t bytes = 0;
  for (auto next = items.lower_bound(std::max(span.prefix(), span.from()));
       next != items.end() && next->first.starts_with(span.prefix()); ++next) {
    if (page.count() == max_keys || bytes >= max_bytes) return page.set_resume_at(next->first);
    page.set_count(page.count() + 1);
    v1::Item item;
    item.set_key(next->first);
    const std::string& value = next->second.value();
    if (list.detail() == v1::ListRequest::ITEMS) {
      const bool omitted =
          list.max_contents_bytes() != 0 && value.size() > list.max_contents_bytes();
      omitted ? item.set_omitted_bytes(value.size()) : item.set_value(value);
    }
    bytes += item.key().size() + item.value().size();
    if (list.packed()) {
      PackItem(item, *page.mutable_packed_items());
    } else {
      *page.add_items() = item;
    }
  }
}

void Ranges::Poll(const v1::PollRequest& poll, v1::Result& result) {
  const Range& range = ranges_[poll.range()];
  uint64_t seq = poll.has_after() ? poll.after() : range.changes.size();
  if (seq < range.floor) return result.set_code(v1::Result::TOO_FAR_BEHIND);
  for (size_t bytes = 0; seq < range.changes.size() && bytes < 4 * kMiB; ++seq) {
    const v1::Item& change = range.changes[seq];
    if (poll.exact() ? change.key() != poll.prefix() : !change.key().starts_with(poll.prefix()))
      continue;
    *result.mutable_page()->add_items() = change;
    bytes += change.ByteSizeLong();
  }
  result.mutable_page()->set_seq(seq);
}

}  // namespace gyre::keyspace
