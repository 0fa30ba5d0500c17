#pragma once

// Markers of missing values, such as -999: which of them a model keeps, and how they are applied.

#include <string_view>

#include "base/schema.h"
#include "dataset/views.h"
#include "formats/cells/cells.h"
#include "formats/options.h"
#include "formats/parsed_chunk.h"

namespace treering {

// The markers in `options` that would pass for values in a table with that spelling. Any other word
// is refused among numbers and is no known category, so a model need not keep it.
Markers markers_of(const DataOptions& options, const Spelling& spelling);

void add_markers(Markers& markers, const Markers& more);

// `kind` and `value` are what `classify` gave for the cell.
bool is_marker(const Markers& markers, std::string_view cell, CellKind kind, float value);

// Replaces the schema's markers with NaN, in a chunk that has its features.
void apply_markers(ParsedChunk& chunk, const Schema& schema);

// Makes `marker` missing in the features that hold that kind of time or, for kNone, plain numbers.
Recoding recoding_for_marker(const Schema& schema, float marker, TimeKind kind = TimeKind::kNone);

// A piece with the schema's features, in which its markers are missing. `own` says how the piece
// was read; those markers are gone already.
Piece without_markers(Piece piece, const Schema& schema, const Reading& own);

}  // namespace treering
