#include "train/checkpoints/checkpoint_check.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "base/error.h"

namespace treering {
namespace {

using ColumnsByFeature = std::unordered_map<std::uint32_t, Column>;

void require(bool sound, std::string_view problem) {
  if (!sound) refuse("{}", problem);
}

bool is_positive(double value) { return std::isfinite(value) && value > 0; }

void check_cuts(const BinLayout& layout) {
  require(std::ranges::none_of(layout.cuts, [](float cut) { return std::isnan(cut); }),
          "a cut is not a number");
  std::size_t unused = layout.cuts.size();
  for (const Column& column : layout.columns) {
    if (column.categorical) {
      require(column.first_cut == 0 && column.bounded, "a categorical column has cuts");
      continue;
    }
    require(column.bins <= unused && column.first_cut <= layout.cuts.size() - column.bins,
            "a column's cuts are out of range");
    unused -= column.bins;
    require(std::ranges::is_sorted(layout.cuts_of(column)), "a column's cuts are out of order");
  }
}

ColumnsByFeature check_layout(const BinLayout& layout) {
  require(layout.dense_columns <= layout.columns.size(), "its columns do not match its features");
  ColumnsByFeature by_feature;
  std::uint64_t slots = 0;
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    const Column& column = layout.columns[i];
    const bool leads = i == 0 || i == layout.dense_columns;
    require(column.feature < kMaxFeatures && by_feature.emplace(column.feature, column).second &&
                (leads || layout.columns[i - 1].feature < column.feature),
            "its columns do not match its features");
    const bool dense = i < layout.dense_columns;
    const std::uint32_t values = column.codes();
    require(column.bins > 0 && column.bins <= kMaxBins && values > 1 &&
                (!dense || values <= kByteCodes) && column.first_slot == slots,
            "a column's bins are out of range");
    slots += dense ? values : column.bins;
  }
  require(slots == layout.slots, "its bins do not add up");
  check_cuts(layout);
  return by_feature;
}

void check_split(const Tree& tree, const Node& node, const ColumnsByFeature& columns) {
  require(columns.contains(node.feature), "a split's feature is out of range");
  const Column& column = columns.at(node.feature);
  require(node.categorical == column.categorical, "a split is not of its feature's type");
  const auto codes = tree.categories_of(node);
  require(std::ranges::adjacent_find(codes, std::greater_equal{}) == codes.end() &&
              (codes.empty() || (node.categorical && codes.back() < column.bins)),
          "a split's categories are out of range");
}

// As the grower numbers them: children lie side by side, after their parent.
void check_tree(const Tree& tree, const ColumnsByFeature& columns) {
  require(!tree.nodes.empty(), "a tree has no nodes");
  std::vector<bool> has_parent(tree.nodes.size());
  std::size_t unused = tree.categories.size();
  for (std::size_t id = 0; id < tree.nodes.size(); ++id) {
    const Node& node = tree.nodes[id];
    require(id == 0 || has_parent[id], "a tree's nodes do not form a tree");
    require(std::isfinite(node.value) && std::isfinite(node.gain) && std::isfinite(node.cover),
            "a node has a number that is not finite");
    require(node.category_count <= unused &&
                node.first_category <= tree.categories.size() - node.category_count,
            "a split's categories are out of range");
    unused -= node.category_count;
    if (node.is_leaf()) {
      require(node.right == 0 && node.feature == 0 && !node.categorical && !node.default_left,
              "a leaf has parts of a split");
      continue;
    }
    require(node.left > id && node.right == node.left + std::size_t{1} &&
                node.right < tree.nodes.size() && !has_parent[node.left] && !has_parent[node.right],
            "a tree's nodes do not form a tree");
    has_parent[node.left] = has_parent[node.right] = true;
    check_split(tree, node, columns);
  }
}

void check_record(const RoundRecord& record, std::size_t outputs, const ColumnsByFeature& columns) {
  const std::size_t parallel = record.trees.size() / outputs;
  require(parallel > 0 && record.trees.size() % outputs == 0,
          "a round's trees do not match the outputs");
  for (std::size_t i = 0; i < record.trees.size(); ++i) {
    require(record.trees[i].output == i / parallel, "a round's trees do not match the outputs");
    check_tree(record.trees[i], columns);
  }
}

}  // namespace

void check_saved_run(const SavedRun& saved) {
  const TrainingPlan& plan = saved.header.plan;
  for (const SetTotals& totals : plan.totals) {
    require(totals.rows > 0 && is_positive(totals.weight) && is_positive(totals.weight_scale),
            "a set's rows or weights are out of range");
  }
  require(!plan.base_score.empty() &&
              std::ranges::all_of(plan.base_score, [](float at) { return std::isfinite(at); }),
          "its base score is missing or not finite");
  const ColumnsByFeature columns = check_layout(plan.layout);
  for (const RoundRecord& record : saved.records)
    check_record(record, plan.base_score.size(), columns);
}

}  // namespace treering
