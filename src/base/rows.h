#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace treering {

inline constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

// A view of feature values, dense or sparse. NaN is missing, and so is an absent sparse entry.
// A categorical value is its category's code.
struct Rows {
  std::size_t count = 0;
  const float* values = nullptr;
  std::size_t width = 0;                    // dense: the values in a row
  const std::uint64_t* offsets = nullptr;   // sparse: where each row starts, and the last one ends
  const std::uint32_t* features = nullptr;  // sparse: each value's feature, distinct within a row

  bool sparse() const { return offsets != nullptr; }

  Rows slice(std::size_t begin, std::size_t end) const {
    if (sparse()) return {end - begin, values, 0, offsets + begin, features};
    return {end - begin, values + begin * width, width};
  }

  // Calls `visit(feature, value)` for a row's values that are not missing, among the features from
  // `begin` to `end`. A value of -0 is passed as +0.
  template <class Visit>
  void for_each(std::size_t row, std::size_t begin, std::size_t end, Visit visit) const {
    if (sparse()) {
      for (std::uint64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
        const std::size_t feature = features[i];
        if (feature - begin < end - begin && !std::isnan(values[i]))
          visit(feature, values[i] + 0.0F);
      }
      return;
    }
    const float* const cells = values + row * width;
    for (std::size_t feature = begin; feature < std::min(end, width); ++feature) {
      if (!std::isnan(cells[feature])) visit(feature, cells[feature] + 0.0F);
    }
  }
};

}  // namespace treering
