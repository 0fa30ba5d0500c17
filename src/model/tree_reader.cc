#include "model/tree_reader.h"

#include <algorithm>
#include <cmath>

#include "model/json_fields.h"

namespace treering {
namespace {

constexpr std::uint32_t kMaxCode = 1U << 24;

template <class T>
std::vector<T> column(const Json& json, const char* key, std::size_t size, bool optional = false) {
  if (optional && !json.contains(key)) return std::vector<T>(size);
  std::vector<T> values = list_at<T>(json, key);
  if (values.size() != size) refuse("a tree's {} has the wrong length", key);
  return values;
}

void read_split_categories(const Json& json, Tree& tree) {
  tree.categories = list_at<std::uint32_t>(json, "categories");
  require(std::ranges::all_of(tree.categories, [](std::uint32_t code) { return code < kMaxCode; }),
          "a category's code is out of range");
  const auto nodes = list_at<std::size_t>(json, "categories_nodes");
  const auto starts = column<std::uint32_t>(json, "categories_segments", nodes.size());
  const auto sizes = column<std::uint32_t>(json, "categories_sizes", nodes.size());
  std::vector<bool> listed(tree.nodes.size());
  std::size_t end = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    require(nodes[i] < tree.nodes.size() && starts[i] == end &&
                sizes[i] <= tree.categories.size() - end,
            "a split's categories are out of range");
    end += sizes[i];
    std::ranges::sort(std::span(tree.categories).subspan(starts[i], sizes[i]));
    Node& node = tree.nodes[nodes[i]];
    if (!node.categorical) continue;
    node.first_category = starts[i];
    node.category_count = sizes[i];
    listed[nodes[i]] = true;
  }
  for (std::size_t i = 0; i < listed.size(); ++i)
    require(listed[i] || !tree.nodes[i].categorical, "a split's categories are missing");
}

// A NaN threshold becomes the lowest float, which is equivalent: no value is below either.
float threshold_of(float value, bool categorical) {
  return std::isnan(value) && !categorical ? std::numeric_limits<float>::lowest()
                                           : to_finite(value);
}

// Reads the nodes that are reachable from the root, and appends the leaves' ids to `leaves`. Nodes
// that XGBoost pruned stay blank.
Tree read_shape(const Json& json, std::uint32_t features, bool of_vectors,
                std::vector<std::uint32_t>& leaves) {
  const auto left = list_at<std::int32_t>(json, "left_children");
  const std::size_t size = left.size();
  require(size > 0, "a tree has no nodes");
  const auto right = column<std::int32_t>(json, "right_children", size);
  const auto feature = column<std::int64_t>(json, "split_indices", size);
  const auto value = column<float>(json, "split_conditions", size);
  const auto default_left = column<int>(json, "default_left", size);
  const auto type = column<int>(json, "split_type", size, !json.contains("categories"));
  const auto gain = column<float>(json, "loss_changes", size, of_vectors);
  const auto cover = column<float>(json, "sum_hessian", size, of_vectors);
  const auto weight =
      of_vectors ? std::vector<float>(size) : column<float>(json, "base_weights", size);

  Tree tree{.nodes = std::vector<Node>(size)};
  // No node has two parents and the root has none, so no walk from the root can loop.
  std::vector<bool> has_parent(size);
  std::vector<std::uint32_t> waiting = {0};
  const auto adopt = [&](std::int32_t child) {
    const auto index = static_cast<std::uint32_t>(child);
    require(child > 0 && index < size && !has_parent[index], "a tree's nodes do not form a tree");
    has_parent[index] = true;
    return waiting.emplace_back(index);
  };
  while (!waiting.empty()) {
    const std::uint32_t i = waiting.back();
    waiting.pop_back();
    Node& node = tree.nodes[i];
    node = {.value = value[i],
            .gain = to_finite(gain[i]),
            .cover = to_finite(cover[i]),
            .weight = to_finite(weight[i])};
    if (left[i] == -1) {
      require(of_vectors || right[i] <= 0, "a split has only one child");
      leaves.push_back(i);
      continue;
    }
    require(feature[i] >= 0 && std::cmp_less(feature[i], features),
            "a split's feature is out of range");
    node.left = adopt(left[i]);
    node.right = adopt(right[i]);
    node.feature = static_cast<std::uint32_t>(feature[i]);
    node.default_left = default_left[i] != 0;
    node.categorical = type[i] != 0;
    node.value = threshold_of(value[i], node.categorical);
  }
  // XGBoost's pruning leaves unreachable nodes, which it counts in num_deleted.
  Json counts = json.at("tree_param");
  if (counts.contains("num_deleted")) {
    auto& text = counts.at("num_deleted").get_ref<std::string&>();
    if (text.ends_with(kNeedsNewXgboost)) text.resize(text.size() - kNeedsNewXgboost.size());
  }
  const auto unreached = static_cast<std::uint32_t>(std::ranges::count(has_parent, false) - 1);
  require(count_at(counts, "num_nodes", static_cast<std::uint32_t>(size)) == size &&
              count_at(counts, "num_deleted", unreached) == unreached,
          "a tree's nodes do not match its num_nodes and num_deleted");
  read_split_categories(json, tree);
  return tree;
}

// Newer files keep leaf vectors in a separate list, and a leaf's right child is its index there.
std::vector<Tree> one_tree_per_output(const Json& json, Tree shape,
                                      std::span<const std::uint32_t> leaves,
                                      std::uint32_t outputs) {
  const bool apart = json.contains("leaf_weights");
  const auto values = list_at<float>(json, apart ? "leaf_weights" : "base_weights");
  const auto places = list_at<std::int32_t>(json, "right_children");
  const std::size_t vectors = values.size() / outputs;
  require(2 * vectors > shape.nodes.size(), "a tree has too few leaf vectors");
  for (Node& node : shape.nodes) node.gain /= static_cast<float>(outputs);
  std::vector<Tree> trees(outputs, shape);
  for (const std::uint32_t leaf : leaves) {
    const std::size_t place = apart ? static_cast<std::size_t>(places[leaf]) : leaf;
    require(place < vectors, "a leaf's vector is out of range");
    for (std::uint32_t k = 0; k < outputs; ++k) {
      Node& node = trees[k].nodes[leaf];
      node.value = node.weight = values[place * outputs + k];
      trees[k].output = k;
    }
  }
  return trees;
}

}  // namespace

std::vector<Tree> read_tree(const Json& json, const Model& model, std::uint32_t output,
                            float scale) {
  const std::uint32_t width = count_at(json.at("tree_param"), "size_leaf_vector", 1);
  require(output < model.outputs() && (width <= 1 || width == model.outputs()),
          "a tree is for an output that the model does not have");
  std::vector<std::uint32_t> leaves;
  std::vector<Tree> trees;
  trees.push_back(read_shape(json, model.schema.features, width > 1, leaves));
  trees[0].output = output;
  if (width > 1) trees = one_tree_per_output(json, std::move(trees[0]), leaves, width);
  for (Tree& tree : trees) {
    for (const std::uint32_t leaf : leaves) {
      tree.nodes[leaf].value *= scale;
      require(std::isfinite(tree.nodes[leaf].value), "a leaf is not a finite number");
    }
  }
  return trees;
}

}  // namespace treering
