#pragma once

#include "collective/group.h"
#include "dataset/tables/table.h"

namespace treering {

// Collective. All workers' rows without their features: labels, bounds, weights, base margins and
// queries, as one table of them all would have them. `assemble` must have accepted the tables.
Table gather_annotations(Group& group, const Table& own);

// Collective. A user's function sees a table's own numbers for text labels, so they must be the
// model's.
void require_same_classes(Group& group, std::span<const NamedTable> sets, const Schema& schema);

}  // namespace treering
