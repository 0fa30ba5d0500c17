#pragma once

// The state of the trees that a GPU grows together. The host's grower sets it for one tree, a batch
// of nodes at a time. The device's grower sets it for several trees, a level at a time.

#include <array>
#include <cstddef>
#include <cstdint>

#include "gpu/kernels/bins.h"
#include "learn/tree/node_rule.h"
#include "learn/tree/score_bound.h"

namespace treering::gpu {

// Gives the integers of GradientScale::to_fixed_point without double precision, which is slow on
// most GPUs. A scale is a power of two that may be beyond a float's range, so it has two factors.
struct FloatScale {
  std::array<float, 2> gradient;
  std::array<float, 2> hessian;

  constexpr explicit FloatScale(GradientScale scale)
      : gradient{first_factor(scale.gradient),
                 static_cast<float>(scale.gradient / first_factor(scale.gradient))},
        hessian{first_factor(scale.hessian),
                static_cast<float>(scale.hessian / first_factor(scale.hessian))} {}

 private:
  static constexpr float first_factor(double scale) {
    return static_cast<float>(smaller(scale, 0x1p100));
  }
};

// What stays the same while a tree grows.
struct TreeRules {
  NodeRule node;
  ScoreBound bound;
  FloatScale scale;
  std::uint32_t output;

  constexpr TreeRules(const NodeRule& rule, GradientScale of_output, std::uint32_t its_output)
      : node(rule), bound(rule.split), scale(of_output), output(its_output) {}
};

struct SearchNode {
  static constexpr std::size_t kAllColumns = SIZE_MAX;

  NodeState state;
  std::size_t mask = kAllColumns;  // where its allowed columns start among the batch's masks
  std::uint32_t node = kNone;
  std::uint32_t histogram = 0;
  bool wanted = false;
};

// No node, one node, or two siblings. One node's histogram is summed from its rows. The second
// node's place holds the parent's histogram, from which the other's follows by subtraction.
struct Task {
  std::array<SearchNode, 2> nodes;
  std::uint32_t tree = 0;
  std::uint32_t summed = 0;

  constexpr bool is_empty() const { return nodes[0].node == kNone; }
  constexpr bool has_two() const { return nodes[1].node != kNone; }
};

struct Tasks {
  Task* data = nullptr;
  std::uint32_t count = 0;
  const TreeRules* rules = nullptr;  // by tree
};

// What partitioning needs of a node for each of its rows, in one 16-byte load. A row goes right if
// its cell is in a range. A leaf is its own left child and has an empty range, so that no branch
// tells it from a split.
struct alignas(16) Route {
  // No address uses the top byte, which holds the bytes from one row's cell to the next, and these.
  static constexpr std::uint32_t kTwoBytes = 1U << 6;
  static constexpr std::uint32_t kHasSet = 1U
                                           << 7;  // the node's set of categories replaces the range
  static constexpr std::uint32_t kAddressBits = 56;

  std::uint64_t cells;  // the address of the first row's cell
  std::uint32_t left;
  std::uint32_t range;  // its start, and its length in the high half

  constexpr std::uint32_t top_byte() const {
    return static_cast<std::uint32_t>(cells >> kAddressBits);
  }
  constexpr bool has(std::uint32_t flag) const { return (top_byte() & flag) != 0; }
  constexpr std::uint64_t address_of(std::uint32_t row) const {
    return (cells & ((std::uint64_t{1} << kAddressBits) - 1)) +
           std::uint64_t{row} * (top_byte() % kTwoBytes);
  }
  constexpr bool is_in_range(std::uint32_t cell) const {
    return cell - (range & 0xFFFF) < range >> 16;
  }
};

// A node's split in terms of bins.
struct Condition {
  std::uint32_t column = kNone;  // in a leaf
  std::uint32_t first_category = 0;
  std::uint16_t size = 0;  // the bins that go left, or the categories that go right
  std::uint16_t bins = 0;
  bool categorical = false;
  bool default_left = false;

  // `categories` are the tree's.
  constexpr bool sends_left(std::uint32_t bin, const std::uint32_t* categories) const {
    if (bin == bins) return default_left;
    return categorical ? !is_among(categories + first_category, size, bin) : bin < size;
  }
};

struct RowRange {
  std::uint32_t begin;
  std::uint32_t end;
};

// The children of a tree's latest splits.
struct NewNodes {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

// The rows that a round's trees are grown from.
struct SampledRows {
  std::uint32_t* bits = nullptr;  // one for each row; all three are null if every row is taken
  std::uint32_t* list = nullptr;
  std::uint32_t* count = nullptr;

  constexpr bool has(std::uint32_t row) const {
    return bits == nullptr || (bits[row / 32] >> (row % 32) & 1) != 0;
  }
};

// Which rows are in which nodes. Each row has a position, which is the number of its node, so rows
// are partitioned in the order in which they lie in memory. A node's sampled rows are also a range
// of its tree's list, within its parent's range, which is what histograms need.
struct NodeRows {
  std::uint32_t trees = 0;
  std::uint32_t rows = 0;
  SampledRows sample;

  // By tree and row. Rows are padded to whole tiles, and the padding follows the last row.
  static constexpr std::uint32_t kTileRows = 4096;
  std::size_t row_stride = 0;
  void* positions = nullptr;
  bool wide_positions = false;  // 32 bits instead of 16
  bool all_at_root = true;      // no position has been written
  std::uint32_t* lists = nullptr;
  std::uint8_t* detours = nullptr;  // 1 if a sparse value does not send its row the default way

  // By tree and node.
  std::uint32_t node_stride = 0;
  Route* routes = nullptr;
  RowRange* ranges = nullptr;
  Condition* conditions = nullptr;
  std::uint32_t* parents = nullptr;
  std::uint32_t* right_sets = nullptr;  // of a dense categorical column: a bit for each code
  std::uint32_t set_words = 0;
  bool has_two_bytes = false;  // whether any cell has

  // By tree.
  NewNodes* new_nodes = nullptr;
  const std::uint32_t* categories = nullptr;  // those of a split are ascending
  std::size_t category_stride = 0;

  constexpr std::uint32_t index(std::uint32_t tree, std::uint32_t node) const {
    return tree * node_stride + node;
  }

  constexpr RowRange range(std::uint32_t tree, std::uint32_t node) const {
    if (node != 0) return ranges[index(tree, node)];
    return {0, sample.count == nullptr ? rows : *sample.count};
  }

  // Null if the node has all rows.
  constexpr const std::uint32_t* list(std::uint32_t tree, std::uint32_t node) const {
    return node == 0 ? sample.list : lists + tree * row_stride + range(tree, node).begin;
  }

  constexpr bool sends_left(std::uint32_t tree, std::uint32_t node, std::uint32_t bin) const {
    return conditions[index(tree, node)].sends_left(bin, categories + tree * category_stride);
  }
};

struct BinSplit {
  std::uint32_t node = 0;
  std::uint32_t left = 0;  // the right child follows it
  Condition condition;
};

}  // namespace treering::gpu
