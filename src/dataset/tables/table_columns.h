#pragma once

// How the columns of a table meet those of a model, or of another table.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/tables/table.h"
#include "dataset/views.h"

namespace treering {

// What a column's values are. Of the kinds that workers have, the last in this order prevails.
enum class ColumnKind : std::uint8_t { kNumbers, kCodes, kNames };

ColumnKind kind_of(const Schema& schema, std::size_t feature);
std::string_view describe(ColumnKind kind);

// Whether the column is known not to hold codes.
bool declared_numeric(const Schema& schema, std::size_t feature);

// "the column 'age'", or "column 3"
std::string column_name(const Schema& schema, std::size_t feature);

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

// What gives the table's values the columns and codes of `schema`.
Recoding plan_recoding(const Table& table, const Schema& schema, std::string_view owner,
                       Naming naming = Naming::kSameNames);

}  // namespace treering
