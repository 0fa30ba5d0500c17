#pragma once

// Whether a column is numbers or text is decided over all workers' rows. A column that is judged to
// be numbers in spite of some words is then read strictly, which shows the user the first of them.

#include <optional>
#include <string>
#include <vector>

#include "base/schema.h"
#include "formats/parsed_chunk.h"

namespace treering {

constexpr TimeKind time_of(ColumnType type) {
  if (type == ColumnType::kDate) return TimeKind::kDate;
  return type == ColumnType::kClock ? TimeKind::kClock : TimeKind::kNone;
}

ColumnType judge_by_cells(const CellCounts& counts);

// For a column that `judge_by_cells` took for text. Catches true and false, and measurements with a
// common placeholder such as "unknown".
ColumnType judge_by_distinct_values(const std::vector<std::string>& values);

// Whether a text column has a different value in almost every row.
bool is_identifier(const CellCounts& counts, std::size_t distinct);

// A stricter type that refuses the odd cell, if a column that was read as kNumber mixes its kinds.
std::optional<ColumnType> type_against_mixing(const ParsedChunk& chunk, std::size_t feature);

// The types in which to read data for a schema: each feature's, then the label's.
std::vector<ColumnType> column_types(const Schema& schema);

// As `column_types`, for a model's schema: its categorical features with no names hold codes.
std::vector<ColumnType> types_for_model(const Schema& schema);

}  // namespace treering
