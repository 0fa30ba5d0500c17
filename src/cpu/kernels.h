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

// Rows are worked on this many at a time, which fits a core's second cache.
inline constexpr std::size_t kTileRows = 2048;
// Histogram kernels may read this many row numbers beyond their last, to prefetch.
inline constexpr std::size_t kPrefetchRows = 24;

// The room that `partition` needs beyond the rows that go right.
inline constexpr std::size_t kPartitionSlack = 8;

// A few rows of a set, with room for their predictions.
struct RowTile {
  Loss loss;
  Scores<const float> margins;
  Labels labels;  // with weights
  Scores<float> predictions;
};

// A few rows of a node.
struct HistogramTile {
  std::span<const std::uint32_t> rows;  // ascending, and at least one
  const GradientPair* gradients;        // of all rows
  GradientScale scale;
};

// Some columns of a node. The pointers are to those of all columns.
struct NumberColumns {
  const Column* all;
  Range range;
  const std::uint8_t* allowed;    // null if all are
  const std::int8_t* directions;  // under monotone constraints
  const GradientSum* histogram;
};

// The inner loops, compiled once for each SIMD target from one source. All give the same bits.
struct Kernels {
  std::string_view name;

  // Also raises each output's `largest` magnitudes.
  void (*gradients)(const RowTile& tile, Scores<GradientPair> out, GradientPair* largest);
  GradientSum (*sum_gradients)(const HistogramTile& tile);
  void (*add_losses)(const RowTile& tile, RowMetric metric, ExactSum* sums);

  // `lanes` has where the sums of each of the panel's lanes start, or null for one that is not
  // wanted.
  void (*add_dense)(const HistogramTile& tile, const Panel& panel,
                    std::span<GradientSum* const> lanes);
  // `histogram` starts at the first sparse column's slot.
  void (*add_sparse)(const HistogramTile& tile, const SparseRows& rows, GradientSum* histogram);
  void (*subtract)(std::span<const GradientSum> part, GradientSum* whole);

  // Raises `best` to the best split of those columns that hold numbers.
  void (*search_numbers)(const NumberColumns& columns, GradientSum total, const SplitRule& rule,
                         Candidate& best);

  // Moves the rows that go left to the front, keeping the order on both sides. Returns how many.
  std::size_t (*partition)(std::span<std::uint32_t> rows, const std::uint8_t* goes_left,
                           std::uint32_t* scratch);
};

// The targets that this processor can run, best first.
std::vector<Kernels> available_kernels();

// The best, or the one that TREERING_SIMD names.
Kernels choose_kernels();

}  // namespace treering
