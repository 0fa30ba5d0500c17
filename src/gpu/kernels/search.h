#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/growing_trees.h"

namespace treering::gpu {

inline constexpr std::uint32_t kSearchThreads = 128;
// A block orders up to this many categories in shared memory.
inline constexpr std::uint32_t kCategoriesInShared = 1024;

struct alignas(16) OrderedCategory {
  std::uint64_t key;  // it sorts as the leaf's weight does
  std::uint32_t code;
};

// Indices in the layout, with kNone for padding.
struct ColumnList {
  const std::uint32_t* data = nullptr;
  std::uint32_t count = 0;
  std::uint32_t tree_stride = 0;  // 0 if all trees have the same

  constexpr std::uint32_t at(std::uint32_t tree, std::uint32_t index) const {
    return index < count ? data[std::size_t{tree} * tree_stride + index] : kNone;
  }
};

// The columns by who searches them. A column that is in no list must have no sums.
struct SearchColumns {
  ColumnList narrow;  // a thread each
  ColumnList wide;    // a warp each
  ColumnList runs;    // a block each: the categorical ones whose categories are ordered
  const std::uint32_t* first_places = nullptr;  // for each of the runs, in a task's `order`
  std::uint32_t places = 0;

  constexpr std::uint32_t narrow_blocks() const {
    return (narrow.count + kSearchThreads - 1) / kSearchThreads;
  }
  // For a node: one for each of the runs, for each wide column, and for each block of narrow ones.
  constexpr std::uint32_t candidates() const { return runs.count + wide.count + narrow_blocks(); }
};

// A node's best split.
struct FoundSplit {
  Candidate candidate;
  std::uint32_t column = 0;
  std::uint32_t size = 0;  // as in Condition
};

// Task i has the nodes 2i and 2i + 1.
struct Search {
  Layout layout;
  SearchColumns columns;
  std::uint32_t first_column = 0;  // only these are searched
  std::uint32_t end_column = 0;
  std::uint32_t max_categories = 0;  // that a split lists

  Tasks tasks;
  const std::uint8_t* masks = nullptr;
  GradientSum* built = nullptr;       // the sums over all workers, task by task; they become zeros
  GradientSum* histograms = nullptr;  // those that are kept
  bool has_children = true;           // false if no histogram of this batch will be read again

  // Scratch.
  Candidate* candidates = nullptr;     // for each node, `columns.candidates()`
  OrderedCategory* order = nullptr;    // for each task, `columns.places`
  std::uint16_t* run_lists = nullptr;  // for each node and each of the runs, `max_categories`

  // The results for each node.
  FoundSplit* found = nullptr;
  std::uint16_t* categories = nullptr;  // ascending
};

// Keeps the built histograms, derives the siblings', and finds each node's best split.
void find_splits(cudaStream_t stream, const Search& search);

// CUDA loads a kernel on first use, and for that may wait until the GPU is idle. Behind a
// collective with a dead peer, that is never.
void load_search_kernels();

}  // namespace treering::gpu
