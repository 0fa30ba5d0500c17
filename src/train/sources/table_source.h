#pragma once

#include <memory>
#include <vector>

#include "dataset/tables/table.h"
#include "train/sources/source.h"

namespace treering {

std::vector<std::string> names_of(std::span<const NamedTable> sets);

// Trains on the tables that this worker's program holds. The training set comes first.
std::shared_ptr<Source> table_source(std::vector<NamedTable> sets);

}  // namespace treering
