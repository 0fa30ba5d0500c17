#pragma once

#include <string>
#include <vector>

#include "dataset/tables/table.h"

namespace treering {

// The first line of the warning, which is the same for files.
std::string describe_identifiers(const std::vector<std::string>& names);

// Collective. Returns a warning of the text columns that have a different value in almost every
// row, or nothing. `schema` is the one that the workers made from `training`. A column does not
// count if any worker declares its categories, or has read it from a file, whose reader warns.
std::string check_identifiers(Group& group, const Table& training, const Schema& schema);

}  // namespace treering
