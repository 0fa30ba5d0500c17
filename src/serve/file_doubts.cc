#include "serve/file_doubts.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/phrase.h"
#include "dataset/tables/table_columns.h"
#include "model/tree_walk.h"

namespace treering {
namespace {

// Returns true if the feature's thresholds reach the thousands, and those below 1000 are whole
// numbers. Halves count too, since other trainers put thresholds midway between values.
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
                           std::string_view data) {
  for (const std::uint32_t feature : features) {
    if (!counts_thousands(model, feature)) continue;
    throw OptionError(phrase(
        "in {}, {} has numbers of the form 1.200, but the model was trained on whole numbers in "
        "the thousands\n  next: add {} to read that as 1200, or {} to read "
        "it as 1.2",
        data, column_name(model.schema, feature), Option{"thousands", "."},
        Option{"decimal", "."}));
  }
}

void check_first_index(const Model& model, std::size_t width, std::string_view data) {
  if (width != std::size_t{model.schema.features} + 1 || !splits_on(model)(0)) return;
  throw OptionError(phrase(
      "the indices in {} seem to count from 1: it has the index {}, which the model lacks, and "
      "not the index 0, which the model uses\n  next: add {}, or {} if they count from 0",
      data, width - 1, Option{"indexing-mode", "1"}, Option{"indexing-mode", "0"}));
}

void check_doubts(const FileDoubts& doubts, const Table& table, const Model& model, Naming naming) {
  constexpr std::string_view kData = "the file";
  if (table.rows() == 0 || model.trees.empty()) return;
  if (doubts.first_index && table.schema.features > model.schema.features && !has_values(table, 0))
    check_first_index(model, table.schema.features, kData);
  if (doubts.points.empty()) return;
  const ColumnOrder order = match_columns(table, model.schema, "the model", naming);
  std::vector<std::uint32_t> features;
  for (std::uint32_t feature = 0; feature < model.schema.features; ++feature) {
    if (std::ranges::binary_search(doubts.points, order[feature])) features.push_back(feature);
  }
  check_doubtful_points(model, features, kData);
}

}  // namespace treering
