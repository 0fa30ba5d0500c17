#include "learn/node_rule.h"

#include <algorithm>
#include <cmath>

#include "learn/params.h"

namespace treering {

NodeRule make_node_rule(const Params& params, const GradientScale& scale) {
  return {.split = params.split_rule(scale),
          .gamma = params.gamma,
          .rate = params.eta / static_cast<float>(params.num_parallel_tree),
          .max_depth = params.max_depth > 0 ? params.max_depth : kMaxDepth,
          .max_leaves = params.max_leaves > 0 ? params.max_leaves : UINT32_MAX};
}

void refuse_overflow(const Tree& tree, std::size_t round) {
  if (std::ranges::all_of(tree.nodes, [](const Node& node) { return std::isfinite(node.weight); }))
    return;
  refuse(
      "a leaf's value overflowed in round {}\n  next: scale the labels down, lower eta, or raise "
      "lambda",
      round);
}

}  // namespace treering
