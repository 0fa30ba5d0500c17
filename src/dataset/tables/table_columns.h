#pragma once

// Matches a table's columns, times and base margins with those of a model, or of earlier batches.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/schema/column_kind.h"
#include "dataset/tables/table.h"
#include "dataset/views.h"

namespace treering {

// Whether the column is known not to hold codes.
bool declared_numeric(const Schema& schema, std::size_t feature);

bool has_values(const Table& table, std::size_t feature);

// Where a table has each of a schema's features.
struct ColumnOrder {
  std::vector<std::uint32_t> sources;  // empty if they are in place

  std::size_t operator[](std::size_t feature) const {
    return sources.empty() ? feature : sources[feature];
  }
};

// Refuses other columns than those of `owner`, such as "the model". Sparse rows may be narrower.
ColumnOrder match_columns(const Table& table, const Schema& schema, std::string_view owner,
                          Naming naming = Naming::kSameNames);

// Returns the recoding that gives the table's values the columns and codes of `schema`.
Recoding plan_recoding(const Table& table, const Schema& schema, std::string_view owner,
                       Naming naming = Naming::kSameNames);

// Refuses plain numbers for a model's time feature, and times for any other.
void require_same_times(const Table& table, const Schema& model, Naming naming);

// Refuses rows without base margins, if the model was trained with them.
void require_base_margins(const Dataset& data, const Schema& model);

// Returns the time features that `table` has once it holds the rows of `batch` too.
std::vector<TimeFeature> joined_times(const Table& table, const Table& batch);

}  // namespace treering
