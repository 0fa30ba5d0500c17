#pragma once

// Maps raw values to bins. Both ways return a valid code for any float, even one that the column
// did not contain when its cuts were found.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "binning/bin_layout.h"

namespace treering {

// Finds a bin in any column, by binary search. It never returns the code for a missing value.
std::uint32_t find_bin(const BinLayout& layout, const Column& column, float value);

// Finds the bins of many values of one dense column. A lookup table of `kCells` cells brings each
// value to within a cut or two of its bin, which replaces most steps of the binary search.
class BinFinder {
 public:
  static constexpr std::size_t kMostValues = 256;

  BinFinder(const BinLayout& layout, const Column& column);

  void find(std::span<const float> values, std::uint8_t* bins) const;

 private:
  static constexpr std::uint32_t kCells = 1024;

  // Both functions are non-decreasing. Cells are evenly spaced either by value or by order key; the
  // latter is better for values that span many orders of magnitude.
  std::uint32_t cell_by_value(float value) const;
  std::uint32_t cell_by_key(float value) const;

  Column column_;
  float lowest_ = 0;
  float cells_per_unit_ = 0;  // 0 if cells are spaced by key
  std::uint32_t lowest_key_ = 0;
  unsigned key_shift_ = 0;
  std::uint32_t first_step_ = 0;  // the first step of the binary search within a cell
  std::array<std::uint8_t, kCells> cuts_before_{};
  std::vector<float> cuts_;  // the cuts between bins, padded with infinities
};

}  // namespace treering
