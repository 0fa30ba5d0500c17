#pragma once

// The migration from format 1, in which each file held a whole run.

#include "train/checkpoints/round_store.h"

namespace treering {

// The number of rounds that a file's name claims, if it is a name of format 1.
std::optional<std::size_t> rounds_in_format_1_name(std::string_view name);

// Returns nothing if the file is torn. Refuses a whole one that contradicts itself, with only the
// cause as the message.
std::optional<SavedRun> migrate_format_1(std::string_view file);

}  // namespace treering
