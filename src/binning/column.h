#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

namespace treering {

inline constexpr std::size_t kByteCodes = 256;

// A feature that a tree can split on. Its bins are 0 to `bins` - 1, and the code `bins` means
// missing.
struct Column {
  std::uint32_t feature = 0;
  std::uint32_t bins = 0;
  std::uint32_t first_slot = 0;  // the index of its bin 0 in a histogram
  std::uint32_t first_cut = 0;
  bool categorical = false;
  bool has_missing = false;
  bool bounded = true;  // the last cut is above every value; false if FLT_MAX occurs

  // Returns the number of bins, plus one if any value is missing.
  constexpr std::uint32_t codes() const { return bins + (has_missing ? 1 : 0); }

  auto fields() {
    return std::tie(feature, bins, first_slot, first_cut, categorical, has_missing, bounded);
  }
};

}  // namespace treering
