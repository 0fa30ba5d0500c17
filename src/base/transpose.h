#pragma once

#include <span>
#include <vector>

namespace treering {

// Users give values row by row, and the trainer keeps them column by column.
inline std::vector<float> transposed(std::span<const float> values, std::size_t width) {
  std::vector<float> turned(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    turned[i % width * (values.size() / width) + i / width] = values[i];
  return turned;
}

}  // namespace treering
