#pragma once

// Two ways to index a sparse row by feature, with memory that is reused from row to row. `with_row`
// loads a row and calls `visit()`, during which `operator[]` returns that row's values.

#include <bit>
#include <cstdint>
#include <vector>

#include "base/rows.h"

namespace treering {

// Scatters the row into a dense array, with a cell for each feature.
class ScatteredRow {
 public:
  template <class Visit>
  void with_row(const Rows& rows, std::size_t row, std::size_t features, Visit visit) {
    cells_.resize(features, kMissing);
    rows.for_each(row, 0, features, [&](std::size_t i, float value) { cells_[i] = value; });
    visit();
    rows.for_each(row, 0, features, [&](std::size_t i, float /*value*/) { cells_[i] = kMissing; });
  }

  float operator[](std::uint32_t feature) const { return cells_[feature]; }

 private:
  std::vector<float> cells_;
};

// Puts the row into an open-addressing hash table, for data with very many features.
class HashedRow {
 public:
  template <class Visit>
  void with_row(const Rows& rows, std::size_t row, std::size_t features, Visit visit) {
    // At this low load factor, most lookups end at the first probe.
    constexpr std::size_t kCellsPerEntry = 8;
    const std::uint64_t entries = rows.offsets[row + 1] - rows.offsets[row];
    cells_.assign(std::bit_ceil((entries + 1) * kCellsPerEntry), {});
    shift_ = 64 - std::countr_zero(cells_.size());
    rows.for_each(row, 0, features, [&](std::size_t i, float value) {
      const auto feature = static_cast<std::uint32_t>(i);
      cells_[find(feature)] = {feature, value};
    });
    visit();
  }

  float operator[](std::uint32_t feature) const { return cells_[find(feature)].value; }

 private:
  static constexpr std::uint32_t kEmpty = UINT32_MAX;

  struct Cell {
    std::uint32_t feature = kEmpty;
    float value = kMissing;
  };

  // Returns the feature's cell, or the empty cell where it would be inserted.
  std::size_t find(std::uint32_t feature) const {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    std::size_t at = feature * kGoldenRatio >> shift_;
    while (cells_[at].feature != kEmpty && cells_[at].feature != feature)
      at = (at + 1) & (cells_.size() - 1);
    return at;
  }

  std::vector<Cell> cells_;
  int shift_ = 0;
};

}  // namespace treering
