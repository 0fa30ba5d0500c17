#include "gpu/kernels/common.cuh"
#include "gpu/kernels/trees.h"

namespace treering::gpu {
namespace {

__device__ std::uint32_t leaf_of(const RawRows& rows, std::uint32_t row, const Forest& forest,
                                 const TreePlace& tree) {
  const Node* const nodes = forest.nodes + tree.first_node;
  std::uint32_t at = 0;
  while (!nodes[at].is_leaf()) {
    const Node& node = nodes[at];
    const float value = rows.value(row, node.feature);
    at = node.sends_left(value, forest.categories + tree.first_category) ? node.left : node.right;
  }
  return at;
}

__global__ void walk_to_margins(RawRows rows, Forest forest, Scores<float> margins) {
  const std::uint32_t row = thread_index();
  for (std::uint32_t i = 0; row < rows.count && i < forest.count; ++i) {
    const TreePlace tree = forest.trees[i];
    margins.output(tree.output)[row] +=
        forest.nodes[tree.first_node + leaf_of(rows, row, forest, tree)].value;
  }
}

}  // namespace

void add_trees(cudaStream_t stream, const RawRows& rows, const Forest& forest,
               Scores<float> margins) {
  Launch{"predict", stream, blocks_for(rows.count)}(walk_to_margins, rows, forest, margins);
}

}  // namespace treering::gpu
