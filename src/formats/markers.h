#pragma once

// Markers of missing values, such as -999: which of them a model keeps, and which cells match.

#include <string_view>

#include "base/schema.h"
#include "formats/cells/cells.h"
#include "formats/options.h"

namespace treering {

// The markers in `options` that would pass for values in a table with that spelling. Any other word
// is refused among numbers and is no known category, so a model need not keep it.
Markers markers_of(const DataOptions& options, const Spelling& spelling);

void add_markers(Markers& markers, const Markers& more);

// `kind` and `value` are what `classify` gave for the cell.
bool is_marker(const Markers& markers, std::string_view cell, CellKind kind, float value);

}  // namespace treering
