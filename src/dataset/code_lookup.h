#pragma once

#include <cstdint>

#include "base/rows.h"

namespace treering {

// A view of a CodeMap, in the memory of the host or of a GPU.
struct CodeLookup {
  const float* codes = nullptr;
  const float* keys = nullptr;  // ascending; if null, they are 0, 1, 2...
  std::uint32_t count = 0;

  // The value's new code. A value that is no key becomes missing.
  constexpr float operator()(float value) const {
    if (keys == nullptr) {
      const bool known = value >= 0 && value < static_cast<float>(count);
      return known ? codes[static_cast<std::uint32_t>(value)] : kMissing;
    }
    for (std::uint32_t begin = 0, end = count; begin < end;) {
      const std::uint32_t middle = begin + (end - begin) / 2;
      if (keys[middle] == value) return codes[middle];
      if (keys[middle] < value) {
        begin = middle + 1;
      } else {
        end = middle;
      }
    }
    return kMissing;
  }
};

}  // namespace treering
