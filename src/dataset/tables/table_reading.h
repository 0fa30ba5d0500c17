#pragma once

// How the reading of a table (its markers, times and base margins) meets that of a model, of other
// workers, and of earlier batches.

#include <vector>

#include "dataset/tables/table.h"

namespace treering {

// Collective, and refuses on all ranks together. What a model keeps of a training on these rows.
// `known` is the schema of the model that the training goes on from, if any.
Reading agree_on_reading(Group& group, const Table& training, const Schema* known);

// Refuses plain numbers for a model's time feature, and times for any other.
void require_same_times(const Table& table, const Schema& model, Naming naming);

// Refuses rows without base margins, if the model was trained with them.
void require_base_margins(const Dataset& data, const Schema& model);

// The time features of `table` once it has the rows of `batch` too.
std::vector<TimeFeature> joined_times(const Table& table, const Table& batch);

}  // namespace treering
