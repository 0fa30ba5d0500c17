#pragma once

// Rows in device memory: their feature values before binning, and their base margins.

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/rows.h"

namespace treering::gpu {

struct Entry {
  std::uint32_t feature;
  float value;
};

// Feature values, dense or else as each row's entries in ascending order.
struct RawRows {
  std::uint32_t count = 0;
  std::uint32_t width = 0;
  const float* values = nullptr;
  const std::uint64_t* starts = nullptr;
  const Entry* entries = nullptr;

  constexpr bool sparse() const { return starts != nullptr; }

  constexpr float value(std::uint32_t row, std::uint32_t feature) const {
    if (!sparse()) return values[std::size_t{row} * width + feature];
    for (std::uint64_t begin = starts[row], end = starts[row + 1]; begin < end;) {
      const std::uint64_t middle = begin + (end - begin) / 2;
      if (entries[middle].feature == feature) return entries[middle].value;
      if (entries[middle].feature < feature) {
        begin = middle + 1;
      } else {
        end = middle;
      }
    }
    return kMissing;
  }
};

// The margins that rows start from. With a row stride of 0, all rows share the same ones.
struct BaseMargins {
  const float* data = nullptr;
  std::size_t output_stride = 1;
  std::size_t row_stride = 0;

  constexpr float at(std::size_t row, std::size_t output) const {
    return data[output * output_stride + row * row_stride];
  }
};

}  // namespace treering::gpu
