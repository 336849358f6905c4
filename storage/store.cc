#include "storage/store.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/check.h"
#include "storage/journal.h"
#include "storage/journal_search.h"
#include "storage/row_table.h"

namespace gyre::storage {
namespace {

// Keeps the callers' names apart from the journal's.
std::string NodeRecordName(std::string_view name) { return std::string("node/").append(name); }

// The spans between live generations, up to and including `last`.
std::vector<KeySpan> Gaps(std::vector<Generation> live, uint64_t last) {
  std::vector<KeySpan> gaps;
  live.push_back(Generation{last + 1});
  uint64_t from = 1;
  for (const Generation next_live : live) {
    if (from < Raw(next_live)) gaps.push_back({NumberKey(from), NumberKey(Raw(next_live))});
    from = Raw(next_live) + 1;
  }
  return gaps;
}

// The generations that have rows but no range: copies that a crash cut short.
std::vector<Generation> FindLeftovers(const Engine& engine, const std::vector<Generation>& live) {
  std::vector<Generation> leftovers;
  for (KeySpan gap : Gaps(live, std::numeric_limits<uint64_t>::max() - 1)) {
    for (auto rows = engine.Scan(gap); rows->Valid(); rows = engine.Scan(gap)) {
      leftovers.push_back(Generation{LeadingNumber(rows->key())});
      gap.begin = SpanOf(leftovers.back()).end;
    }
  }
  return leftovers;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(Engine& engine, StoreOptions options) {
  absl::StatusOr<std::vector<std::unique_ptr<Store>>> stores = OpenLanes(engine, options, 1);
  if (!stores.ok()) return stores.status();
  return std::move(stores->front());
}

absl::StatusOr<std::vector<std::unique_ptr<Store>>> Store::OpenLanes(Engine& engine,
                                                                     StoreOptions options,
                                                                     size_t lanes) {
  const auto journal = std::make_shared<SharedJournal>(engine, options, lanes);
  Records records = engine.ReadRecords();
  if (absl::Status status = journal->Recover(records); !status.ok()) return status;
  std::erase_if(records,
                [](const auto& record) { return !record.first.starts_with(NodeRecordName("")); });

  std::vector<std::unique_ptr<Store>> stores(lanes);
  for (std::unique_ptr<Store>& store : stores) {
    store.reset(new Store(engine, options, journal, records));
  }

  const std::vector<Generation> live = journal->LiveGenerations();
  for (const Generation leftover : FindLeftovers(engine, live)) {
    journal->NoteGeneration(leftover);
    stores.front()->rows_->Erase(leftover);
  }
  engine.Reclaim(Gaps(live, Raw(journal->last_generation())));
  return stores;
}

Store::Store(Engine& engine, const StoreOptions& options,
             const std::shared_ptr<SharedJournal>& journal, Records records)
    : engine_(engine),
      journal_(std::make_unique<Journal>(journal)),
      rows_(std::make_unique<RowTable>(engine, options.cache_bytes)),
      records_(std::move(records)),
      synced_(journal->last_row()),
      lifetime_batches_(synced_) {}

Store::~Store() = default;

std::optional<std::string> Store::ReadRecord(std::string_view name) const {
  const auto found = records_.find(NodeRecordName(name));
  if (found == records_.end()) return std::nullopt;
  return found->second;
}

void Store::WriteRecord(std::string_view name, std::string value) {
  unsealed_records_[NodeRecordName(name)] = value;
  records_[NodeRecordName(name)] = std::move(value);
}

const RangeState& Store::state(RangeId range) { return journal_->range(range).state; }

void Store::Promise(RangeId range, Ballot ballot) {
  journal_->SetPromised(journal_->range(range), ballot);
}

void Store::Stamp(RangeId range, Ballot ballot) {
  journal_->SetPosition(journal_->range(range), {ballot, state(range).position.seq});
}

void Store::Commit(RangeId range, Seq seq) {
  Seq& committed = journal_->range(range).state.committed;
  committed = std::max(committed, seq);
}

void Store::Apply(RangeId range, const v1::Entry& entry, bool likely_read) {
  Journal::Range& held = journal_->range(range);
  GYRE_CHECK(entry.seq() == held.state.position.seq + 1);
  WriteRows(range, entry.rows(), likely_read);
  journal_->Apply(held, entry);
  if (!entry.clear()) return;
  rows_->Erase(held.generation);
  journal_->SetGeneration(held, kNoGeneration);
  journal_->CutChain(held);
}

void Store::Leap(RangeId range, Seq seq) {
  Journal::Range& held = journal_->range(range);
  GYRE_CHECK(seq > held.state.position.seq);
  journal_->SetPosition(held, {held.state.position.ballot, seq});
  journal_->CutChain(held);
}

void Store::Erase(RangeId range) {
  AbandonCopy(range);
  installing_.erase(range);
  if (in_flight_) {
    std::erase_if(moved_, [range](const Durable& durable) { return durable.range == range; });
  }

  Journal::Range& held = journal_->range(range);
  rows_->Erase(held.generation);
  journal_->SetGeneration(held, kNoGeneration);
  journal_->SetPromised(held, {});
  journal_->SetPosition(held, {});
  journal_->SetReceipts(held, {});
  journal_->CutChain(held);
  held.state.committed = 0;
  held.moved = false;
}

std::string_view Store::Read(RangeId range, std::string_view key) {
  GYRE_CHECK(readable(range));
  return rows_->Read(journal_->range(range).generation, key);
}

void Store::Prefetch(RangeId range, std::string_view key) {
  rows_->Prefetch(journal_->range(range).generation, key);
}

std::unique_ptr<Cursor> Store::Scan(RangeId range, std::string_view from) {
  GYRE_CHECK(readable(range));
  return rows_->Scan(journal_->range(range).generation, from);
}

std::unique_ptr<JournalSearch> Store::SearchJournal(std::span<const JournalSearch::Query> queries) {
  return StartSearch(*journal_, queries);
}

std::optional<std::vector<std::string>> Store::SearchBriefly(RangeId range, Seq after,
                                                             size_t budget) {
  const std::array<JournalSearch::Query, 1> query = {{{range, after}}};
  const std::unique_ptr<JournalSearch> search = SearchJournal(query);
  return search->Advance(budget) ? search->Take(0) : std::nullopt;
}

UnixMs Store::first_deadline(RangeId range) { return journal_->range(range).first_deadline; }

void Store::BeginSweep(RangeId range) { journal_->range(range).first_since_sweep = kNever; }

// The disk keeps the earlier bound until the next checkpoint, which is safe.
void Store::EndSweep(RangeId range, UnixMs first_deadline) {
  Journal::Range& held = journal_->range(range);
  held.first_deadline = std::min(first_deadline, held.first_since_sweep);
}

void Store::InstallChanges(RangeId range, Position position, const Rows& rows, Receipts receipts) {
  Journal::Range& held = journal_->range(range);
  WriteRows(range, rows);
  journal_->AddKeys(held, rows, position.seq);
  journal_->SetReceipts(held, std::move(receipts));
  journal_->SetPosition(held, position);
}

void Store::BeginCopy(RangeId range) {
  AbandonCopy(range);
  staged_[range] = journal_->NewGeneration();
}

void Store::ExtendCopy(RangeId range, const Rows& rows) {
  rows_->Append(StagedGeneration(range), rows);
  for (const v1::Row& row : rows) NoteDeadline(range, row);
}

void Store::PatchCopy(RangeId range, const v1::Row& row) {
  rows_->Write(StagedGeneration(range), row.key(), row.stored());
  NoteDeadline(range, row);
}

void Store::AbandonCopy(RangeId range) {
  if (const auto staged = staged_.extract(range)) rows_->Erase(staged.mapped());
}

void Store::InstallCopy(RangeId range, Position position, Receipts receipts) {
  Journal::Range& held = journal_->range(range);
  rows_->Erase(held.generation);
  journal_->SetGeneration(held, StagedGeneration(range));
  journal_->SetReceipts(held, std::move(receipts));
  journal_->SetPosition(held, position);
  journal_->CutChain(held);
  staged_.erase(range);
  installing_[range] = open_batch();
}

bool Store::readable(RangeId range) const {
  return installing_.empty() || !installing_.contains(range);
}

const Batch* Store::Seal() {
  if (in_flight_ || !has_changes()) return nullptr;
  in_flight_ = true;
  moved_.clear();
  sealed_.records.swap(unsealed_records_);
  rows_->Seal(sealed_);
  journal_->Seal(sealed_, moved_);
  return &sealed_;
}

std::span<const Store::Durable> Store::OnSynced() {
  GYRE_CHECK(in_flight_);
  in_flight_ = false;
  ++synced_;
  lifetime_batches_ = sealed_.number;
  rows_->OnSynced();
  journal_->OnSynced();
  sealed_ = {};
  absl::erase_if(installing_, [this](const auto& copy) { return copy.second <= synced_; });
  return moved_;
}

BatchNumber Store::latest_batch() const { return open_batch() - (has_changes() ? 0 : 1); }

size_t Store::backlog_bytes() const {
  return rows_->backlog_bytes() + journal_->backlog_bytes() + sealed_.journal_row.size();
}

bool Store::has_changes() const {
  return journal_->has_changes() || rows_->has_changes() || !unsealed_records_.empty();
}

void Store::WriteRows(RangeId range, const Rows& rows, bool likely_read) {
  Journal::Range& held = journal_->range(range);
  for (const v1::Row& row : rows) {
    if (held.generation == kNoGeneration) journal_->SetGeneration(held, journal_->NewGeneration());
    rows_->Write(held.generation, row.key(), row.stored(), likely_read);
    NoteDeadline(range, row);
  }
}

void Store::NoteDeadline(RangeId range, const v1::Row& row) {
  const UnixMs deadline = DecodeValue(row.stored()).value_or(Value()).deadline;
  if (deadline != 0) journal_->NoteDeadline(journal_->range(range), deadline);
}

Generation Store::StagedGeneration(RangeId range) const {
  const auto found = staged_.find(range);
  GYRE_CHECK(found != staged_.end());
  return found->second;
}

}  // namespace gyre::storage
