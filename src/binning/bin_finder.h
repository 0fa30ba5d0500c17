#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "binning/bin_layout.h"

namespace treering {

// Both give one of the column's codes for any float, also for one that the column did not have when
// its cuts were found.

// By binary search, for any column. It never gives the code for a missing value.
std::uint32_t find_bin(const BinLayout& layout, const Column& column, float value);

// The bins of many values of one dense column. A table takes each value to within a cut or two of
// its bin, in place of most steps of the search.
class BinFinder {
 public:
  static constexpr std::size_t kMostValues = 256;

  BinFinder(const BinLayout& layout, const Column& column);

  void find(std::span<const float> values, std::uint8_t* bins) const;

 private:
  static constexpr std::uint32_t kCells = 1024;

  // Neither falls as the value rises. Cells are evenly spaced either in value or in order key,
  // which suits values that span many magnitudes.
  std::uint32_t cell_by_value(float value) const;
  std::uint32_t cell_by_key(float value) const;

  Column column_;
  float lowest_ = 0;
  float cells_per_unit_ = 0;  // 0 to go by key
  std::uint32_t lowest_key_ = 0;
  unsigned key_shift_ = 0;
  std::uint32_t first_step_ = 0;  // of the search within a cell
  std::array<std::uint8_t, kCells> cuts_before_{};
  std::vector<float> cuts_;  // those between bins, and then infinities
};

}  // namespace treering
