#pragma once

// Makes a table independent of the caller's memory, as a DMatrix and the library's Matrix are.

#include <cstdint>
#include <vector>

#include "dataset/spill.h"
#include "dataset/tables/table.h"

namespace treering {

// Replaces the table's values by a copy. Values on a GPU are copied within it.
void hold_values(Table& table, Spill& spill);

// As `Table::take_values`. Rows that are in files are copied to `spill` in their new order, since
// reading them one by one in each pass would be slow.
Table slice_values(const Table& table, std::vector<std::uint32_t> chosen, Spill& spill);

}  // namespace treering
