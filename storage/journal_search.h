#pragma once

#include <memory>
#include <span>

#include "storage/journal.h"
#include "storage/store.h"

namespace gyre::storage {

// The search must not outlive the journal.
std::unique_ptr<JournalSearch> StartSearch(Journal& journal,
                                           std::span<const JournalSearch::Query> queries);

}  // namespace gyre::storage
