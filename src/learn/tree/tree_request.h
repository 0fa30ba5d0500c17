#pragma once

#include <cstddef>
#include <cstdint>

#include "learn/objectives/gradients.h"
#include "learn/timeline.h"
#include "learn/tree/histogram_limits.h"

namespace treering {

struct TreeRequest {
  std::size_t round = 0;
  std::uint32_t output = 0;
  std::size_t draw = 0;  // tells the random choices of a round's trees apart
  GradientScale scale;
  GradientSum total;  // over all workers
  Timeline* timeline = nullptr;
  HistogramLimits limits;  // of the budget that the ranks agreed on
  double smallest_gain = 0;
};

}  // namespace treering
