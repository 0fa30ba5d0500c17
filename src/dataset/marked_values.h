#pragma once

// Applies the markers of missing values, such as -999, to rows that have been parsed already.

#include "base/schema.h"
#include "dataset/views.h"
#include "formats/parsed_chunk.h"

namespace treering {

// Replaces the schema's markers with NaN, in a chunk that has its features.
void apply_markers(ParsedChunk& chunk, const Schema& schema);

// Makes `marker` missing in the features that hold that kind of time or, for kNone, plain numbers.
Recoding recoding_for_marker(const Schema& schema, float marker, TimeKind kind = TimeKind::kNone);

// A view of `piece` in which the schema's markers are missing. `own` says how the piece was read,
// so its markers have been applied already.
Piece without_markers(Piece piece, const Schema& schema, const Reading& own);

}  // namespace treering
