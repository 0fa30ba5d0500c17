#pragma once

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "base/schema.h"
#include "base/threads.h"
#include "binning/column.h"
#include "collective/group.h"
#include "dataset/dataset.h"

namespace treering {

class ColumnSorter;

// The bins of all features, and their places in a histogram. The same on every worker and device.
struct BinLayout {
  // First come the dense columns, which are mostly present (or a few among such) and whose bins fit
  // a byte. Those with gaps have one more slot, so that adding a row needs no branch; nothing reads
  // it. For every column, the sum over missing values is the node's total less the sum of the bins.
  // Each kind is in the order of its features.
  std::vector<Column> columns;
  std::uint32_t dense_columns = 0;
  std::uint32_t slots = 0;
  std::vector<float> cuts;            // a value is in the first bin whose cut is above it
  std::vector<std::uint32_t> unused;  // checkpoints of format 1 have a place for it

  static constexpr std::uint32_t kNoColumn = UINT32_MAX;

  // kNoColumn for a feature that is constant or never present.
  std::uint32_t column_of(std::uint32_t feature) const;

  std::span<const float> cuts_of(const Column& column) const {
    return std::span(cuts).subspan(column.first_cut, column.categorical ? 0 : column.bins);
  }

  // How many of a numeric column's bins lie below a threshold that is one of its cuts.
  std::uint32_t bins_below(const Column& column, float threshold) const;

  Range slots_of(Range range) const {
    const auto edge = [&](std::size_t i) {
      return i < columns.size() ? columns[i].first_slot : slots;
    };
    return {edge(range.begin), edge(range.end)};
  }

  // Part `index` of the columns, cut into `parts` runs with about as many slots each.
  Range share_of_columns(Range range, std::size_t parts, std::size_t index) const;

  auto fields() { return std::tie(columns, dense_columns, slots, cuts, unused); }
};

// Counts and weights over all workers' rows of one set.
struct SetTotals {
  std::uint64_t rows = 0;
  double weight = 0;
  double weight_scale = 1;  // turns weights into integers whose sum cannot overflow

  auto fields() { return std::tie(rows, weight, weight_scale); }
};

// Both are collective, and neither depends on how the rows are ordered or shared out.
SetTotals sum_up(Group& group, const Dataset& data, ThreadPool& pool);
BinLayout make_bin_layout(Group& group, ColumnSorter& sorter, const Schema& schema,
                          std::uint64_t total_rows, std::uint32_t max_bin);

}  // namespace treering
