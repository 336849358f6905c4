#include "server/replication/search_queue.h"

#include <utility>

namespace gyre::replication {

void SearchQueue::Add(storage::JournalSearch::Query query, std::weak_ptr<void> owner,
                      Answer answer) {
  waiting_.push_back({std::move(query), std::move(owner), std::move(answer)});
}

void SearchQueue::Advance(size_t budget) {
  if (search_ == nullptr) StartSearch();
  if (search_ == nullptr || !search_->Advance(budget)) return;

  for (size_t spent = 0; spent <= budget && answered_ < searching_.size(); ++answered_) {
    Question& question = searching_[answered_];
    if (const auto owner = question.owner.lock())
      spent += question.answer(search_->Take(answered_));
  }
  if (answered_ < searching_.size()) return;
  searching_.clear();
  search_.reset();
}

void SearchQueue::StartSearch() {
  std::erase_if(waiting_, [](const Question& question) { return question.owner.expired(); });
  if (waiting_.empty()) return;

  searching_.swap(waiting_);
  answered_ = 0;
  std::vector<storage::JournalSearch::Query> queries;
  queries.reserve(searching_.size());
  for (const Question& question : searching_) queries.push_back(question.query);
  search_ = store_.SearchJournal(queries);
}

}  // namespace gyre::replication
