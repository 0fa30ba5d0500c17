#pragma once

// Feature values in device memory, before they are binned.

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

}  // namespace treering::gpu
