#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/fixed_point.h"
#include "cpu/binned_matrix.h"
#include "learn/metrics/losses.h"
#include "learn/tree/split_rule.h"

namespace treering {

// Kernels process a tile of at most this many rows at a time, which fits in L2.
inline constexpr std::size_t kTileRows = 2048;
// Histogram kernels may read this many row numbers beyond their last, to prefetch.
inline constexpr std::size_t kPrefetchRows = 24;

// `partition` may write this many items of its scratch space beyond the rows that go right.
inline constexpr std::size_t kPartitionSlack = 8;

// A tile of a set's rows, with scratch space for their predictions.
struct RowTile {
  Loss loss;
  Scores<const float> margins;
  Labels labels;  // the weights are never null
  Scores<float> predictions;
};

// A tile of a node's rows.
struct HistogramTile {
  std::span<const std::uint32_t> rows;  // ascending, and at least one
  const GradientPair* gradients;        // indexed by row number
  GradientScale scale;
};

// A range of columns to search in one node. The arrays cover all columns, not just the range.
struct NumberColumns {
  const Column* all;
  Range range;
  const std::uint8_t* allowed;    // null if all columns are allowed
  const std::int8_t* directions;  // read only under monotone constraints
  const GradientSum* histogram;
};

// The inner loops, compiled once for each SIMD target from one source. All give the same bits.
struct Kernels {
  std::string_view name;

  // Computes a tile's gradients, and updates each output's running maxima in `largest`.
  void (*gradients)(const RowTile& tile, Scores<GradientPair> out, GradientPair* largest);
  GradientSum (*sum_gradients)(const HistogramTile& tile);
  void (*add_losses)(const RowTile& tile, RowMetric metric, ExactSum* sums);

  // `lanes` points to the histogram of each of the panel's lanes, or is null for a skipped lane.
  void (*add_dense)(const HistogramTile& tile, const Panel& panel,
                    std::span<GradientSum* const> lanes);
  // `histogram` starts at the first sparse column's slot.
  void (*add_sparse)(const HistogramTile& tile, const SparseRows& rows, GradientSum* histogram);
  void (*subtract)(std::span<const GradientSum> part, GradientSum* whole);

  // Replaces `best` if one of the numeric columns has a better split.
  void (*search_numbers)(const NumberColumns& columns, GradientSum total, const SplitRule& rule,
                         Candidate& best);

  // Moves the rows that go left to the front by a stable partition, and returns their count.
  std::size_t (*partition)(std::span<std::uint32_t> rows, const std::uint8_t* goes_left,
                           std::uint32_t* scratch);
};

// Returns the kernels of each SIMD target that this processor can run, fastest first.
std::vector<Kernels> available_kernels();

// Returns the fastest kernels, or those that TREERING_SIMD names.
Kernels choose_kernels();

}  // namespace treering
