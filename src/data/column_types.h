#pragma once

// Whether a column is numbers or text is decided over all workers' rows. A column that is judged to
// be numbers in spite of some words is then read strictly, which shows the user the first of them.

#include <string>
#include <vector>

#include "data/parsed_chunk.h"

namespace treering {

ColumnType judge_by_cells(const CellCounts& counts);

// Catches what counting cells misses: measurements with a common placeholder such as "unknown".
ColumnType judge_by_distinct_values(const std::vector<std::string>& values);

}  // namespace treering
