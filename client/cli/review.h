#pragma once

// What follows the plan of any command that changes much.

#include <cstdio>
#include <optional>

#include "client/cli/commands.h"

namespace gyre::cli {

// Where words for the user go. With --json, standard output has JSON and nothing else.
std::FILE* Narration(const Common& common);

// Returns how the command ends, unless its plan is to be carried out.
std::optional<Exit> AskToProceed(const Common& common, const ChangeOptions& options);

}  // namespace gyre::cli
