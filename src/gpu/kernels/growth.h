#pragma once

// The device's grower: what learn/tree/grower.cc does for depth-wise trees, without asking the
// host. The tasks of a level lie tree by tree, each tree's at the start of a stretch of fixed
// length.

#include "gpu/kernels/search.h"
#include "gpu/kernels/trees.h"
#include "learn/tree/random_draws.h"

namespace treering::gpu {

// How much a tree has of each.
struct TreeSizes {
  std::uint32_t nodes = 0;
  std::uint32_t categories = 0;
  std::uint32_t histograms = 0;
  std::uint32_t tasks = 0;  // in the next level
};

// Trees as a model keeps them, with the strides of NodeRows.
struct GrownTrees {
  TreeSizes* sizes = nullptr;
  Node* nodes = nullptr;
  std::uint32_t* categories = nullptr;
};

// Where each node's allowed columns start among the masks that the search is given.
struct MaskPlaces {
  bool any = false;
  std::size_t tree_stride = 0;
  std::size_t level_stride = 0;

  constexpr std::size_t of(std::uint32_t tree, std::uint32_t depth) const {
    return any ? tree * tree_stride + depth * level_stride : SearchNode::kAllColumns;
  }
};

struct Growth {
  Layout layout;
  NodeRows rows;
  GrownTrees trees;
  TreeRules* rules = nullptr;
  float* values = nullptr;  // the leaves', by tree and node
  std::uint32_t histograms_in_tree = 0;
  MaskPlaces masks;
};

// What the roots are made from. The arrays are by output.
struct Roots {
  NodeRule rule;  // with units of 1
  std::uint32_t first_output = 0;
  const GradientScale* scales = nullptr;
  const GradientSum* totals = nullptr;
  TreePlace* places = nullptr;  // by tree; it gets where the tree lies among GrownTrees
};

// Starts each tree with one leaf, and writes one task for each.
void plant_trees(cudaStream_t stream, const Growth& growth, const Roots& roots, Task* tasks);

// Makes the splits that `search` has found, and writes the next level's tasks.
void grow_level(cudaStream_t stream, const Growth& growth, const Search& search, const Tasks& next);

// Copies as much of the trees as is filled. `to` may be in pinned host memory.
void copy_trees(cudaStream_t stream, const Growth& growth, const GrownTrees& to);

// The limits on columns that differ from node to node.
struct NodeColumns {
  float fraction = 1;
  const ColumnKeys* keys = nullptr;  // by tree
  std::uint32_t groups = 0;          // of the interaction constraints
  const std::uint32_t* group_starts = nullptr;
  const std::uint32_t* group_columns = nullptr;
};

// Gives each of the tasks' nodes a mask of its own in `out`, in place of its level's in `masks`.
void mask_nodes(cudaStream_t stream, const Growth& growth, const Tasks& tasks,
                const NodeColumns& columns, const std::uint8_t* masks, std::uint8_t* out);

// No tree that the device grows is deeper.
inline constexpr std::uint32_t kMostLevels = 32;

}  // namespace treering::gpu
