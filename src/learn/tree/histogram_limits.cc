#include "learn/tree/histogram_limits.h"

#include <algorithm>
#include <array>

#include "binning/bin_layout.h"
#include "collective/group.h"
#include "learn/params/params.h"

namespace treering {
namespace {

// Returns the most nodes with disjoint rows that a tree can have at or above `depth`.
std::size_t disjoint_nodes(const Params& params, std::uint64_t rows, std::uint32_t depth) {
  std::size_t nodes = std::max<std::size_t>(rows, 1);
  if (depth < 64) nodes = std::min(nodes, std::size_t{1} << depth);
  if (params.max_leaves == 0) return nodes;
  const bool lossguide = params.grow_policy == GrowPolicy::kLossguide;
  return std::min(nodes, (lossguide ? kMaxSpeculationFactor : 1) * params.max_leaves);
}

}  // namespace

std::size_t histograms_within(std::size_t bytes, const Params& params, const BinLayout& layout) {
  return std::clamp<std::size_t>(bytes / (larger(layout.slots, 1U) * sizeof(GradientSum)), 1,
                                 params.max_cached_hist_node);
}

HistogramBudget agree_on_budget(Group& group, const HistogramBudget& own) {
  std::array<std::uint64_t, 3> least = {own.batch_bytes, own.kept_bytes,
                                        own.gains_from_speculation ? 0U : 1U};
  group.allreduce(least, min_of<std::uint64_t>());
  return {least[0], least[1], least[2] == 0};
}

HistogramLimits histogram_limits(const Params& params, const BinLayout& layout, std::uint64_t rows,
                                 const HistogramBudget& budget) {
  const std::uint32_t depth = params.max_depth > 0 ? params.max_depth : kMaxDepth;
  // Nodes that hold histograms at the same time have disjoint rows, and the last level needs none.
  const std::size_t nodes = disjoint_nodes(params, rows, depth - 1);
  const std::size_t batch = std::min(nodes, histograms_within(budget.batch_bytes, params, layout));
  const std::size_t kept = std::min(nodes, histograms_within(budget.kept_bytes, params, layout));
  return {.batch = batch,
          .held = std::min(nodes, batch + kept),
          .kept = kept,
          .nodes = 2 * disjoint_nodes(params, rows, depth) - 1,
          .gains_from_speculation = budget.gains_from_speculation};
}

}  // namespace treering
