#pragma once

#include "collective/group.h"
#include "dataset/tables/table.h"

namespace treering {

// Collective. Returns a table of all workers' rows that has their labels, bounds, weights, base
// margins and queries, but no features. `assemble` must have accepted the workers' tables.
Table gather_annotations(Group& group, const Table& own);

// Collective. Refuses a table that numbers its text labels otherwise than the model does, since a
// custom objective or metric would see the table's numbers.
void require_same_classes(Group& group, std::span<const NamedTable> sets, const Schema& schema);

}  // namespace treering
