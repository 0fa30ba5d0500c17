#pragma once

#include <span>
#include <vector>

#include "base/threads.h"

namespace treering {

// Users give and get values row by row, and margins are kept output by output. `width` is the
// length of a row of `values`.
inline std::vector<float> transposed(std::span<const float> values, std::size_t width,
                                     std::size_t threads = 1) {
  constexpr std::size_t kRowsPerTask = 4096;
  const std::size_t rows = values.empty() ? 0 : values.size() / width;
  std::vector<float> turned(values.size());
  ThreadPool(threads).run_ranges(rows, kRowsPerTask, [&](Range range, std::size_t /*thread*/) {
    for (std::size_t k = 0; k < width; ++k) {
      for (std::size_t row = range.begin; row < range.end; ++row)
        turned[k * rows + row] = values[row * width + k];
    }
  });
  return turned;
}

}  // namespace treering
