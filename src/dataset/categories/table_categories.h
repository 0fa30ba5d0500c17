#pragma once

// Matches the categories in a table's columns with those of a model.

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "dataset/categories/unknown_categories.h"
#include "dataset/tables/table_columns.h"

namespace treering {

// Returns the map from a column's values to the codes of a feature with named categories, or
// nothing if the codes already agree. The map is empty if the column's numbers cannot be matched.
std::optional<CodeMap> map_to_categories(const Table& table, std::size_t source,
                                         const Categories& categories);

// The same for a feature whose categories have no names. Only a text file's column needs a map,
// since its cells are the codes.
std::optional<CodeMap> map_to_codes(const Table& table, std::size_t source);

// Adds the values that `recoding`, which is the table's for `model`, makes missing. It reads only
// the columns that may have any.
void find_unknown_categories(const Table& table, const Schema& model, const Recoding& recoding,
                             UnknownCategories& unknown);

// Where the model has no names for a feature's categories, it takes a column's own codes. Refuses
// a column whose codes are arbitrary, as nobody declared them, if the feature `is_used`.
void require_declared_codes(const Table& table, const Schema& model, Naming naming,
                            const std::function<bool(std::size_t feature)>& is_used);

// Collective, and refuses on all ranks together. Checks the categories of sets that are scored
// against the model's, and returns a warning that counts the new ones, or nothing.
std::string check_categories(Group& group, std::span<const NamedTable> sets, const Schema& model,
                             const std::function<bool(std::size_t feature)>& is_used);

}  // namespace treering
