#include "client/cli/review.h"

#include "proto/outcome.h"

namespace gyre::cli {

std::FILE* Narration(const Common& common) { return common.json ? stderr : stdout; }

std::optional<Exit> AskToProceed(const Common& common, const ChangeOptions& options) {
  if (options.dry_run) {
    Say(Narration(common), "Nothing changed, as this is a dry run.");
    return Exit::kDone;
  }
  if (options.yes) return std::nullopt;
  if (!IsTerminal(stdin)) return Fail(NotApplied("there is no terminal to ask on. Add --yes."));
  if (Confirm("Proceed?")) return std::nullopt;
  Say(Narration(common), "Nothing changed.");
  return Exit::kNotApplied;
}

}  // namespace gyre::cli
