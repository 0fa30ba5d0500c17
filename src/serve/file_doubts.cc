#include "serve/file_doubts.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "dataset/tables/table_columns.h"
#include "serve/matched_rows.h"

namespace treering {
namespace {

// Whether the thresholds reach the thousands, and none below 1000 needs a decimal mark. Those of
// other trainers may lie halfway between two whole numbers.
bool counts_thousands(const Model& model, std::uint32_t feature) {
  bool large = false;
  for (const Tree& tree : model.trees) {
    for (const Node& node : tree.nodes) {
      if (node.is_leaf() || node.categorical || node.feature != feature) continue;
      const float size = std::abs(node.value);
      if (size < 1000 && std::fmod(size, 0.5F) != 0) return false;
      large = large || (size >= 1000 && size < std::numeric_limits<float>::max());
    }
  }
  return large;
}

}  // namespace

void check_doubtful_points(const Model& model, const std::vector<std::uint32_t>& features,
                           std::string_view data, std::string_view prefix) {
  for (const std::uint32_t feature : features) {
    if (!counts_thousands(model, feature)) continue;
    refuse(
        "in {0}, {1} has numbers of the form 1.200, but the model was trained on whole numbers in "
        "the thousands\n  next: add {2}thousands=. to read that as 1200, or {2}decimal=. to read "
        "it as 1.2",
        data, column_name(model.schema, feature), prefix);
  }
}

void check_first_index(const Model& model, std::size_t width, std::string_view data,
                       std::string_view option) {
  if (width != std::size_t{model.schema.features} + 1 || !splits_on(model)(0)) return;
  refuse(
      "the indices in {0} seem to count from 1: it has the index {1}, which the model lacks, and "
      "not the index 0, which the model uses\n  next: add {2}1, or {2}0 if they count from 0",
      data, width - 1, option);
}

void check_doubts(const FileDoubts& doubts, const Table& table, const Model& model, Naming naming) {
  constexpr std::string_view kData = "the file";
  if (table.rows() == 0 || model.trees.empty()) return;
  if (doubts.first_index && table.schema.features > model.schema.features && !has_values(table, 0))
    check_first_index(model, table.schema.features, kData, "?indexing_mode=");
  if (doubts.points.empty()) return;
  const ColumnOrder order = match_columns(table, model.schema, "the model", naming);
  std::vector<std::uint32_t> features;
  for (std::uint32_t feature = 0; feature < model.schema.features; ++feature) {
    if (std::ranges::binary_search(doubts.points, order[feature])) features.push_back(feature);
  }
  check_doubtful_points(model, features, kData, "?");
}

}  // namespace treering
