#pragma once

// Compares a table's times and base margins with those of a model, or of earlier batches.

#include <vector>

#include "dataset/tables/table.h"

namespace treering {

// Refuses plain numbers for a model's time feature, and times for any other.
void require_same_times(const Table& table, const Schema& model, Naming naming);

// Refuses rows without base margins, if the model was trained with them.
void require_base_margins(const Dataset& data, const Schema& model);

// Returns the time features that `table` has once it holds the rows of `batch` too.
std::vector<TimeFeature> joined_times(const Table& table, const Table& batch);

}  // namespace treering
