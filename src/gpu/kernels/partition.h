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

// The rows of a latest split on a sparse column go the default way, unless this marks them.
void find_detours(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows);

// Moves the rows of each tree's latest splits to their children. With `list`, the children's
// sampled rows are listed, in no fixed order; sums of integers do not depend on it.
void partition(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows, bool list);

}  // namespace treering::gpu
