#pragma once

#include <cstdint>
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

}  // namespace treering
