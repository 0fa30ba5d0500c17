#include "serve/matched_rows.h"

#include <algorithm>

#include "dataset/categories/table_categories.h"

namespace treering {

MatchedRows match_rows(const Table& table, const Model& model, Naming naming) {
  constexpr std::string_view kData = "the data";
  UnknownCategories unknown;
  Dataset data = table.values_for(model.schema, naming, &unknown);
  unknown.check_types(model.schema, kData);
  require_declared_codes(table, model.schema, naming, splits_on(model));
  return {std::move(data), unknown.warning(model.schema, kData)};
}

std::function<bool(std::size_t feature)> splits_on(const Model& model) {
  return [&model](std::size_t feature) {
    return std::ranges::any_of(model.trees, [&](const Tree& tree) {
      return std::ranges::any_of(
          tree.nodes, [&](const Node& node) { return !node.is_leaf() && node.feature == feature; });
    });
  };
}

}  // namespace treering
