#pragma once

// How workers that hold tables come to one list of categories for each column.
//
// If all workers with rows declare the same list, it is kept whole and in order. Otherwise the list
// is the sorted union of what was declared and what occurs. A model's categories keep their codes.

#include "dataset/tables/table_columns.h"

namespace treering {

// Collective, and refuses on all ranks together. Completes the categories of `schema`, which starts
// with those of `known` if training goes on from a model.
void agree_on_categories(Group& group, const Table& table, Schema& schema, const Schema* known,
                         const ColumnOrder& order, ThreadPool& pool);

}  // namespace treering
