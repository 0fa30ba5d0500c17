#pragma once

// Prepares new nodes for partitioning. Both growers' kernels call these, a thread for each node.

#include "gpu/kernels/growing_trees.h"

namespace treering::gpu {

__device__ inline std::uint64_t pack_cells(const void* first, std::uint32_t top_byte) {
  return reinterpret_cast<std::uint64_t>(first) | std::uint64_t{top_byte} << Route::kAddressBits;
}

// All rows of a leaf read the same cell, which may be any byte that exists.
__device__ inline void open_leaf(const NodeRows& rows, std::uint32_t tree, std::uint32_t node,
                                 std::uint32_t parent) {
  rows.routes[rows.index(tree, node)] = {pack_cells(rows.new_nodes, 0), node, 0};
  rows.conditions[rows.index(tree, node)].column = kNone;
  rows.parents[rows.index(tree, node)] = parent;
}

// Sets a bit for each code that goes right. `categories` are the tree's.
__device__ inline void write_set(const Condition& condition, const std::uint32_t* categories,
                                 std::uint32_t* set) {
  const std::uint32_t* next = categories + condition.first_category;
  const std::uint32_t* const end = next + condition.size;
  const std::uint32_t last = condition.bins / 32U;
  for (std::uint32_t word = 0; word <= last; ++word) {
    std::uint32_t bits = word == last && !condition.default_left ? 1U << condition.bins % 32 : 0;
    for (; next != end && *next / 32 == word; ++next) bits |= 1U << *next % 32;
    set[word] = bits;
  }
}

// For a sparse column, the detours serve as cells.
__device__ inline Route make_route(const Layout& layout, const NodeRows& rows, std::uint32_t tree,
                                   const BinSplit& split) {
  const Condition& condition = split.condition;
  const ColumnPlace place = layout.places[condition.column];
  const std::uint32_t missing_left = condition.default_left ? 1 : 0;
  if (!place.has_cells)
    return {pack_cells(rows.detours + tree * rows.row_stride, 1), split.left,
            1U << 16 | missing_left};
  const std::uint32_t top_byte = place.row_bytes | (place.two_bytes ? Route::kTwoBytes : 0) |
                                 (condition.categorical ? Route::kHasSet : 0);
  const std::uint32_t length = condition.bins + 1 - missing_left - condition.size;
  return {pack_cells(layout.cells + place.offset, top_byte), split.left,
          length << 16 | condition.size};
}

// The children start as empty leaves, at the two ends of their parent's range.
__device__ inline void open_split(const Layout& layout, const NodeRows& rows, std::uint32_t tree,
                                  const BinSplit& split) {
  const std::uint32_t at = rows.index(tree, split.node);
  const Route route = rows.routes[at] = make_route(layout, rows, tree, split);
  rows.conditions[at] = split.condition;
  if (route.has(Route::kHasSet)) {
    write_set(split.condition, rows.categories + tree * rows.category_stride,
              rows.right_sets + std::size_t{at} * rows.set_words);
  }
  const auto [begin, end] = rows.range(tree, split.node);
  open_leaf(rows, tree, split.left, split.node);
  open_leaf(rows, tree, split.left + 1, split.node);
  rows.ranges[rows.index(tree, split.left)] = {begin, begin};
  rows.ranges[rows.index(tree, split.left + 1)] = {end, end};
}

}  // namespace treering::gpu
