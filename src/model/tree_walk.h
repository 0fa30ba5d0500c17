#pragma once

// Ways to visit the nodes of trees, and to find the features that they split on.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "model/model.h"

namespace treering {

// A categorical split asks whether the value is listed, and listed values go right.
constexpr std::uint32_t yes_child(const Node& node) {
  return node.categorical ? node.right : node.left;
}
constexpr std::uint32_t no_child(const Node& node) {
  return node.categorical ? node.left : node.right;
}
constexpr std::uint32_t missing_child(const Node& node) {
  return node.default_left ? node.left : node.right;
}

// Calls `enter(id, node, depth)` in preorder, left child first, and `leave(id, depth)` after a
// split's children. It does not recurse, since a tree may be very deep.
template <class Enter, class Leave>
void walk_tree(const Tree& tree, Enter enter, Leave leave) {
  struct Visit {
    std::uint32_t id;
    std::size_t depth;
    bool leaving = false;
  };
  for (std::vector<Visit> steps = {{0, 0}}; !steps.empty();) {
    const auto [id, depth, leaving] = steps.back();
    steps.pop_back();
    const Node& node = tree.nodes[id];
    if (leaving) {
      leave(id, depth);
      continue;
    }
    enter(id, node, depth);
    if (node.is_leaf()) continue;
    steps.insert(steps.end(), {{id, depth, true}, {node.right, depth + 1}, {node.left, depth + 1}});
  }
}

template <class Enter>
void walk_tree(const Tree& tree, Enter enter) {
  walk_tree(tree, enter, [](std::uint32_t /*id*/, std::size_t /*depth*/) {});
}

template <class Visit>
void for_each_split(std::span<const Tree> trees, Visit visit) {
  for (const Tree& tree : trees) {
    for (const Node& node : tree.nodes) {
      if (!node.is_leaf()) visit(node);
    }
  }
}

// Returns the features that the trees split on, in ascending order. An index into this list is
// called an input. Storing rows by input makes memory depend on the trees, not on the data's width.
inline std::vector<std::uint32_t> used_features(std::span<const Tree> trees) {
  std::vector<std::uint32_t> features;
  std::vector<bool> seen;
  for_each_split(trees, [&](const Node& node) {
    if (node.feature >= seen.size()) seen.resize(node.feature + std::size_t{1});
    if (!seen[node.feature]) features.push_back(node.feature);
    seen[node.feature] = true;
  });
  std::ranges::sort(features);
  return features;
}

// Returns a predicate for whether any tree splits on a feature. The model must outlive it.
inline std::function<bool(std::size_t feature)> splits_on(const Model& model) {
  return [&model](std::size_t feature) {
    return std::ranges::any_of(model.trees, [&](const Tree& tree) {
      return std::ranges::any_of(
          tree.nodes, [&](const Node& node) { return !node.is_leaf() && node.feature == feature; });
    });
  };
}

}  // namespace treering
