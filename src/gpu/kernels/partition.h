#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/growing_trees.h"

namespace treering::gpu {

// All that partitioning reads, and its scratch memory for sparse columns.
struct Partitioning {
  Layout layout;
  SparseBins sparse;
  std::uint32_t multiprocessors = 0;
  std::uint32_t* readers = nullptr;      // by tree and column
  std::uint32_t* tile_starts = nullptr;  // by tree and node
};

// Makes splits that the host has chosen the latest ones of tree 0. Their children are consecutive.
void open_splits(cudaStream_t stream, const Layout& layout, const NodeRows& rows,
                 const BinSplit* splits, std::uint32_t count);

// Moves the rows of each tree's latest splits to their children. With `list`, the children's
// sampled rows are listed, in no fixed order; sums of integers do not depend on it.
void partition(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows, bool list);

struct Leaves {
  const float* values = nullptr;  // by tree and node
  Scores<float> margins;          // an output for each tree
  bool after_splits = true;       // false if the rows have passed the latest splits already
};

// Adds each row's leaf to its margin, whether the row is sampled or not. The last splits of a tree
// thus need no partitioning.
void add_leaves(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows,
                const Leaves& leaves);

}  // namespace treering::gpu
