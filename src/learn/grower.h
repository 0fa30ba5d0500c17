#pragma once

#include <cstdint>

#include "collective/group.h"
#include "learn/constraints.h"
#include "learn/device.h"
#include "learn/params.h"
#include "learn/timeline.h"

namespace treering {

struct TreeRequest {
  std::size_t round = 0;
  std::uint32_t output = 0;
  std::size_t draw = 0;  // tells the random choices of a round's trees apart
  GradientScale scale;
  GradientSum total;  // over all workers
  Timeline* timeline = nullptr;
  HistogramLimits limits;  // of the budget that the ranks agreed on
};

// Collective. Grows one tree, and adds it to the device's margins.
Tree grow_tree(const TreeRequest& request, const Params& params, const Constraints& constraints,
               const BinLayout& layout, Device& device, Group& group);

// Adds a tree that was grown on the same bins to the device's margins.
void replay_tree(const Tree& tree, Device& device);

}  // namespace treering
