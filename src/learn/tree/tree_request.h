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
  std::size_t draw = 0;  // distinguishes the trees of a round, for sampling columns
  GradientScale scale;
  GradientSum total;  // the root's sum over all workers
  Timeline* timeline = nullptr;
  HistogramLimits limits;  // from the budget that the ranks agreed on
  double smallest_gain = 0;
};

}  // namespace treering
