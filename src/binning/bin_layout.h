#pragma once

// The cuts of every column, and the position of each bin in a histogram. The layout is computed
// once, before the first round, and is the same on every worker and device. column_sorter.h
// describes how the cuts are found.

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

struct BinLayout {
  // The dense columns come first, and then the sparse ones, each in the order of their features. A
  // dense column's codes fit a byte, and most of its values are present; see `place_columns`. If it
  // has missing values, it gets an extra slot for them, so that adding a row needs no branch.
  // Nothing reads that slot: the sum over missing values is the node's total minus the bins' sum.
  std::vector<Column> columns;
  std::uint32_t dense_columns = 0;
  std::uint32_t slots = 0;
  std::vector<float> cuts;  // a value is in the first bin whose cut is above it

  static constexpr std::uint32_t kNoColumn = UINT32_MAX;

  // Returns kNoColumn for a feature that is constant or never present.
  std::uint32_t column_of(std::uint32_t feature) const;

  std::span<const float> cuts_of(const Column& column) const {
    return std::span(cuts).subspan(column.first_cut, column.categorical ? 0 : column.bins);
  }

  // Returns how many bins of a numeric column lie below `threshold`, which must be one of its cuts.
  std::uint32_t bins_below(const Column& column, float threshold) const;

  Range slots_of(Range range) const {
    const auto edge = [&](std::size_t i) {
      return i < columns.size() ? columns[i].first_slot : slots;
    };
    return {edge(range.begin), edge(range.end)};
  }

  // Divides a range of columns into `parts` ranges with about equal slots, and returns one of them.
  Range part_of_columns(Range range, std::size_t parts, std::size_t index) const;

  auto fields() { return std::tie(columns, dense_columns, slots, cuts); }
};

// Counts and weights over all workers' rows of one set.
struct SetTotals {
  std::uint64_t rows = 0;
  double weight = 0;
  double weight_scale = 1;  // turns weights into integers whose sum cannot overflow

  auto fields() { return std::tie(rows, weight, weight_scale); }
};

// Both are collective, and neither depends on how the rows are ordered or sharded.
SetTotals sum_up(Group& group, const Dataset& data, ThreadPool& pool);
BinLayout make_bin_layout(Group& group, ColumnSorter& sorter, const Schema& schema,
                          std::uint64_t total_rows, std::uint32_t max_bin);

}  // namespace treering
