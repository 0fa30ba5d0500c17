#pragma once

#include <cstddef>

namespace treering {

// The most histograms that any tree of a training needs.
struct HistogramLimits {
  std::size_t batch = 0;  // tasks in a batch
  std::size_t held = 0;   // histograms in use at once
};

}  // namespace treering
