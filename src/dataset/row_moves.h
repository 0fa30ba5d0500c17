#pragma once

// Cuts sets apart and joins them, for rows that move between workers. No feature value is copied.

#include <span>
#include <vector>

#include "dataset/row_order.h"

namespace treering {

// A list of stretches is in ascending order, and none of them overlap.
using Stretches = std::vector<Stretch>;

// Returns the rows of `all` that are not in `others`.
Stretches without(const Stretches& all, const Stretches& others);

// Returns the rows of both, which must have none in common.
Stretches joined(Stretches some, const Stretches& others);

// Returns the global positions of some of a worker's own rows.
Stretches positions_of(const Dataset& data, Range own);

// Returns the rows that lie in a stretch, which the set must hold all of. If the set has queries,
// the stretch must be made of whole ones.
Dataset rows_in(const Dataset& data, Stretch stretch);

// Joins parts that are each one stretch, in the order of their positions. The result takes from
// `model` its name, its number of targets, and whether it has queries.
Dataset join_parts(const Dataset& model, std::vector<Dataset> parts);

// Returns the set with other values, whose pieces may be cut at other rows than its own.
Dataset with_values(const Dataset& data, std::span<const Piece> values);

// What the feature values of a set are like, as judged by its first rows.
struct RowShape {
  bool sparse = false;
  double bytes = 0;  // of a row
};
RowShape shape_of_rows(const Dataset& data);

}  // namespace treering
