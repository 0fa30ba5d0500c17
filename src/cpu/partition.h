#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "cpu/bin_pages.h"
#include "cpu/kernels.h"
#include "cpu/lane_copies.h"
#include "learn/device.h"

namespace treering {

// Tracks which rows are in which node. Rows stay within fixed blocks, and one thread partitions
// each block, so a block's bins and margins stay in that core's cache.
//
// If the bins are paged, no block spans two pages, and rows are numbered within their page. Splits
// then wait for the next pass over the pages, so that they need no pass of their own.
class RowPartition {
 public:
  RowPartition(const BinPages& bins, const BinLayout& layout, const Kernels& kernels,
               ThreadPool& pool);

  // Rows outside the sample are partitioned too, but are added to no histogram.
  void draw_sample(const RowSample& sample, const Dataset& data);

  void reset();
  // Partitions the nodes' rows between their children, and returns how many rows that is. If the
  // bins are paged, it only notes the splits, and returns 0.
  std::size_t split(const Tree& tree, std::span<const std::uint32_t> nodes);

  // Makes the noted splits in one page. A pass calls it for each page in order.
  bool has_noted_splits() const { return !noted_.empty(); }
  void catch_up(std::size_t page, const BinnedMatrix& matrix);

  void add_leaves(const Tree& tree, float* margins) const;

  std::size_t blocks() const { return blocks_.size(); }
  Range blocks_of(std::size_t page) const { return {first_blocks_[page], first_blocks_[page + 1]}; }
  // The row that a block's rows are numbered from.
  std::size_t origin(std::size_t block) const { return blocks_[block].origin; }

  // Returns a node's sampled rows in a block, ascending. It is safe to read `kPrefetchRows` more.
  std::span<const std::uint32_t> sampled_rows(std::size_t block, std::uint32_t node) const {
    const Run run = blocks_[block].sampled[node];
    return std::span(order_).subspan(run.begin, run.size());
  }

 private:
  struct Run {
    std::uint32_t begin = 0;
    std::uint32_t end = 0;

    std::size_t size() const { return end - begin; }
  };

  struct Block {
    Range rows;
    std::size_t sample_size = 0;
    std::size_t origin = 0;
    std::vector<Run> sampled;  // by node, in `order_`
    std::vector<Run> others;
  };

  // A node's condition in terms of bins.
  struct Route {
    std::uint32_t node = 0;
    std::uint32_t left = 0;
    std::uint32_t right = 0;
    std::uint32_t column = 0;
    std::vector<std::uint8_t> goes_left;  // by bin and then missing, or by a bundle's code
    BinnedMatrix::Codes codes;            // of a dense column
  };

  // Splits of nodes with disjoint rows.
  struct Level {
    std::vector<Route> routes;  // by column, so that a column is fetched only once
    std::size_t nodes = 0;      // in the tree
  };

  struct Scratch {
    Buffer<std::uint32_t> right_rows;
    Buffer<std::uint8_t> goes_left;
    std::vector<std::uint16_t> bins;  // one block of one sparse column: 0 if missing, else bin + 1
  };

  Route make_route(const Tree& tree, std::uint32_t id) const;
  void find_codes(Route& route, const BinnedMatrix& matrix) const;
  std::size_t rows_in(std::uint32_t node) const;
  void split_block(Block& block, const BinnedMatrix& matrix, const Level& level, Scratch& scratch);
  template <class GoesLeft>
  void split_node(Block& block, const Route& route, Scratch& scratch, GoesLeft goes_left);

  const BinPages& bins_;
  const BinLayout& layout_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  std::optional<LaneCopies> copies_;  // for a whole matrix that lacks a column-major copy
  std::vector<Block> blocks_;
  std::vector<std::size_t> first_blocks_ = {0};  // by page, and then the end
  std::vector<Level> noted_;
  std::vector<Scratch> scratch_;
  bool is_reset_ = false;
  Buffer<std::uint32_t> order_;
  Buffer<std::uint32_t> sample_order_;  // each block's sampled rows and then its others, if sampled
};

}  // namespace treering
