#include "gpu/cuda/round_shape.h"

#include <algorithm>

#include "gpu/kernels/growth.h"
#include "learn/tree/exchange.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kMostTrees = 64;

}  // namespace

std::uint32_t RoundShape::tasks(std::uint32_t level) const {
  return level == 0 ? 1 : std::clamp(leaves / 2, 1U, 1U << (level - 1));
}

std::size_t RoundShape::tree_bytes() const {
  return sizeof(TreeSizes) + nodes() * sizeof(Node) + categories * sizeof(std::uint32_t);
}

RoundShape fit_round(const Params& params, const BinLayout& layout, std::size_t outputs,
                     std::uint64_t rows, const HistogramBudget& budget) {
  if (params.grow_policy != GrowPolicy::kDepthwise || params.max_depth == 0 ||
      params.max_depth >= kMostLevels || layout.columns.empty()) {
    return {};
  }
  RoundShape shape{.levels = params.max_depth};
  shape.leaves = static_cast<std::uint32_t>(
      std::min({std::uint64_t{1} << shape.levels, rows,
                std::uint64_t{params.max_leaves > 0 ? params.max_leaves : UINT32_MAX}}));
  shape.histograms = std::min(shape.leaves, 1U << (shape.levels - 1));
  shape.categories = (shape.leaves - 1) * max_listed_categories(layout, params.split_rule());
  const std::size_t batch = histograms_within(budget.batch_bytes, params, layout);
  const std::size_t kept = histograms_within(budget.kept_bytes, params, layout);
  shape.trees = static_cast<std::uint32_t>(
      std::min({outputs, kMostTrees, batch / shape.tasks(shape.levels - 1),
                (batch + kept) / shape.histograms, RoundShape::kMostTreeBytes / shape.tree_bytes(),
                // A batch's rows are counted in 32 bits.
                std::max<std::size_t>(kMaxRowsPerWorker / rows, 1)}));
  return shape.trees == 0 ? RoundShape{} : shape;
}

}  // namespace treering::gpu
